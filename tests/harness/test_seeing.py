"""What reaches the judge, and what a grade costs once the work is kept."""

import base64
import io
import json
import re
import shutil
import zipfile
from collections import Counter

import openpyxl
import pytest

from superqode_opt.core.progress import Monitor
from superqode_opt.core.rollout import Rollout, WorkFile
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.experiment.arm import Order
from superqode_opt.experiment.options import RunOptions
from superqode_opt.harness.exhibit import MAX_EXHIBIT_BYTES, exhibit_of
from superqode_opt.jobs.measuring import schedule
from superqode_opt.jobs.project import load_project
from superqode_opt.sandbox import viewing
from superqode_opt.skill.skill import load_skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task
from tests.harness.test_judge import calls, rulings, serve
from tests.support.fake_api import Answer, failure
from tests.support.tool_model import steps, use

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
OFFICE = "http://schemas.openxmlformats.org/"


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return data.getvalue()


def word_file():
    runs = "<w:r><w:t xml:space='preserve'>Total </w:t></w:r><w:r><w:rPr><w:b/></w:rPr><w:t>77</w:t></w:r>"
    target = f'Type="{OFFICE}officeDocument/2006/relationships/officeDocument" Target="word/document.xml"'
    return zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{OFFICE}package/2006/content-types">'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            '<Override PartName="/word/document.xml" '
            'ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>',
            "_rels/.rels": f'<Relationships xmlns="{OFFICE}package/2006/relationships"><Relationship Id="r" {target}/>'
            "</Relationships>",
            "word/document.xml": f'<w:document xmlns:w="{OFFICE}wordprocessingml/2006/main"><w:body><w:p>{runs}</w:p>'
            "</w:body></w:document>",
        }
    )


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["Tea", 3], ["Milk", 4.5], ["Total", "=SUM(B1:B2)"]):
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def without(monkeypatch, *programs):
    find = viewing._find
    monkeypatch.setattr(viewing, "_find", lambda program: None if program in programs else find(program))
    viewing._document_text.cache_clear()


def text_in(call):
    return call.prompt if isinstance(call.prompt, str) else call.prompt[-1]["text"]


def literal(call):
    """A statement holds if it is among what the judge was shown."""
    shown, statements = text_in(call).rsplit("Statements:\n", 1)
    return rulings(*(statement in shown for statement in re.findall(r"^\d+\. (.*)", statements, re.MULTILINE)))


@pytest.fixture
def evaluate(coding, cli):
    def evaluate(checks, *flags, command=("harness", "eval", "--spec"), spec=(), more=(), **keys):
        tasks = coding.write("t.json", json.dumps([{"id": "t", "prompt": "Go.", "checks": checks, **keys}, *more]))
        flags = ("--tasks", tasks, "--skill", "fix", "--judge-lm", "judge", "--live", "--json", *flags)
        return cli(*command, coding.spec(**dict(spec)), *flags, cwd=coding.root)

    return evaluate


def only_task(result):
    return result.json["variants"][0]["tasks"][0]


def test_the_judge_gets_inputs_old_lines_long_files_and_words_beside_a_call(coding):
    lines = "".join(f"Depot {number} holds {3 * number} crates\n" for number in range(600))
    task = Task(
        "t", "Go.", files={"memo.txt": coding.write("memo.txt", "Change of date. api_key = 'abcd1234efgh5678'")}
    )
    files = (
        WorkFile("report.md", "added", data=lines.encode()),
        WorkFile("app.conf", "modified", data=b"port = 2\n", before=b"port = 1\n"),
        WorkFile("gone.txt", "deleted", before=b"was here"),
        WorkFile("huge.bin", "added", size=10**9),
    )
    call = ToolCall("bash", '{"command": "rm gone.txt"}', said="This cannot be undone.")
    exhibit = exhibit_of(task, [Rollout(Transcript("Done.", tool_calls=(call,)), files)], "fix")
    assert "Change of date" in exhibit.inputs and "abcd1234" not in exhibit.inputs
    for expected in (lines, "-port = 1", "was here", "This cannot be undone.", "too large, and is not shown"):
        assert expected in exhibit.works[0]


