"""`tasks import` on logs that the four agent CLIs wrote; see record.py."""

import itertools
import json
import os
import random

import pytest

import superqode_opt
from superqode_opt.extras.logs.agents import clip
from superqode_opt.tasks.loading import load_tasks
from tests.logs.homes import PLANTED, RECORDED, install_logs
from tests.starting.pupil import RULE, SKILL, asked_moments, subject_task
from tests.support.fake_api import failure

AGENTS = ["claude", "codex", "opencode", "pi"]
FOUND = {"accepted": 1, "corrected": 1, "interrupted": 1, "missed": 1}


@pytest.fixture
def run(cli, project, api):
    words = ["tasks", "import", "commit-subject", "--model", "openai/small", "--output", "t.yaml"]
    return lambda *flags: cli(*words, *flags, cwd=project)


def pi_log(path, *messages):
    """The user's and the agent's messages in turn. The first calls for the skill."""
    lines = [{"type": "session", "cwd": "/elsewhere"}]
    for number, text in enumerate([f'<skill name="commit-subject"></skill>{messages[0]}', *messages[1:]]):
        message = {"role": "assistant" if number % 2 else "user", "content": [{"type": "text", "text": text}]}
        lines.append({"type": "message", "id": number, "parentId": number - 1, "message": message})
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


@pytest.mark.parametrize("agent", AGENTS)
def test_logs_become_tasks_that_the_old_skill_fails_and_the_mended_one_passes(run, cli, project, api, agent):
    install_logs(agent, project)
    planned = run("--json").json
    assert (planned["conversations"], planned["found"], planned["unknown_lines"]) == ({agent: 5}, FOUND, 0)
    assert not api.calls and not (project / "t.yaml").exists()

    result = run("--live")
    assert "Added 4 tasks to t.yaml: 4 held-in, 0 held-out." in result.stdout
    assert [call.prompt for call in api.calls] == planned["requests"]
    tasks = {task.tags[-1]: task for task in load_tasks(project / "t.yaml").tasks}
    assert {role: task.prompt for role, task in tasks.items()} == {
        "corrected": "Ticket 170: fix the parser",
        "guard": "Ticket 171: speed up uploads",
        "interrupted": "Ticket 172: document invoices",
        "missed": "Commit subject for ticket 173: remove dark mode",
    }
    assert [each.content for each in tasks["corrected"].history] == ["I am on the parser branch today.", "Noted."]
    written = [path.read_text("latin-1") for path in project.rglob("*") if path.is_file()]
    assert "My key is [secret]" in api.calls[0].prompt
    assert not any(PLANTED[8:20] in text or "Peru" in text for text in (*written, result.stdout, api.calls[0].prompt))
    assert run("--live", "--json").json["found"] == {} and len(api.calls) == 1

    (project / "mended.md").write_text(f"{SKILL}{RULE}\n")
    for skill, score in (("commit-subject", 0), ("mended.md", 1)):
        words = f"harness eval --skill {skill} --tasks t.yaml --model openai/small --live --json"
        assert cli(*words.split(), cwd=project).json["variants"][0]["score"] == score


@pytest.mark.parametrize("agent", AGENTS)
def test_another_projects_logs_are_read_only_when_given(run, project, agent):
    files = install_logs(agent, project.with_name(f"{project.name}-other"))
    assert "was written in this project" in run().stderr
    assert run(files[0].parent, "--json").json["found"] == run(*files, "--json").json["found"] == FOUND
    other = "pi" if agent == "codex" else "codex"
    assert f"holds no log of {other}" in run(files[0], "--from", other).stderr


def test_a_session_that_opencode_exported_is_read(run):
    (moment,) = run(RECORDED / "opencode/export.json", "--json").json["moments"]
    assert (moment["kind"], moment["reply"]) == ("corrected", "fix the parser (#170)")


def test_a_subfolder_counts_and_from_picks_one_agent(run, project):
    for agent in AGENTS:
        install_logs(agent, project / "src")
    assert run("--json").json["conversations"] == dict.fromkeys(AGENTS, 5)
    assert run("--from", "Codex", "--json").json["conversations"] == {"codex": 5}
    shown = run().stdout
    assert "Next message: No, it must start with [VT-170]. My key is [secret]\n" in shown


@pytest.mark.parametrize("agent", ["claude", "codex", "pi"])
def test_unknown_lines_are_skipped_and_counted(run, project, monkeypatch, agent):
    monkeypatch.setattr("superqode_opt.extras.logs.sources.MAX_LINE_BYTES", 10_000)
    file = install_logs(agent, project)[0]
    odd = [b'{"type": "new-kind"}', b"[1]", b"\xff\xfe{", b"[" * 9_000, b'{"type": 1}', b'"' + b"x" * 30_000 + b'"']
    lines = file.read_bytes().splitlines()
    file.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines[:4], *odd, b"", *lines[4:], b'{"type": "us']))
    result = run("--json").json
    assert (result["found"], result["unknown_lines"]) == (FOUND, len(odd) + 1)


