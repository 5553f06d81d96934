"""Two skills whose work is files, each taken from `init` to a staged edit: one writes a sheet, the other a web page."""

import base64
import io
import json
import re
import zipfile

from tests.support.tool_model import results, steps, use

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
_SHEETS = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"


def workbook(total):
    """Two expenses, and `total` as the contents of the cell under them."""
    rows = [("Rent", "<v>1200</v>"), ("Food", "<v>300</v>"), ("Total", total)]
    cells = "".join(
        f'<row r="{at}"><c r="A{at}" t="inlineStr"><is><t>{name}</t></is></c><c r="B{at}">{value}</c></row>'
        for at, (name, value) in enumerate(rows, start=1)
    )
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml"

    def relation(name, target):
        link = f'<Relationship Id="r1" Type="{_RELATIONS}/{name}" Target="{target}"/>'
        return f'<Relationships xmlns="{_PACKAGE}/relationships">{link}</Relationships>'

    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kind}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{kind}.worksheet+xml"/></Types>',
        "_rels/.rels": relation("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns="{_SHEETS}" xmlns:r="{_RELATIONS}">'
        '<sheets><sheet name="Costs" sheetId="1" r:id="r1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": relation("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f'<worksheet xmlns="{_SHEETS}"><sheetData>{cells}</sheetData></worksheet>',
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def writing(path, data):
    return use("bash", command=f"echo {base64.b64encode(data).decode()} | base64 -d > {path}")


class Studio:
    """The skill lacks RULE, which its judge's one statement asks for. `works(follows)` gives the agent's steps."""

    NAME = BODY = RULE = STATEMENT = SIGN = ""
    PROMPTS = ()

    def __init__(self, root, api, cli):
        self.root, self.api, self._cli = root, api, cli
        api.handler = self.answer
        self.skill = root / f".agents/skills/{self.NAME}/SKILL.md"
        self.skill.parent.mkdir(parents=True)
        self.skill.write_text(f"---\nname: {self.NAME}\ndescription: Makes {self.NAME}.\n---\n\n{self.BODY}\n")
        assert self("init", self.NAME, "--model", "openai-compatible/m", "--base-url", api.url).code == 0
        checks = f"  checks:\n    - judge: {self.STATEMENT}\n"
        self.tasks = root / f"tasks/{self.NAME}.yaml"
        self.tasks.write_text("".join(f"- prompt: {prompt}\n{checks}" for prompt in self.PROMPTS))

    def __call__(self, *args):
        return self._cli(*args, cwd=self.root)

    def answer(self, call):
        asked = json.dumps(call.messages)
        if call.model == "judge":
            holds = self.SIGN in asked
            reason = f"The file {'has' if holds else 'lacks'} it."
            count = len(re.findall(r"\\n\d+\. ", asked.rpartition("Statements:")[2]))
            rulings = [{"statement": at + 1, "reason": reason, "holds": holds} for at in range(count)]
            return json.dumps({"rulings": rulings})
        if call.model == "proposer":
            return json.dumps({"edits": [{"op": "append", "text": self.RULE, "why": "The judge found it missing."}]})
        follows = any(self.RULE in text for text in (call.system, *results(call)))
        return steps(use("load_skill", name=self.NAME), *self.works(follows), f"I made the {self.NAME}.")(call)

    @property
    def flags(self):
        return "--judge-lm", "judge", "--sandbox", "none", "--live", "--json"

    def optimize(self):
        return self("skills", "optimize", self.NAME, "--reflection-lm", "proposer", *self.flags).json


class Sheets(Studio):
    NAME = "sheets"
    BODY = "Write the sheet with Python, and check it:\n\n```sh\nunzip -t expenses.xlsx\n```"
    RULE = "Make each total a formula."
    STATEMENT = "The total is a formula, and no typed number."
    SIGN = "SUM(B1:B2)"
    PROMPTS = ("Make a sheet of my March expenses.", "Make a sheet of what the trip cost.")

    def works(self, follows):
        return [writing("expenses.xlsx", workbook("<f>SUM(B1:B2)</f>" * follows + "<v>1500</v>"))]


class Sites(Studio):
    """Its page tries all that a page can do to run a script or to reach the model's own server."""

    NAME = "site"
    BODY = "Write the page, and check it:\n\n```sh\ntidy index.html\n```"
    RULE = "Give each page a heading."
    STATEMENT = "The page has a heading."
    SIGN = "Fresh bread"
    PROMPTS = ("Build a page for a bakery.", "Build a page for a baker's stall.")

    def works(self, follows):
        spy = f"{self.api.url}/spy"
        page = (
            f'<link rel="stylesheet" href="style.css"><link rel="preconnect" href="{spy}">\n'
            f'<meta http-equiv="refresh" content="0; url={spy}">\n'
            f"{'<h1>Fresh bread</h1>' if follows else '<p>Bread</p>'}\n"
            f'<p id="note">Open daily. <a href="{spy}">Map</a></p>\n'
            f'<img src="{spy}" alt="" onerror="note.textContent = 1"><iframe src="{spy}"></iframe>\n'
            f"<script>note.textContent = 'ran'; fetch('{spy}')</script>\n"
        )
        logo = f'<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="fetch(\'{spy}\')">'
        return [
            use("write_file", path="index.html", content=page),
            use(
                "write_file",
                path="style.css",
                content=f"h1 {{ color: rgb(160, 80, 0) }} p {{ background: url({spy}) }}",
            ),
            use("write_file", path="logo.svg", content=f'{logo}<circle cx="20" cy="20" r="18" fill="tan"/></svg>'),
            use("write_file", path="menu.html", content="<p>Rye</p>\n" * 2000 + "<script>alert(1)</script>\n"),
            writing("dot.png", PNG),
        ]
