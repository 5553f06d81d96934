"""What the store keeps of a rollout, and which later commands may use it."""

# ruff: noqa: F811 (fixtures of other folders)

import json
import os
import signal
import sqlite3
from concurrent.futures import Future
from contextlib import closing

import pytest

from superqode_opt.core.rollout import MAX_KEPT_FILE_BYTES, Rollout, WorkFile
from superqode_opt.core.transcript import Transcript
from superqode_opt.experiment import store as storing
from superqode_opt.experiment.store import FILE, FOLDER, Store
from superqode_opt.skill.snapshot import File, Snapshot
from tests.harness.conftest import coding  # noqa: F401
from tests.harness.test_judge import calls, rulings, serve
from tests.library.conftest import library  # noqa: F401
from tests.shrink.conftest import project  # noqa: F401
from tests.support.fake_api import HANG, failure
from tests.support.tool_model import steps, use

LOAD = use("load_skill", name="fix")
SKILL = ".agents/skills/fix"


@pytest.fixture
def evaluate(coding, cli):
    def arguments(checks, *flags, **keys):
        tasks = [{"id": "t", "prompt": "Build.", "checks": checks, **keys}]
        files = ["--spec", coding.spec(), "--tasks", coding.write("t.json", json.dumps(tasks))]
        return ["harness", "eval", *files, "--skill", "fix", "--judge-lm", "judge", "--live", "--json", *flags]

    def evaluate(checks, *flags, **keys):
        report = cli(*arguments(checks, *flags, **keys), cwd=coding.root).json
        return report["variants"][0]["tasks"][0]["status"], report["total_rollouts"]

    evaluate.arguments = arguments
    return evaluate


def kept(root):
    with closing(sqlite3.connect(root / FOLDER / FILE)) as database, closing(Store(root)) as store:
        return [store.rollout(name) for (name,) in database.execute("SELECT name FROM rollouts ORDER BY created")]


def down_after(api, count):
    """Answers so many calls, and gives a function that brings the server back."""
    answer = api.handler
    api.calls.clear()
    api.handler = lambda call: answer(call) if call.number < count else failure(503, retry_after=0)

    def mend():
        api.calls.clear()
        api.handler = answer

    return mend


@pytest.mark.parametrize("answered", [4, 11], ids=["stopped", "ridden out"])
@pytest.mark.usefixtures("short_pauses")
def test_check_changed_goes_on_after_an_outage_and_then_draws_afresh(library, answered):
    library.tested("a", "b")
    library.commit()
    for name in "ab":
        library.rules(name, f"Say {name}. Once more.\n")
    flags = ("--live", "--json", "--max-workers", 1)
    assert library.changed(*flags).code == 0
    total = len(library.api.calls)
    mend = down_after(library.api, min(answered, total - 1))
    assert library.changed(*flags).code == 1
    mend()
    again = library.changed(*flags)
    assert (again.code, len(library.api.calls)) == (0, total - min(answered, total - 1))
    assert "unfinished command" in again.stderr
    assert library.changed(*flags).json["total_rollouts"] == total


def test_coverage_goes_on_after_an_outage_with_its_rollouts_and_its_readers_replies(project):
    project.tasks(["APPLE", "PEAR", "PLUM"])
    project.skill("- Say APPLE.\n- Say PEAR.\n- Mention the purple fruit.\n")
    project.claims = {"- Mention the purple fruit.": {"task": "t2", "opposite": "Hide PLUM."}}
    whole = project.coverage("--json", "--max-workers", 1).json
    total = len(project.api.calls)
    assert "proposer" in [call.model for call in project.api.calls[:-1]]
    answer = project.api.handler
    project.api.calls.clear()
    project.api.handler = lambda call: answer(call) if call.number < total - 1 else failure(401)
    assert project.coverage("--json", "--max-workers", 1).code == 1
    project.api.calls.clear()
    project.api.handler = answer
    assert project.coverage("--json", "--max-workers", 1).json["passages"] == whole["passages"]
    assert len(project.api.calls) == 1


def test_a_kill_while_the_judge_thinks_loses_no_rollout(coding, evaluate, spawn):
    child = Future()

    def killing(call):
        os.kill(child.result(30), signal.SIGKILL)
        return HANG

    serve(coding, killing)
    process = spawn(*evaluate.arguments([{"judge": "It is polite."}]), cwd=coding.root)
    child.set_result(process.pid)
    assert process.wait(60) == -signal.SIGKILL
    serve(coding, lambda call: rulings(True))
    assert evaluate([{"judge": "It is polite."}]) == ("passed", 0)
    assert len(calls(coding, "m")) == 1


def test_new_checks_of_every_kind_cost_no_rollout(coding, evaluate):
    coding.write("fixtures/a", "old")
    coding.write("fixtures/b", "old")
    work = steps(LOAD, use("bash", command="echo new > in/a; rm in/b; printf 'cp in/a made' > go.sh; chmod +x go.sh"))
    serve(coding, lambda call: rulings(True), work)
    files = {"in": "fixtures"}
    assert evaluate([{"command": "./go.sh"}], files=files) == ("passed", 1)
    right = [
        {"command": "./go.sh"},
        {"file_contains": "made", "text": "new"},
        {"command": "test ! -e in/b"},
        {"contains": "done"},
        {"tool_used": "bash"},
        {"judge": "It built."},
    ]
    assert evaluate(right, "--cache-evaluation", files=files) == ("passed", 0)
    assert evaluate(right, "--cache-evaluation", files=files) == ("passed", 0)
    assert len(calls(coding, "judge")) == 1
    assert evaluate([{"file_exists": "made"}], "--cache-evaluation", files=files) == ("failed", 0)
    assert evaluate(right, "--cache-evaluation", files=files, prompt="Build it again.") == ("passed", 1)