@pytest.mark.parametrize("agent", ["claude", "codex", "pi"])
def test_no_value_of_the_wrong_type_is_a_traceback(project, agent):
    generator, file = random.Random(1), install_logs(agent, project)[0]
    lines = file.read_text().splitlines()

    def spoil(pairs):
        odd = [None, 1, "\ud800\0", [], [1], {}, {"type": "text"}]
        return {key: generator.choice(odd) if generator.random() < 0.04 else value for key, value in pairs}

    for _ in range(10):
        spoilt = (json.dumps(json.loads(line, object_pairs_hook=spoil)) for line in lines * 10)
        file.write_text("\n".join(spoilt))
        report = superqode_opt.import_tasks("commit-subject", logs=file, agent=agent, root=project, model="openai/m")
        assert report.unknown_lines and "\ud800" not in "".join(report.requests)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"notes", "holds no log"), (b"\x28\xb5\x2f\xfd", "zstd -d"), (b"SQLite?", "not OpenCode's"), (None, "not exist")],
)
def test_a_file_that_is_no_log_is_named(run, project, content, words):
    if content:
        (project / "log").write_bytes(content)
    result = run("log", "--live")
    assert result.code == 1 and "log: " in result.stderr and words in result.stderr


def test_a_rejected_tool_call_is_an_interruption_and_a_local_command_is_no_message(run, project):
    rejection = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nAsk."
    contents = [
        ("user", "<command-name>/team:commit-subject</command-name>\n<command-args>Ticket 1: a</command-args>"),
        ("assistant", [{"type": "tool_use", "name": "Bash", "input": {"command": "git push"}}]),
        ("user", [{"type": "tool_result", "is_error": True, "content": rejection}]),
        ("assistant", "May I?"),
        ("user", "<command-name>/model</command-name>"),
        ("user", "No, never push."),
    ]
    lines = (json.dumps({"type": kind, "cwd": "/", "message": {"content": content}}) for kind, content in contents)
    (project / "log").write_text("\n".join(lines))
    moments = [(each["kind"], each["calls"], each["reaction"]) for each in run("log", "--json").json["moments"]]
    assert moments == [("corrected", [], "No, never push."), ("interrupted", ['Bash {"command": "git push"}'], "Ask.")]


def test_a_message_on_another_branch_is_no_correction(run, project):
    log = pi_log(project / "log", "Ticket 1: a", "a", "No, ticket 2: b")
    assert run(log, "--json").json["found"] == {"corrected": 1}
    log.write_text(log.read_text().replace('"parentId": 1', '"parentId": -1'))
    assert run(log, "--json").json["found"] == {"accepted": 1}


def test_a_local_command_does_not_hide_that_the_user_went_back(run, project):
    contents = ["<command-name>/commit-subject</command-name>", "a", "<command-name>/model</command-name>", "No, b"]
    lines = [
        {"type": kind, "cwd": "/", "uuid": number, "parentUuid": parent, "message": {"content": contents[number]}}
        for number, (kind, parent) in enumerate([("user", None), ("assistant", 0), ("user", None), ("user", 2)])
    ]
    (project / "log").write_text("\n".join(map(json.dumps, lines)))
    assert run("log", "--json").json["found"] == {"accepted": 1}


@pytest.mark.parametrize("existing", [0, 20])
def test_a_conversation_stays_on_one_side_over_several_imports(run, project, existing):
    if existing:  # These name no split, so their ids decide.
        lines = (f"- {{id: t{number}, prompt: p{number}, expect_contains: x}}\n" for number in range(existing))
        (project / "t.yaml").write_text("".join(lines))
    before = load_tasks(project / "t.yaml").tasks if existing else ()
    for turns in (1, 3):
        for number in range(7):
            prompts = [subject_task(number * 3 + turn)["prompt"] for turn in range(turns)]
            pi_log(project / f"logs/{number}.jsonl", *(text for each in prompts for text in (each, "a", "No.", "b")))
        assert run("logs", "--live").code == 0
    tasks = load_tasks(project / "t.yaml").tasks
    sides = {(task.id.split("-")[1], task.split) for task in tasks[existing:]}
    held_out = 2 if existing else 0  # A first import of seven tasks is too few to hold any out.
    assert (len(tasks) - existing, len(sides), sum(side == "held-out" for _, side in sides)) == (21, 7, held_out)
    assert tasks[:existing] == before