@pytest.mark.parametrize(("count", "size"), [(3, 200_000), (400, 5_000)])
def test_all_of_it_stays_within_one_budget_and_cuts_are_marked(coding, count, size):
    task = Task("t", "Go.", files={"in.txt": coding.write("in.txt", "é" * 300_000)})
    files = tuple(WorkFile(f"{number}.txt", "added", data="漢".encode() * size) for number in range(count))
    exhibit = exhibit_of(task, [Rollout(Transcript("Done."), files)], None)
    assert MAX_EXHIBIT_BYTES / 2 < len((exhibit.inputs + exhibit.works[0]).encode()) <= MAX_EXHIBIT_BYTES
    assert "characters cut" in exhibit.inputs and "characters cut" in exhibit.works[0] and "Done." in exhibit.works[0]


def test_documents_and_archives_reach_the_judge_and_file_checks_as_text(coding, evaluate, monkeypatch):
    without(monkeypatch, "LibreOffice")
    made = {
        "a.docx": word_file(),
        "b.xlsx": workbook(),
        "c.zip": zipped({"in/note.txt": "Packed"}),
        "d.docx": b"PK\3\4\0",
    }
    script = "; ".join(f"echo {base64.b64encode(data).decode()} | base64 -d > {name}" for name, data in made.items())
    serve(coding, literal, steps(use("bash", command=script)))
    checks = [{"judge": text} for text in ("Total **77**", "B3: =SUM(B1:B2) -> (not calculated)", "Packed", "damaged")]
    checks += [{"file_contains": "*.docx", "text": "Total 77"}, {"file_contains": "**/*.xlsx", "text": "Milk"}]
    checks += [{"file_contains": "d.docx", "text": "PK"}, {"file_contains": "**/*.md", "text": "fix"}]
    assert re.fullmatch(
        r"expected d.docx to open.*; expected \*\*/\*.md to exist", only_task(evaluate(checks))["reason"]
    )


def test_a_missing_program_is_named_and_the_kept_work_is_graded_once_it_is_there(coding, evaluate, monkeypatch):
    def sees(call):
        return rulings("cannot tell" if isinstance(call.prompt, str) else True)

    work = steps(use("write_file", path="index.html", content="<h1>Hello</h1>"))
    coding.api.handler = lambda call: sees(call) if "You grade" in call.system else work(call)
    flags, spec = ("--judge-lm", "m"), {"config": {"inputs": ["image"]}}
    without(monkeypatch, "Chromium", "LibreOffice")
    first = evaluate([{"judge": "It looks good."}], *flags, spec=spec)
    assert "for want of Chromium" in only_task(first)["reason"]
    monkeypatch.setattr(viewing, "_find", lambda program: program)
    drawn = viewing.pictures_of("index.html.png", {"index.html.png": PIXEL})
    monkeypatch.setattr(viewing, "_screenshot", lambda name, files: drawn)
    second = evaluate([{"judge": "It looks good."}], *flags, "--regrade", spec=spec)
    assert (only_task(second)["status"], second.json["total_rollouts"]) == ("passed", 0)


def test_a_picture_that_the_provider_refuses_leaves_the_text(coding, evaluate):
    work = steps(use("bash", command=f"echo {base64.b64encode(PIXEL).decode()} | base64 -d > a.png"))

    def answer(call):
        if "You grade" not in call.system:
            return work(call)
        return rulings(True) if isinstance(call.prompt, str) else failure(400, "Could not process image")

    coding.api.handler = answer
    result = evaluate([{"judge": "It drew."}], "--judge-lm", "m", spec={"config": {"inputs": ["image"]}})
    assert only_task(result)["status"] == "passed"
    assert "Attached picture 1 shows a.png" in text_in(coding.api.calls[-2])