@pytest.mark.parametrize(
    ("command", "check", "rollouts"),
    [
        ("mkdir node_modules; touch node_modules/x a", {"command": "test -e node_modules/x"}, 1),
        ("mkdir node_modules; touch node_modules/x a", {"file_exists": "a"}, 0),
        ("mkdir empty", {"file_exists": "empty"}, 1),
        ("touch a; ln -s a link", {"file_exists": "link"}, 1),
        (f"truncate -s {MAX_KEPT_FILE_BYTES + 1} big", {"file_exists": "big"}, 1),
        ("echo API_KEY=$(echo abcdef)123456789 > a", {"file_contains": "a", "text": "abcdef123456789"}, 1),
    ],
)
def test_a_new_check_costs_a_rollout_where_it_needs_what_was_not_kept(coding, evaluate, command, check, rollouts):
    coding.api.handler = steps(use("bash", command=command))
    assert evaluate([{"contains": "done"}]) == ("passed", 1)
    assert evaluate([check], "--cache-evaluation") == ("passed", rollouts)


def test_a_rollout_that_is_void_is_never_taken_again(coding, evaluate):
    serve(coding, lambda call: rulings(True), steps(use("bash", command=f"cat {coding.root}/t.json")))
    assert evaluate([{"judge": "It built."}], "--cache-evaluation") == ("error", 1)
    serve(coding, lambda call: rulings(True))
    assert evaluate([{"judge": "It built."}], "--cache-evaluation") == ("passed", 1)


def test_a_rollout_is_kept_whole_and_without_secrets(coding, evaluate, monkeypatch):
    key = "dummy-0123456789abcdef"
    monkeypatch.setenv("ACME_API_KEY", key)
    coding.write("old.txt", "was")
    long = "word " * 1_000
    write = f"echo {key} ghp_{'a1' * 18} > in.txt; printf '\\0{key}' > blob; printf '\\0\\1' > plain.bin; echo {long}"
    coding.api.handler = steps(use("bash", command=write))
    assert evaluate([{"file_contains": "in.txt", "text": "ghp_"}], files={"in.txt": "old.txt"}) == ("passed", 1)
    (rollout,) = kept(coding.root)
    assert [(file.path, file.before, file.data) for file in rollout.files] == [
        ("blob", None, None),
        ("in.txt", b"was", b"[secret] [secret]\n"),
        ("plain.bin", None, b"\0\1"),
    ]
    assert long.strip() in rollout.transcript.tool_calls[0].result and rollout.seconds > 0
    stored = (coding.root / FOLDER / FILE).read_bytes()
    assert key.encode() not in stored and b"ghp_a1" not in stored


def test_the_oldest_rollouts_are_cleared_and_a_shared_file_stays(tmp_path, monkeypatch):
    shared = WorkFile("shared", "added", data=b"same")
    with closing(Store(tmp_path)) as store:
        files = [(shared, WorkFile("own", "added", data=os.urandom(100_000))) for _ in range(50)]
        names = [store.keep("slot", "owner", Rollout(Transcript(""), each)) for each in files]
        monkeypatch.setattr(storing, "MAX_STORE_BYTES", 4_000_000)
        store.clear_old()
        assert [store.rollout(name) is not None for name in names] == [False] * 20 + [True] * 30
        assert store.rollout(names[-1]).files == files[-1]
        monkeypatch.setattr(storing, "KEPT_SECONDS", 0)
        store.clear_old()
        assert store.in_slot("slot") == [] and (tmp_path / FOLDER / FILE).stat().st_size < 100_000


FILES = {
    "references/a.md": File("Rule A is long enough to be told from any other.\n"),
    "references/b.md": File("Rule B\n"),
    "scripts/go.sh": File("cat $(dirname $0)/../assets/used.txt > /dev/null\n"),
    "assets/used.txt": File("used\n"),
}


@pytest.mark.parametrize(
    ("work", "seen", "mended"),
    [
        ([], {"": "listed"}, ()),
        ([LOAD], {"": "load"}, ()),
        ([LOAD, use("read_file", path=f"{SKILL}/references/b.md")], {"": "load", "references/b.md": "read"}, ()),
        ([LOAD, use("bash", command=f"cat {SKILL}/ref*/a*")], {"": "load", "references/a.md": "read"}, ()),
        (
            [LOAD, use("bash", command=f"cd {SKILL} && sh scripts/go.sh")],
            {"": "load", "scripts/go.sh": "run", "assets/used.txt": "read"},
            (),
        ),
        ([use("write_file", path=f"{SKILL}/scripts/go.sh", content="true")], {"": "listed"}, ("scripts/go.sh",)),
    ],
)
def test_an_outcome_says_which_of_the_skills_files_the_agent_saw(coding, work, seen, mended):
    coding.api.handler = steps(*work)
    outcome = coding.harness().run(Snapshot(coding.skill_text(), FILES), coding.task({"contains": "done"}))
    assert (outcome.seen, outcome.mended, "Files:" in outcome.trace) == (seen, mended, False)


def test_a_model_without_tools_sees_the_linked_files_and_a_command_what_it_opens(coding):
    skill = Snapshot(coding.skill_text("See references/a.md."), FILES)
    task = coding.task({"contains": "done"})
    assert coding.harness(flavor="no_tool").run(skill, task).seen == {"": "prompt", "references/a.md": "prompt"}
    runtime = {"backend": "command", "config": {"command": ["sh", "-c", "cat $SUPERQODE_SKILL_FILE"]}}
    assert coding.harness(runtime=runtime).run(skill, task).seen == {"": "read"}
