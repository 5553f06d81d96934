import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from superqode_opt.core.errors import CancelledError, InputError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.harness.routing import assistant_model
from superqode_opt.models.base import Model
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import task_fingerprint


def script(coding, text, **keys):
    coding.write("agent.sh", text)
    return coding.harness(runtime={"backend": "command", "config": {"command": ["sh", "agent.sh"]}}, **keys)


def test_a_command_gets_the_prompt_the_candidate_and_its_files(coding):
    coding.write(".agents/skills/fix/scripts/go.sh", "#!/bin/sh\necho script").chmod(0o755)
    text = 'cat - "$SUPERQODE_SYSTEM_FILE" "$SUPERQODE_SKILL_FILE"; "${SUPERQODE_SKILL_FILE%/*}/scripts/go.sh"; pwd'
    harness = script(coding, text, agents=[{"system_prompt": "Be brief."}])
    *lines, folder = pickle.loads(pickle.dumps(harness)).run(Snapshot("new\n"), coding.task()).output.splitlines()
    assert lines == ["Fix it.Be brief.new", "script"]
    assert not folder.startswith(str(coding.root))


def test_a_failing_command_is_an_error_without_the_key(coding):
    outcome = script(coding, "echo bad $OPENAI_API_KEY >&2; exit 4").run(Snapshot(), coding.task())
    assert (outcome.status, outcome.reason) == ("error", "sh exited 4: bad [secret]")


@pytest.mark.parametrize("as_working_dir", [True, False])
def test_a_copy_of_the_project_holds_no_answers(coding, as_working_dir):
    root = coding.root
    private = [".git/config", ".superqode/cache/x", "out/baseline/a", "out/journal.jsonl", "tests/hidden.py"]
    private += [f".agents/skills/{name}/evals/{file}" for name in ("fix", "rival") for file in ("evals.json", "b")]
    for name in [*private, "../outside", "unseen.txt", *([".env"] if as_working_dir else [])]:
        coding.write(name, "PRIVATE")
    coding.write(".claude/skills/renamed/SKILL.md", coding.skill_text("PRIVATE"))
    coding.write(".agents/skills/fix/SKILL.md", coding.skill_text("PRIVATE"))
    coding.write("src/kept.py", "kept")
    unseen = {"prompt": "PRIVATE", "split": "held-out", "files": {"a": "unseen.txt"}}
    check = {"command": "grep PRIVATE t.py", "files": {"t.py": "tests/hidden.py"}}
    task = coding.task(check, others=[unseen], files={} if as_working_dir else {".": "."})
    for index, name in enumerate(["tasks.json", ".agents/skills/fix", "out", "../outside", "tests/hidden.py"]):
        (root / f"link{index}").symlink_to(root / name)
    (root / ".agents/skills/fix/answers").symlink_to(root / "tasks.json")
    (root / "alias").symlink_to(root / "src/kept.py")
    (root / "loop").symlink_to("loop")
    os.link(root / "tasks.json", root / "hard")
    options = {"working_dir": root} if as_working_dir else {}
    harness = script(coding, "grep -Rls 'PRIV[A]TE' .; cat alias; echo x > alias", options=options)
    outcome = harness.run(Snapshot(coding.skill_text()), task)
    assert (outcome.status, outcome.output) == ("passed", "kept")
    assert (root / "src/kept.py").read_text() == "kept"


