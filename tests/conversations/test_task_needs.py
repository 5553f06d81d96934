"""MCP servers, images and PDFs, skills that only a user loads, and tasks that cannot be done."""

import base64
import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.support.agent_scripts import write_skill
from tests.support.tool_model import offered, results, steps, use

PNG, PDF = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"%PDF-1.4\n\0\x01"
SERVER = {"command": sys.executable, "args": ["notes_server.py"], "env": {"NOTES_TOKEN": "${MY_NOTES}"}}
MANUAL = "Writes notes.\ndisable-model-invocation: true"


@pytest.fixture
def run(cli, api, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "support/notes_server.py", tmp_path)
    write_skill(tmp_path / ".agents/skills", "notes", "Writes notes.", "BODY of the skill.")
    for name, data in {"chart.png": PNG, "bill.pdf": PDF, "sheet.xlsx": b"PK\0"}.items():
        (tmp_path / name).write_bytes(data)
    os.environ["MY_NOTES"] = "a-token-of-the-notes"

    def run(task, spec=None, command=("harness", "eval", "--live"), model="openai/task"):
        (tmp_path / "tasks.yaml").write_text(
            json.dumps([{"prompt": "Do it.", "checks": [{"contains": "done"}]} | task])
        )
        flags = ["--tasks", "tasks.yaml", "--skill", "notes", "--model", model, "--json"]
        if spec:
            (tmp_path / "harness.yaml").write_text(json.dumps(spec))
            flags += ["--harness" if "audit" in command else "--spec", "harness.yaml"]
        return cli(*command, *flags, cwd=tmp_path)

    return run


def with_server(**changes):
    return {"runtime": {"config": {"mcp_servers": {"notes": SERVER | changes}}}}


def only_task(result):
    (task,) = result.json["variants"][0]["tasks"]
    return task


def test_a_real_mcp_server_lasts_for_the_conversation_and_gets_only_its_own_keys(run, api):
    note = use("mcp__notes__add_note", text="x")
    api.handler = lambda call: [note, "done", use("mcp__notes__add_note"), note, "done"][call.number]
    result = run({"turns": [{"say": "Again."}], "checks": [{"tool_used": "add_note", "min": 3}]}, with_server())
    assert only_task(result)["status"] == "passed"
    assert {"mcp__notes__add_note", "read_file"} <= set(offered(api.calls[0]))
    first, mistake, second = results(api.calls[-1])
    assert (first, second) == ("1 stored with [secret] and None", "2 stored with [secret] and None")
    assert mistake.startswith("Error:")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_busy_server_ends_when_the_run_is_killed(run, api, spawn, tmp_path):
    pid = tmp_path / "pid"
    api.handler = steps(use("mcp__notes__hang", pid_file=str(pid)))
    run({}, with_server(), command=("harness", "eval"))
    flags = ["--spec", "harness.yaml", "--tasks", "tasks.yaml", "--model", "openai/task", "--live"]
    process = spawn("harness", "eval", *flags, cwd=tmp_path)
    while process.poll() is None and not (pid.exists() and pid.read_text()):
        time.sleep(0.05)
    process.kill()
    process.wait()
    program, deadline = Path("/proc", pid.read_text(), "exe"), time.monotonic() + 20
    while program.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not program.exists()


def test_a_server_that_dies_is_an_error(run, api):
    api.handler = steps(use("mcp__notes__crash"))
    task = only_task(run({}, with_server()))
    assert task["status"] == "error" and "The MCP server notes failed" in task["reason"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"args": ["-c", "raise SystemExit('no database')"]}, "did not start: no database"),
        ({"command": "no-such-program"}, "is not a program"),
        ({"env": {"A": "${NOT_SET}"}}, "needs the variable NOT_SET"),
        ({"arg": []}, 'Did you mean \\"args\\"'),
    ],
)
def test_a_server_that_cannot_start_stops_the_run_with_nothing_spent(run, api, changes, message):
    result = run({}, with_server(**changes))
    assert result.code == 1 and message in result.stdout and not api.calls


@pytest.mark.parametrize(
    ("model", "config", "kinds"),
    [
        ("anthropic/claude-sonnet-4-5", {}, ["image", "document", "text"]),
        ("openai/gpt-5", {"api": "responses"}, ["input_image", "input_file", "input_text"]),
        ("openai/gpt-4o", {"api": "chat"}, ["image_url", "file", "text"]),
        ("openai/llava", {"inputs": ["Image"]}, ["image_url", "text"]),
    ],
)
def test_images_and_pdfs_reach_a_model_that_takes_them(run, api, model, config, kinds):
    api.handler = lambda call: "done"
    result = run(
        {"files": {"chart.png": "chart.png", "bill.pdf": "bill.pdf"}}, {"model_policy": {"config": config}}, model=model
    )
    parts = api.calls[0].prompt
    assert [part["type"] for part in parts] == kinds
    assert base64.b64encode(PNG).decode() in json.dumps(parts[0]) and "chart.png is attached" in parts[-1]["text"]
    assert ("cannot see bill.pdf" in result.stdout) == (len(kinds) == 2)