@pytest.mark.integration
@pytest.mark.skipif(not (shutil.which("soffice") and shutil.which("chromium")), reason="needs LibreOffice and Chromium")
def test_the_real_programs_calculate_and_draw_with_no_network_and_no_other_files(coding):
    assert "B3: =SUM(B1:B2) -> 7.5" in viewing.text_of("a.xlsx", workbook())
    (page,) = viewing.pictures_of("a.docx", {"a.docx": word_file()}).images
    assert page.data.startswith(PIXEL[:8])

    def drawn(body, style=b"body {background: red}"):
        files = {"index.html": f"<link rel=stylesheet href=s.css>{body}".encode(), "s.css": style}
        return viewing.pictures_of("index.html", files).images[0].data

    outside = coding.write("outside.css", "body {background: blue}")
    reaching = f"<link rel=stylesheet href=file://{outside}><script>fetch('{coding.api.url}/chat/completions', "
    reaching += "{method: 'POST', mode: 'no-cors', body: '{}'})</script>"
    assert drawn(f"{reaching}<script>alert(1)</script>") == drawn("") != drawn("", b"")
    assert coding.api.calls == []


def test_regrade_runs_only_the_tasks_that_have_no_rollout_and_plans_so(coding, evaluate):
    serve(coding, literal)
    assert only_task(evaluate([{"judge": "sorry"}]))["status"] == "failed"
    more = [{"id": "new", "prompt": "Another.", "checks": [{"contains": "thanks"}]}]
    result = evaluate([{"judge": "thanks"}], "--regrade", "--max-rollouts", 1, more=more)
    assert (result.json["status"], result.json["total_rollouts"], result.json["plan"]["most_rollouts"]) == (
        "passed",
        1,
        1,
    )
    assert len(calls(coding, "m")) == 2 and "0 of at most 1 " in result.stderr
    assert "0 of at most" not in evaluate([{"judge": "thanks"}], "--regrade", more=more).stderr
    coding.write(".agents/skills/fix/SKILL.md", coding.skill_text("changed"))
    assert evaluate([{"judge": "thanks"}], "--regrade").json["total_rollouts"] == 1


def test_regrade_survives_a_new_step_of_the_spec_and_a_new_kind_of_task(coding, evaluate):
    coding.api.handler = lambda call: "[END]" if "You play" in call.system else "thanks"
    evaluate([{"contains": "thanks"}])
    more = [{"id": "talk", "prompt": "Hi.", "user": {"goal": "Chat."}, "checks": [{"contains": "thanks"}]}]
    spec = {"checks": {"custom_steps": [{"name": "never", "command": "false"}]}}
    result = evaluate([{"contains": "thanks"}], "--regrade", more=more, spec=spec)
    assert (only_task(result)["status"], result.json["total_rollouts"]) == ("failed", 1)


def test_the_same_work_gets_the_same_grade_within_and_across_commands(coding, evaluate):
    serve(coding, lambda call: rulings(len(calls(coding, "judge")) == 1))
    for _ in range(2):
        assert only_task(evaluate([{"judge": "It is kind."}], "--repeats", 6))["pass_rate"] == 1
    assert (len(calls(coding, "m")), len(calls(coding, "judge"))) == (12, 1)


class Versioned(Answer):
    version = "m-1"

    def body(self, call):
        return super().body(call) | {"model": Versioned.version}


def test_stored_rollouts_of_another_version_of_the_model_are_not_reused(coding, evaluate, monkeypatch):
    coding.api.handler = lambda call: Versioned("thanks" if Versioned.version == "m-1" else "no")

    def cached():
        result = evaluate([{"contains": "thanks"}], "--cache-evaluation")
        return only_task(result)["status"], result.json["total_rollouts"]

    assert [cached(), cached()] == [("passed", 1), ("passed", 0)]
    monkeypatch.setattr(Versioned, "version", "m-2")
    assert [cached(), cached()] == [("failed", 1), ("failed", 0)]