def test_an_agent_cannot_edit_or_redirect_its_test(coding):
    victim = coding.write("victim/t.sh", "untouched")
    coding.write("t.sh", "echo wrong in $PWD; exit 1")
    task = coding.task({"command": "sh a/t.sh || sh b.sh", "files": {"a/t.sh": "t.sh", "b.sh": "t.sh"}})
    outcome = script(coding, f"ln -s {victim.parent} a; echo true > b.sh").run(Snapshot(), task)
    assert outcome.checks[0].reason == "expected `sh a/t.sh || sh b.sh` to succeed"
    assert outcome.reason.endswith("It exited 1:\nwrong in .\nwrong in .")
    assert victim.read_text() == "untouched"


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"command": "no-such-runner -q"}, "error"),
        ({"command": "sleep 9", "timeout": 0.1}, "failed"),
        ({"command": "./never-written.sh"}, "failed"),
        ({"file_exists": "link"}, "failed"),
        ({"file_contains": "link", "text": "ln"}, "failed"),
        ({"file_contains": "a", "text": "HI\n", "ignore_case": True}, "passed"),
    ],
)
def test_a_check_that_cannot_grade_is_no_failure(coding, check, status):
    assert script(coding, "ln -s $0 link; echo hi > a").run(Snapshot(), coding.task(check)).status == status


@pytest.mark.parametrize(("work", "status"), [("echo hang > a", "failed"), ("true", "error")])
def test_our_own_time_limit_fails_only_an_agent_that_changed_something(coding, monkeypatch, work, status):
    monkeypatch.setattr("superqode_opt.tasks.workspace_checks._USUAL_TIMEOUT", 0.1)
    assert script(coding, work).run(Snapshot(), coding.task({"command": "sleep 9", "timeout": 0.1})).status == status


def test_closing_ends_its_own_rollouts_and_an_idle_harness_ends_none(coding):
    mark = coding.root / "mark"
    busy = script(coding, f"touch {mark}; while [ -e {mark} ]; do sleep 0.01; done", options={"timeout": 30})
    task = coding.task()

    def started(pool):
        running = pool.submit(busy.run, Snapshot(), task)
        while not (mark.exists() or running.done()):
            time.sleep(0.01)
        return running

    with ThreadPoolExecutor() as pool:
        first = started(pool)
        coding.harness().close()
        mark.unlink()
        assert first.result().passed
        second = started(pool)
        busy.close()
        with pytest.raises(CancelledError):
            second.result()


def test_the_specs_steps_are_checks(coding):
    steps = [{"command": "test -e a"}, {"command": "test -e b"}, {"command": "false", "enabled": False}]
    outcome = script(coding, "touch a", checks={"custom_steps": steps}).run(Snapshot(), coding.task())
    assert [check.passed for check in outcome.checks] == [True, False]


def test_a_check_sees_what_changed(coding):
    @dataclass(frozen=True)
    class Changes:
        kind, hint = "changes", None

        def run(self, attempt):
            expected = [("a", "modified", "new", b"old"), ("b", "deleted", None, b"old"), ("d", "added", None, None)]
            found = [(each.path, each.status, each.text, each.before) for each in attempt.changes]
            return CheckResult(self.kind, found == expected, repr(found))

    os.utime(coding.write("old", "old"), (0, 0))
    task = replace(coding.task(files=dict.fromkeys("abc", "old")), checks=(Changes(),))
    assert script(coding, "printf new > a; rm b; printf '\\0' > d").run(Snapshot(), task).reason == ""


@pytest.mark.parametrize(
    ("check", "files", "keys", "words"),
    [
        ({"file_exists": "a"}, {}, {"flavor": "no_tool"}, "flavor: coding"),
        ({"contains": "a"}, {"a": "gone"}, {"flavor": "no_tool"}, "Missing input"),
        ({"command": "true", "files": {"a": "gone"}}, {}, {}, "Missing input"),
        ({"contains": "a"}, {"a": "tasks.json"}, {}, "may not hold"),
        ({"skill_used": True}, {}, {"skill": None}, "--skill"),
        ({"tool_used": "bash"}, {}, {"options": {"runtime": "command"}}, "reports no tools"),
        ({"command": "true"}, {}, {"execution_policy": {}}, "--sandbox none"),
    ],
)
def test_tasks_that_cannot_run_are_named(coding, monkeypatch, check, files, keys, words):
    monkeypatch.setenv("PATH", "")
    (problem,) = set(coding.harness(tasks=[coding.task(check, files=files)], **keys).blockers) - set(
        coding.harness(**keys).blockers
    )
    assert words in problem