def test_checks_that_the_log_does_not_bear_out_are_dropped(run, project, api):
    install_logs("pi", project)
    answers = {
        "170": {"outcome": "wrong", "checks": [{"contains": "(#170)"}]},
        "171": {"outcome": "good", "checks": [{"contains": "VT-999"}]},
        "172": {"outcome": "wrong", "checks": [{"command": "true"}]},
        "173": {"outcome": "skip", "why": "It needs files."},
    }
    api.handler = lambda call: json.dumps([{"moment": id, **answers[n]} for id, n, _ in asked_moments(call.prompt)])
    result = run("--live", "--json")
    reasons = " ".join(each["reason"] for each in result.json["dropped"])
    assert (result.code, result.json["added"]) == (1, [])
    assert all(words in reasons for words in ("corrected passes", "accepted fails", "command check", "needs files"))


def test_a_cap_holds_and_an_outage_keeps_what_was_drafted(run, project, api):
    for number in range(8):
        log = pi_log(project / f"logs/{number}.jsonl", subject_task(number)["prompt"], "a", "No.")
        os.utime(log, (number, number))
    capped = run("logs", "--live", "--model", "openai/gpt-4o", "--max-cost", "0.0001")
    assert (capped.code, api.calls) == (1, []) and "--max-cost" in capped.stderr

    pupil = api.handler
    api.handler = lambda call: failure(401) if call.number else pupil(call)
    assert run("logs", "--live", "--count", 7).code == 1
    assert [task.prompt[7:10] for task in load_tasks(project / "t.yaml").tasks] == ["107", "106", "105", "104", "103"]


def test_a_text_is_never_cut_inside_a_key():
    assert clip(f"a {PLANTED}", 20) == "a  [... cut]"


def claude_log(path, *entries, entrypoint="cli"):
    """Text is said by the user and the agent in turn, a pair is a tool call, and a mapping is an attachment."""
    lines = []
    roles = itertools.cycle(("user", "assistant"))
    for entry in entries:
        line = {"cwd": "/elsewhere", "entrypoint": entrypoint}
        if isinstance(entry, dict):
            line |= {"type": "attachment", "attachment": entry}
        elif isinstance(entry, tuple):
            call = {"type": "tool_use", "name": entry[0], "input": entry[1]}
            line |= {"type": "assistant", "message": {"content": [call]}}
        else:
            line |= {"type": next(roles), "message": {"content": entry}}
        lines.append(json.dumps(line))
    path.write_text("\n".join(lines))
    return path


LOAD = ("Skill", {"skill": "commit-subject"})
FILE = ".agents/skills/commit-subject/SKILL.md"


@pytest.mark.parametrize(
    ("entries", "entrypoint", "found"),
    [
        (["Go.", LOAD, "Done."], "cli", {"accepted": 1}),
        (["Go.", LOAD, "Done."], "sdk-cli", {}),
        (["Go.", LOAD, "Done.", {"type": "queued_command", "prompt": "No, that's wrong."}], "cli", {"corrected": 1}),
        (["Go.", ("Bash", {"command": f"git add {FILE} && git commit"}), "Done.", "No, wrong."], "cli", {}),
        (["Go.", ("Bash", {"command": f"sed -n '1,99p' {FILE}"}), "Done.", "No, wrong."], "cli", {"corrected": 1}),
        (
            ["Go.", ("exec", f'await tools.exec_command({{cmd: "cat {FILE}"}})'), "Done.", "No."],
            "cli",
            {"corrected": 1},
        ),
    ],
)
def test_a_moment_is_labelled_by_what_happened(run, project, entries, entrypoint, found):
    log = claude_log(project / "a.jsonl", *entries, entrypoint=entrypoint)
    assert run(log, "--json").json["found"] == found


@pytest.mark.parametrize(("skill", "found"), [("commit-subject", {"missed": 1}), ("AGENTS.md", {"corrected": 2})])
def test_corrections_are_found_though_the_skill_was_never_loaded(cli, project, skill, found):
    (project / "AGENTS.md").write_text("Be brief.")
    said = {
        "a": ["Save my work", "Saved as 'stuff'.", "No, a commit starts with [VT-n]."],
        "b": ["Name a city", "Lima", "No, in Chile."],
    }
    for name, messages in said.items():
        log = pi_log(project / f"logs/{name}.jsonl", *messages)
        log.write_text(log.read_text().replace('<skill name=\\"commit-subject\\"></skill>', ""))
    assert cli("tasks", "import", skill, "logs", "--model", "openai/m", "--json", cwd=project).json["found"] == found