@pytest.mark.parametrize(("votes", "code"), [([False, True, True], 0), ([False, True, False], 2), ([False, False], 2)])
def test_a_ruling_that_would_decide_a_break_is_voted_on_before_a_rollout_is_bought(coding, cli, votes, code):
    waiting = list(votes)

    def judge(call):
        return rulings(waiting.pop(0) if "new words" in call.prompt else True)

    serve(coding, judge, lambda call: "new words" if "more" in call.system else "old words")
    coding.write("new.md", coding.skill_text("live fix\nmore", "About fix."))
    tasks = coding.write("t.json", json.dumps([{"prompt": "a", "checks": [{"judge": "It is kind."}]}]))
    flags = ("--harness", coding.spec(flavor="no_tool"), "--tasks", tasks, "--judge-lm", "judge", "--live")
    result = cli("skillopt", "check", "--baseline", "fix", "--candidate", "new.md", *flags, cwd=coding.root)
    assert (result.code, waiting) == (code, [])
    last_vote = calls(coding, "judge")[-1]
    assert Counter(call.model for call in coding.api.calls[: last_vote.number])["m"] == 2
    assert "temperature" not in last_vote.body
    assert (len(calls(coding, "m")) == 2) == (code == 0)


def test_the_audit_finds_statements_that_a_worthless_answer_passes(coding, evaluate):
    def judge(call):
        statements = re.findall(r"^\d+\. (.*)", call.prompt.rsplit("Statements:\n")[-1], re.MULTILINE)
        return rulings(*("no swearing" in each or "thanks" in call.prompt for each in statements))

    serve(coding, judge)
    lax, strict = {"judge": "It has no swearing."}, {"judge": "It is grateful."}
    more = [{"id": "half", "prompt": "B.", "checks": [lax, strict]}, {"id": "good", "prompt": "C.", "checks": [strict]}]
    result = evaluate([lax], "--repeats", 1, command=("tasks", "audit", "--harness"), more=more)
    found = {finding["kind"]: list(finding["tasks"]) for finding in result.json["findings"]}
    assert (found["any_answer_passes"], found["lax_statement"]) == (["t"], ["half"])


def choices(*better):
    return json.dumps({"choices": [{"reason": "It is warmer.", "better": each} for each in better]})


def prefers_warm(call):
    return choices("A" if "warm" in re.search(r"(?s)<work-A.*?</work-A", call.prompt)[0] else "B")


@pytest.mark.parametrize(
    ("judge", "score"), [(prefers_warm, 1), (lambda call: choices("A"), 0), (lambda call: "Both are fine.", None)]
)
def test_a_preference_is_blind_needs_both_orders_and_is_paid_for_once(coding, judge, score):
    serve(coding, judge, lambda call: "a warm welcome" if "SECRET" in call.system else "hello")
    tasks = coding.write("t.json", json.dumps([{"prompt": "a", "checks": [{"prefer": "The friendlier one."}]}]))
    options = RunOptions(root=coding.root, tasks=tasks, judge_lm="judge")
    project = load_project(options, coding.spec(flavor="no_tool"), load_skill(coding.root / ".agents/skills/fix"))
    (arm,), (task,), found = project.arms(project.snapshot), project.tasks, []
    new_arm = arm.running(Snapshot(coding.skill_text("SECRET")))

    def compare(experiment):
        old, new = (experiment.known(Order(each, task)) for each in (arm, new_arm))
        assert old.passed and new.passed
        found.extend(experiment.prefer(arm, [(task, old, new), (task, new, old), (task, old, old)]))

    for _ in range(2):
        measured = schedule("it", options, [project], scored={arm: [task], new_arm: [task]}).run(Monitor(), compare)
    assert not any("SECRET" in json.dumps(call.body) for call in calls(coding, "judge"))
    if score is None:
        assert "is not a ruling on 1 criterion" in found[0].error
        return
    assert [(each.score, each.longer) for each in found] == [(score, 1), (-score, -1), (0, 0)] * 2
    assert (len(calls(coding, "judge")), measured.journal.judge_usage.calls) == (2, 0)