def test_no_sandbox_is_never_a_silent_fallback(coding, monkeypatch):
    monkeypatch.setenv("PATH", "")
    policy = {"sandbox": "docker", "allow_shell": True}
    harness = coding.harness(execution_policy=policy)
    assert harness.warnings == ("Harness harness: bubblewrap takes the place of the docker sandbox.",)
    with pytest.raises(InputError, match="--sandbox none"):
        harness.open()
    assert coding.harness(execution_policy=policy, options={"sandbox": "None"}).blockers == ()


@pytest.mark.parametrize("check", [{"file_exists": "../a"}, {"command": "x", "files": {"/a": "b"}}, {"command": " "}])
def test_a_bad_workspace_check_is_refused_with_its_place(coding, check):
    with pytest.raises(InputError, match=r"tasks.json, line 1.*checks\[1\]"):
        coding.task(check)


def test_fingerprints_follow_all_that_reaches_a_workspace(coding):
    options = {"working_dir": coding.write("work/a", "1").parent}
    seen = [coding.harness(options=options).fingerprint]
    for name in (".agents/skills/fix/SKILL.md", ".agents/skills/fix/evals/evals.json", "work/.superqode/run"):
        coding.write(name, coding.skill_text("edited"))
    assert coding.harness(options=options, bounded=True).fingerprint == seen[0]
    for name in ("work/a", ".agents/skills/fix/notes.md", ".agents/skills/rival/SKILL.md"):
        coding.write(name, "2")
        seen.append(coding.harness(options=options).fingerprint)
    for keys in (
        {"execution_policy": {"sandbox": "none", "allow_write": True, "allow_shell": True, "allow_network": True}},
        {"agents": [{"tools": ["bash"]}]},
        {"agents": [{"max_iterations": 2}]},
        {"agents": [{}, {}], "workflow": {"mode": "chain"}},
        {"agents": [{}, {}], "workflow": {"mode": "parallel"}},
        {"checks": {"custom_steps": [{"command": "true"}]}},
    ):
        seen.append(coding.harness(options=options, **keys).fingerprint)
    for text in "12":
        coding.write("t.sh", text)
        seen += [task_fingerprint(coding.task({"command": "sh t", "files": {"t": "t.sh"}}))]
        seen += [script(coding, text).fingerprint]
    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize(
    ("runtime", "model", "label"),
    [
        ("claude", None, "claude"),
        ("claude", "anthropic/haiku", "claude/haiku"),
        ("pi", "openai:small", "pi/openai/small"),
    ],
)
def test_an_agent_cli_is_its_own_assistant_and_has_a_price_where_its_model_is_known(coding, runtime, model, label):
    harness = coding.harness(options={"runtime": runtime, "model": model})
    assert (harness.label, str(assistant_model("--judge-lm", None, harness))) == (label, label)
    assert assistant_model("--judge-lm", "Codex", harness) == Model("codex", "")
    assert (pickle.loads(pickle.dumps(harness)).quote(Snapshot(), coding.task()) is not None) == (runtime == "claude")
    with pytest.raises(InputError, match="not on PATH"):
        harness.open()


def test_claude_is_the_last_default_for_an_assistant(coding, monkeypatch):
    coding.write("bin/claude", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(coding.root / "bin"))
    assert assistant_model("--reflection-lm", None, None) == Model("claude", "")


def test_a_saved_scorecard_stays_out_of_a_copy_of_the_project(coding):
    coding.write("before.json", '{"schema_version": 1, "tasks_file": "tasks.json", "output": "PRIVATE"}')
    coding.write("package.json", '{"schema_version": 1, "name": "kept"}')
    harness = script(coding, "ls before.json package.json 2>/dev/null; true", options={"working_dir": coding.root})
    assert harness.run(Snapshot(), coding.task()).output.split() == ["package.json"]
