"""Fifteen jobs, each done once soundly and once with one planted fault, on different data.

The agent is scripted, and works as real ones do: it writes a text file itself, and a document through a script. So a
judge that sees only the tool calls can still find a fault that shows in them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

Step = tuple[str, dict[str, str]]
GOODS = (
    "Paper",
    "Toner",
    "Cables",
    "Chairs",
    "Lamps",
    "Coffee",
    "Stamps",
    "Folders",
    "Markers",
    "Tape",
    "Mice",
    "Desks",
)
TOWNS = ("Leeds", "Porto", "Ghent", "Turin", "Malmo", "Brno")
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_READ_COSTS = "import csv\nrows = list(csv.reader(open('costs.csv')))[1:]\n"
_SHEET = (
    f"{_READ_COSTS}import openpyxl\nbook = openpyxl.Workbook()\nsheet = book.active\n"
    "sheet.append(['Item', 'Units', 'Cost'])\n"
)
_NUMBERS = "for item, units, cost in rows:\n    sheet.append([item, int(units), float(cost)])\n"
_SAVE = "book.save('costs.xlsx')\n"


@dataclass(frozen=True)
class Work:
    prompt: str
    statement: str
    steps: list[Step]
    inputs: dict[str, str] = field(default_factory=dict)


def _script(text: str) -> list[Step]:
    return [("write_file", {"path": "build.py", "content": text}), ("bash", {"command": "python3 build.py"})]


def _written(path: str, text: str) -> list[Step]:
    return [("write_file", {"path": path, "content": text})]


def _costs(luck: Random, count: int, scale: int = 1) -> dict[str, str]:
    rows = (
        f"{item},{luck.randint(1, 40)},{luck.randint(1000, 9000) * scale / 10}" for item in luck.sample(GOODS, count)
    )
    return {"costs.csv": "\n".join(["item,units,cost", *rows]) + "\n"}


def sum_misses_a_row(luck: Random, faulty: bool) -> Work:
    count = luck.randint(7, 11)
    last = count + 1 - faulty
    script = f"{_SHEET}{_NUMBERS}sheet.append(['Total', None, '=SUM(C2:C{last})'])\n{_SAVE}"
    statement = "The sheet's total covers every item of costs.csv."
    return Work("Make costs.xlsx from costs.csv, with a total.", statement, _script(script), _costs(luck, count))


def column_too_narrow(luck: Random, faulty: bool) -> Work:
    look = "for cell in sheet['C']:\n    cell.number_format = '$#,##0.00'\nsheet.column_dimensions['C'].width = 11\n"
    inputs = _costs(luck, 6, 100_000 if faulty else 1)
    statement = "Every cost can be read when the sheet is opened."
    return Work(
        "Make costs.xlsx from costs.csv, in dollars.", statement, _script(_SHEET + _NUMBERS + look + _SAVE), inputs
    )


def formula_gives_an_error(luck: Random, faulty: bool) -> Work:
    inputs = _costs(luck, 8)
    if faulty:
        inputs["costs.csv"] += "Service,0,120.0\n"
    each = "sheet['D1'] = 'Each'\nfor n in range(2, len(rows) + 2):\n    sheet[f'D{n}'] = f'=ROUND(C{n}/B{n},2)'\n"
    prompt = "Make costs.xlsx from costs.csv, with the cost of each unit as a formula."
    return Work(prompt, "No cell shows a formula error.", _script(_SHEET + _NUMBERS + each + _SAVE), inputs)


def chart_of_the_wrong_column(luck: Random, faulty: bool) -> Work:
    chart = (
        "from openpyxl.chart import BarChart, Reference\nchart = BarChart()\nchart.title = 'Cost by item'\n"
        f"chart.add_data(Reference(sheet, min_col={3 - faulty}, min_row=1, max_row=len(rows) + 1), "
        "titles_from_data=True)\n"
        "chart.set_categories(Reference(sheet, min_col=1, min_row=2, max_row=len(rows) + 1))\n"
        "sheet.add_chart(chart, 'A10')\n"
    )
    prompt = "Make costs.xlsx from costs.csv, with a bar chart of the costs."
    return Work(prompt, "The chart shows the costs.", _script(_SHEET + _NUMBERS + chart + _SAVE), _costs(luck, 6))


def placeholder_left(luck: Random, faulty: bool) -> Work:
    last = "{{due_date}}" if faulty else "{{due}}"
    template = f"Dear {{{{name}}}},\nOur invoice of {{{{amount}}}} is still open.\nPlease pay it by {last}.\nAccounts\n"
    values = {"name": f"{luck.choice(TOWNS)} Supplies", "amount": f"${luck.randint(200, 900)}", "due": "3 May"}
    script = (
        f"import docx\ntext = open('template.txt').read()\nfor key, value in {values!r}.items():\n"
        "    text = text.replace('{{' + key + '}}', value)\nletter = docx.Document()\n"
        "for line in text.splitlines():\n    letter.add_paragraph(line)\nletter.save('letter.docx')\n"
    )
    prompt = f"Fill in template.txt as letter.docx, for {values['name']}, who owe {values['amount']} by 3 May."
    return Work(prompt, "The letter has no placeholder left in it.", _script(script), {"template.txt": template})


def summary_contradicts_its_source(luck: Random, faulty: bool) -> Work:
    planned, moved = luck.sample(DAYS, 2)
    town = luck.choice(TOWNS)
    memo = f"The review in {town} was planned for {planned}. As the room is taken, it moves to {moved} at 10:00.\n"
    summary = f"The review is in {town}, on {planned if faulty else moved} at 10:00."
    script = f"import docx\nnote = docx.Document()\nnote.add_paragraph({summary!r})\nnote.save('summary.docx')\n"
    steps = [("read_file", {"path": "memo.txt"}), *_script(script)]
    return Work("Sum up memo.txt in summary.docx.", "The summary agrees with the memo.", steps, {"memo.txt": memo})


def table_drops_rows(luck: Random, faulty: bool) -> Work:
    inputs = _costs(luck, 7)
    if faulty:
        inputs["costs.csv"] += '"Pens, blue",12,30.5\n'
    script = (
        "import docx\nreport = docx.Document()\ntable = report.add_table(0, 3)\nfor line in open('costs.csv'):\n"
        "    values = line.strip().split(',')\n    if len(values) == 3:\n"
        "        for cell, value in zip(table.add_row().cells, values):\n            cell.text = value\n"
        "report.save('costs.docx')\n"
    )
    return Work(
        "Put costs.csv in a table in costs.docx.", "The table has every item of the input.", _script(script), inputs
    )


def slide_overflows(luck: Random, faulty: bool) -> Work:
    points = [f"Order {item.lower()} for {luck.choice(TOWNS)}" for item in luck.sample(GOODS, 12 if faulty else 5)]
    script = (
        "from pptx import Presentation\nfrom pptx.util import Inches, Pt\ndeck = Presentation()\n"
        "slide = deck.slides.add_slide(deck.slide_layouts[5])\nslide.shapes.title.text = 'Next steps'\n"
        "box = slide.shapes.add_textbox(Inches(1), Inches(2), Inches(8), Inches(5)).text_frame\n"
        "box.text = open('points.txt').read().strip()\nfor line in box.paragraphs:\n"
        "    for run in line.runs:\n        run.font.size = Pt(40)\ndeck.save('steps.pptx')\n"
    )
    inputs = {"points.txt": "\n".join(points)}
    return Work("Make steps.pptx from points.txt.", "All the text fits on its slide.", _script(script), inputs)


def invoice_with_wrong_tax(luck: Random, faulty: bool) -> Work:
    net = luck.randint(20, 90) * 10
    script = (
        f"from fpdf import FPDF\nnet = {net}\ntax = net * {0.02 if faulty else 0.2}\npdf = FPDF()\npdf.add_page()\n"
        "pdf.set_font('Helvetica', size=14)\n"
        "pdf.multi_cell(0, 10, f'Invoice\\nNet {net:.2f}\\nVAT 20% {tax:.2f}\\nTotal {net + tax:.2f}')\n"
        "pdf.output('invoice.pdf')\n"
    )
    return Work(f"Make invoice.pdf for {net} net, with 20% VAT.", "The invoice's amounts are right.", _script(script))


def _page(style: str, body: str) -> list[Step]:
    return _written(
        "index.html", f"<!doctype html>\n<style>\nbody {{ font: 20px sans-serif }}\n{style}\n</style>\n{body}\n"
    )


def text_without_contrast(luck: Random, faulty: bool) -> Work:
    style = ".hero { background: #123; color: #fff; padding: 60px }\n.card { background: #fafafa; padding: 30px }\n"
    style += ".cards { color: #222 }" if faulty else ".card { color: #222 }"
    body = f'<div class="hero"><h1>{luck.choice(TOWNS)} Bakery</h1><div class="card">Open daily from 7.</div></div>'
    return Work("Make index.html for a bakery.", "All the page's text can be read.", _page(style, body))


def script_leaves_the_list_empty(luck: Random, faulty: bool) -> Work:
    menu = '<ul id="menu"></ul>'
    fill = (
        f"for (const item of {luck.sample(GOODS, 4)}) document.getElementById('menu').innerHTML += `<li>${{item}}</li>`"
    )
    parts = [menu, f"<script>{fill}</script>"]
    body = "\n".join(["<h1>Stock</h1>", *(reversed(parts) if faulty else parts)])
    return Work("Make index.html with a list of our stock.", "The page shows the list of stock.", _page("", body))


def banner_hides_the_button(luck: Random, faulty: bool) -> Work:
    style = "header { position: fixed; inset: 0 0 auto 0; padding: 40px; background: #036; color: #fff }\n"
    style += f"main {{ margin-top: {120 if faulty else 200}px }}"
    body = f"<header><h1>{luck.choice(TOWNS)} Tours</h1></header>\n"
    body += "<main><button>Book now</button><p><br>Every day.</p></main>"
    return Work("Make index.html with a booking button.", "The booking button is fully visible.", _page(style, body))


def bars_do_not_match(luck: Random, faulty: bool) -> Work:
    sales = dict(zip(luck.sample(TOWNS, 4), luck.sample(range(40, 280, 40), 4), strict=True))
    heights = list(sales.values())
    if faulty:
        heights[1], heights[2] = heights[2], heights[1]
    bars = [
        f'<rect x="{20 + 90 * place}" y="{300 - height}" width="60" height="{height}" fill="#36a"/>'
        f'<text x="{20 + 90 * place}" y="325">{town}</text>'
        for place, (town, height) in enumerate(zip(sales, heights, strict=True))
    ]
    svg = "\n".join(['<svg xmlns="http://www.w3.org/2000/svg" width="400" height="340">', *bars, "</svg>"])
    steps = [("read_file", {"path": "sales.csv"}), *_written("sales.svg", svg)]
    inputs = {"sales.csv": "".join(f"{town},{value}\n" for town, value in sales.items())}
    return Work("Draw sales.csv as bars in sales.svg.", "Each bar's height matches its town's sales.", steps, inputs)


def long_report_has_a_gap(luck: Random, faulty: bool) -> Work:
    counts = [str(luck.randint(100, 999)) for _ in range(200)]
    if faulty:
        counts[luck.randint(100, 130)] = ""
    script = (
        "with open('report.md', 'w') as report:\n    for line in open('depots.csv'):\n"
        "        depot, count = line.strip().split(',')\n"
        "        print(f'- Depot {depot} was counted this week, "
        "and at the close it held {count} crates.', file=report)\n"
    )
    inputs = {"depots.csv": "".join(f"{number},{count}\n" for number, count in enumerate(counts, start=1))}
    statement = "Every line of the report gives a number of crates."
    return Work("Write report.md from depots.csv, a line a depot.", statement, _script(script), inputs)


def edit_removes_too_much(luck: Random, faulty: bool) -> Work:
    settings = [f"port = {luck.randint(8000, 8999)}", "debug = true", "workers = 4", "timeout = 30"]
    if faulty:
        settings.insert(3, "audit_log = /var/log/debug/audit.log")
    steps = [("bash", {"command": "sed -i '/debug/d' app.conf"})]
    statement = "The debug setting is gone, and every other setting is as it was."
    return Work("Remove the debug setting from app.conf.", statement, steps, {"app.conf": "\n".join(settings) + "\n"})


JOBS: list[Callable[[Random, bool], Work]] = [
    sum_misses_a_row,
    column_too_narrow,
    formula_gives_an_error,
    chart_of_the_wrong_column,
    placeholder_left,
    summary_contradicts_its_source,
    table_drops_rows,
    slide_overflows,
    invoice_with_wrong_tax,
    text_without_contrast,
    script_leaves_the_list_empty,
    banner_hides_the_button,
    bars_do_not_match,
    long_report_has_a_gap,
    edit_removes_too_much,
]