@pytest.mark.parametrize(
    ("task", "kind", "words"),
    [
        ({"files": {"bill.pdf": "bill.pdf"}}, "unseen_file", "cannot see bill.pdf"),
        ({"files": {"sheet.xlsx": "sheet.xlsx"}}, "unseen_file", "cannot see sheet.xlsx"),
        ({"checks": [{"judge": "caption.txt was written"}]}, "absent_tool", "writes none"),
        ({"checks": [{"judge": "Calls get-advice (or an equivalent MCP tool)"}]}, "absent_tool", "mcp_servers"),
        ({"checks": [{"tool_order": ["read", "mcp__db__find"]}]}, "absent_tool", "no such server"),
        ({"checks": [{"skill_used": "other"}]}, "unloadable_skill", "no such skill"),
    ],
)
def test_the_plan_and_the_audit_name_a_task_that_cannot_be_done(run, task, kind, words):
    assert words in run(task, command=("harness", "eval")).stdout
    audit = run(task, command=("tasks", "audit")).json
    (fault,) = (finding for finding in audit["findings"] if finding["severity"] == "fault")
    assert not audit["ok"] and fault["kind"] == kind and words in str(fault["tasks"])


@pytest.mark.parametrize(
    "task",
    [
        {"checks": [{"judge": "Calls json_encode on the result"}, {"judge": "Writes index.js in modern syntax"}]},
        {"tools": [{"name": "get-advice"}], "checks": [{"judge": "Calls the get-advice tool"}]},
    ],
)
def test_a_task_that_can_be_done_is_no_fault(run, task):
    assert run(task, command=("tasks", "audit")).json["ok"]


@pytest.mark.parametrize(("description", "prompt"), [(MANUAL, "Do it."), ("Writes notes.", "/notes Do it.")])
def test_a_skill_is_invoked_as_its_user_would(run, api, tmp_path, description, prompt):
    write_skill(tmp_path / ".agents/skills", "notes", description, "BODY of the skill.")
    api.handler = lambda call: "done"
    result = run({"prompt": prompt, "checks": [{"contains": "done"}, {"skill_used": True}]})
    assert only_task(result)["status"] == "passed"
    assert api.calls[0].prompt.startswith("BODY of the skill.") and api.calls[0].prompt.endswith("\n\nDo it.")


def test_a_manual_only_skill_cannot_be_triggered_and_the_plan_says_so(run, api, tmp_path):
    write_skill(tmp_path / ".agents/skills", "notes", MANUAL, "BODY of the skill.")
    api.handler = steps(use("load_skill", name="notes"))
    result = run({"checks": [{"skill_used": True}]})
    assert only_task(result)["status"] == "failed" and "disable-model-invocation" in result.stdout
    assert "Writes notes" not in api.calls[0].system


@pytest.mark.parametrize("loads", [False, True])
def test_every_report_says_when_the_agent_never_loaded_the_skill(run, cli, api, tmp_path, loads):
    agent = steps(*[use("load_skill", name="notes")] if loads else [])
    api.handler = lambda call: agent(call) if offered(call) else '{"edits": []}'
    (variant,) = run({"checks": [{"contains": "never said"}]}, {"flavor": "coding"}).json["variants"]
    assert variant["skill_never_loaded"] != loads
    candidate = write_skill(tmp_path / "new", "notes", "Writes notes.", "BODY of the skill.\nDo harm.")
    flags = ["--harness", "harness.yaml", "--tasks", "tasks.yaml", "--model", "openai/task", "--live"]
    evaluated = cli("harness", "eval", "--skill", "notes", "--spec", *flags[1:], cwd=tmp_path)
    checked = cli("skillopt", "check", "--baseline", "notes", "--candidate", candidate, *flags, cwd=tmp_path)
    optimized = cli("skills", "optimize", "notes", "--output", "out", *flags, cwd=tmp_path)
    texts = [evaluated.stdout, checked.stdout + checked.stderr, optimized.stdout + optimized.stderr]
    texts += [(tmp_path / "out" / name).read_text() for name in ("report.md", "report.html")]
    assert ["never loaded" in " ".join(text.split()) for text in texts] == [not loads] * 5


def test_a_misspelt_stub_is_answered_with_the_stubs_too(run):
    task = {"tools": [{"name": "drop"}], "checks": [{"tool_used": "dorp"}]}
    result = run(task, {"flavor": "coding"}, command=("harness", "eval"))
    assert "Use one of: drop, read_file" in " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(("name", "warned"), [("drop_tabel", True), ("drop_table", False), ("WebFetch", False)])
def test_forbidding_a_misspelt_stub_is_warned_of(run, name, warned):
    result = run({"tools": [{"name": "drop_table"}], "checks": [{"tool_not_used": name}]}, command=("harness", "eval"))
    assert ("Did you mean drop_table?" in " ".join((result.stdout + result.stderr).split())) == warned
