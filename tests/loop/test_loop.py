import json
import subprocess
import time

import pytest

from superqode_opt.extras.loop.steps import AGENT_SKILL
from tests.support.docs import run_page
from tests.support.fake_api import FakeApi
from tests.tui.driver import driving

RUN_IT = 'sh "$1"'
"""Each candidate is a script that prints its own score."""
BY_EXAMPLE = 'cut -d " " -f "$GEPA_EXAMPLE" "$1" | grep -v x'


class Loop:
    def __init__(self, cli, folder):
        self.cli, self.folder, self.state = cli, folder, folder / "run.json"

    def __call__(self, command, *args):
        return self.cli("loop", command, "--state", "run.json", *args, cwd=self.folder)

    def start(self, text, *args):
        (self.folder / "seed.sh").write_bytes(text.encode())
        assert self("init", "--seed", "seed.sh", "--objective", "more", *args).code == 0

    def add(self, text, *args):
        (self.folder / "next.sh").write_bytes(text.encode())
        return self("mutate", "--candidate", "next.sh", *args)

    def play(self, seed, *texts, evaluator=RUN_IT, flags=()):
        self.start(seed, *flags)
        assert self("eval", "--evaluator", evaluator).code == 0
        for text in texts:
            assert self.add(text).code == 0
            assert self("eval", "--evaluator", evaluator).code == 0
        return self.status()

    def status(self, *args):
        return self("status", "--json", *args).json


@pytest.fixture
def loop(cli, tmp_path):
    return Loop(cli, tmp_path)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_loop_of_the_skill_runs(tmp_path):
    (tmp_path / "prompt.txt").write_text("Be clear.\n")
    (tmp_path / "score.sh").write_text('#!/bin/sh\nwc -l < "$GEPA_CANDIDATE_FILE"')
    (tmp_path / "score.sh").chmod(0o755)
    edit = {"--output next.txt": "--output next.txt; echo Be brief. >> next.txt"}
    run_page(AGENT_SKILL, tmp_path, section="The loop", replace=edit)
    assert (tmp_path / "best.txt").read_text() == "Be clear.\nBe brief.\n"


def test_export_keeps_every_byte(loop):
    text = "\ufeff a\r\n\x1b[0m" + "é" * 500_000 + "\r\n\n"
    loop.play("small", text, evaluator='wc -c < "$1"')
    assert loop("export", "--output", "out/best.txt").code == 0
    assert (loop.folder / "out/best.txt").read_bytes() == text.encode()
    assert loop.cli("loop", "export", "--state", loop.state, "--json").json["text"] == text
    assert "\x1b" not in loop("traces").stdout


@pytest.mark.parametrize("broken", ["echo oops >&2; exit 1", "sleep 60", "", "echo NaN", "yes | head -c 100000000"])
def test_a_broken_run_is_kept_and_loses_to_a_negative_score(loop, broken):
    loop.play("echo -5")
    loop.add(broken)
    result = loop("eval", "--evaluator", RUN_IT, "--timeout", 0.3 if "sleep" in broken else 60)
    assert result.code == 0 and "Candidate 1 (from 0): error" in result.stdout and "The evaluator" in result.stdout
    status = loop.status()
    assert (status["best_id"], status["best_score"], status["pareto_frontier"]) == (0, -5, [0])
    assert [(row["score"], row["errors"]) for row in status["candidates"]] == [(-5, 0), (0, 1)]
    assert loop.state.stat().st_size < 30_000


def test_a_seed_that_fails_is_announced_and_can_be_scored_again(loop):
    loop.start("exit 1")
    assert "FAILED ON THE SEED" in loop("eval", "--evaluator", RUN_IT).stderr
    assert loop.status()["best_id"] is None and loop("export").code == 1
    assert loop("eval", "--evaluator", "echo 2", "--candidate-id", 0, "--json").json["score"] == 2
    assert loop.status()["warnings"] == []
    loop.add("echo 3")
    assert "different evaluator" in loop("eval", "--evaluator", RUN_IT).stderr


@pytest.mark.parametrize(
    ("scores", "flags", "rules"),
    [
        ([1, 2, 1.5, 2], (), []),
        ([1, 2, 1.5, 2, 0], (), ["plateau"]),
        ([1, 0, 0, 0, 2], (), []),
        ([0.5, 0.505, 0.4, 0.508], (), ["small_gains"]),
        ([0.5, 0.505, 0.4, 0.508], ("--min-gain", 0.001), []),
        ([0.56, 0.57, 0.571, 0.572], (), []),
        ([-9, -3], ("--target", -3), ["target"]),
        (["oops"], ("--target", -3), []),
        (["oops", "oops", "oops", -1], (), []),
        ([1, 2], ("--max-iterations", 2), []),
        ([1, 2, 3], ("--max-iterations", 2), ["max_iterations"]),
    ],
)
def test_advice_to_stop(loop, scores, flags, rules):
    status = loop.play(*(f"echo {score} # {index}" for index, score in enumerate(scores)), flags=flags)
    assert [reason["rule"] for reason in status["stop_reasons"]] == rules
    assert status["should_stop"] == bool(rules) == ("Stop:" in loop("status").stdout)


def test_a_rule_given_to_status_outranks_the_stored_one(loop):
    assert not loop.play("echo 1", flags=("--target", 5))["should_stop"]
    assert loop.status("--target", 1)["should_stop"]


def test_the_frontier_keeps_each_task_s_leader_and_shares_turns(loop):
    (loop.folder / "data.json").write_text("[1, 2, 3]")
    status = loop.play("1 1 1", "5 5 -1", "0 0 4", evaluator=BY_EXAMPLE, flags=("--dataset", "data.json"))
    assert status["best_by_task"] == {"example-1": [1], "example-2": [1], "example-3": [2]}
    assert (status["best_id"], status["best_score"], status["next_parent"]) == (1, 3, 1)
    for dominated in ("5 4 -1", "5 5 x"):
        loop.add(dominated, "--parent", 1)
        loop("eval", "--evaluator", BY_EXAMPLE, "--max-workers", 3)
    status = loop.status()
    assert (status["best_id"], status["pareto_frontier"], status["next_parent"]) == (1, [1, 2], 2)
    assert loop.add("9 9 9", "--json").json == {"id": 5, "parent": 2}
    (newest,) = loop("traces", "--last", 1, "--json").json["candidates"]
    assert [(trace["example"], trace["error"]) for trace in newest["traces"]] == [("1", 0), ("2", 0), ("3", 1)]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("init", "--seed", "seed.sh", "--objective", "x"), "already exists"),
        (("init", "--seed", "run.json", "--objective", "x", "--force"), "one of the inputs"),
        (("mutate", "--candidate", "seed.sh"), "same as candidate 0"),
        (("mutate", "--candidate", "gone"), "cannot be read"),
        (("mutate", "--candidate", "run.json", "--parent", 7), "no candidate 7"),
        (("eval", "--evaluator", "echo 1"), "Every candidate has been evaluated"),
        (("eval", "--evaluator", "./gone.sh", "--candidate-id", 0), "no program"),
        (("export", "--output", "seed.sh"), "seed's own file"),
        (("export", "--output", "run.json", "--force"), "is the state file"),
        (("status", "--target", "nan"), "finite"),
    ],
)
def test_a_mistake_changes_nothing(loop, args, said):
    loop.play("echo 1", "echo 2")
    before = loop.state.read_bytes()
    result = loop(*args)
    assert result.code == 1 and said in result.stderr
    assert loop.state.read_bytes() == before and (loop.folder / "seed.sh").read_text() == "echo 1"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda state: json.dumps(state)[:50], "names a state file"),
        (lambda state: json.dumps(state | {"schema_version": 2}), "Upgrade"),
        (lambda state: json.dumps(state | {"candidates": state["candidates"][:1]}), "damaged"),
    ],
)
def test_a_damaged_state_is_named(loop, damage, said):
    assert "loop init" in loop("status").stderr
    loop.play("echo 1", "echo 2")
    loop.state.write_text(damage(json.loads(loop.state.read_text())))
    result = loop("status")
    assert result.code == 1 and said in result.stderr


def test_a_file_too_large_for_a_state_is_not_read(loop):
    with loop.state.open("wb") as file:
        file.truncate(600_000_000)
    assert "is over 500 MB" in loop("status").stderr


@pytest.mark.parametrize(("name", "sandboxed"), [("loop.json", False), ("a [b]/my loop*.json", False), ("a/s", True)])
def test_git_ignores_the_state_and_it_holds_no_key(cli, tmp_path, name, sandboxed):
    def git(*words):
        return subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    def step(*words):
        result = cli("loop", *words, "--state", name, cwd=tmp_path, env={"OPENAI_API_KEY": key})
        assert result.code == 0, result.stderr

    key = "sk-planted-0123456789abcdefghij"
    git("init", "-q", "--template=")
    if sandboxed:  # No rule can be written under `.git`.
        (tmp_path / ".git/info").write_text("")
    (tmp_path / "seed.txt").write_text("a")
    step("init", "--seed", "seed.txt", "--objective", "more")
    rules = {file: file.read_bytes() for file in (*tmp_path.glob(".git/info/*"), *tmp_path.glob("a/.gitignore"))}
    step("eval", "--evaluator", 'echo "refused $OPENAI_API_KEY"; echo 1')
    git("add", "-A")
    assert git("ls-files").split() == ["a/.gitignore"] * sandboxed + ["seed.txt"]
    assert rules and all(file.read_bytes() == before for file, before in rules.items())
    assert "refused" in (tmp_path / name).read_text() and key not in (tmp_path / name).read_text()


def test_commands_run_while_an_evaluator_does_and_lose_nothing(loop, spawn):
    def start(*args):
        return spawn("loop", *args, "--state", "run.json", cwd=loop.folder)

    loop.start("touch started; until [ -e go ]; do sleep 0.05; done; echo 9")
    slow = start("eval", "--evaluator", RUN_IT)
    wait_for(loop.folder / "started")
    assert "Another `loop eval`" in loop("eval", "--evaluator", RUN_IT).stderr
    for score in "123":
        (loop.folder / score).write_text(f"echo {score}")
    assert [process.wait(60) for process in [start("mutate", "--candidate", score) for score in "123"]] == [0] * 3
    assert [process.wait(60) for process in [start("eval", "--evaluator", RUN_IT) for _ in "123"]] == [0] * 3
    (loop.folder / "go").touch()
    assert slow.wait(60) == 0
    assert sorted(row["score"] for row in loop.status()["candidates"]) == [1, 2, 3, 9]


def test_a_killed_eval_leaves_its_candidate_pending(loop, spawn):
    loop.start("touch started; sleep 60")
    process = spawn("loop", "eval", "--state", "run.json", "--evaluator", RUN_IT, cwd=loop.folder, env={"TMPDIR": "."})
    wait_for(loop.folder / "started")
    process.kill()
    process.wait()
    assert loop("eval", "--evaluator", "echo 4", "--json").json["status"]["best_score"] == 4


@pytest.mark.parametrize(("change", "again"), [("nothing", "3"), ("script", "123"), ("flag", "123"), ("loop", "123")])
def test_a_killed_eval_does_not_pay_for_its_finished_examples_twice(loop, spawn, change, again):
    (loop.folder / "data.json").write_text("[1, 2, 3]")
    script, calls = loop.folder / "score.sh", loop.folder / "calls"
    script.write_text(
        'printf "$GEPA_EXAMPLE" >> calls\n'
        'if [ "$GEPA_EXAMPLE" = 3 ] && [ ! -e started ]; then touch started; sleep 60; fi\n'
        'echo "$GEPA_EXAMPLE"\n'
    )
    loop.start("seed", "--dataset", "data.json")
    evaluator = ("--evaluator", "sh score.sh")
    process = spawn("loop", "eval", "--state", "run.json", *evaluator, cwd=loop.folder, env={"TMPDIR": "."})
    wait_for(loop.folder / "started")
    process.kill()
    process.wait()
    calls.unlink()
    if change == "script":
        script.write_text(script.read_text() + "# mended\n")
    if change == "loop":
        loop.start("seed", "--dataset", "data.json", "--force")

    result = loop("eval", *evaluator, "--json", *["--candidate-id", "0"] * (change == "flag"))
    assert (result.json["status"]["best_score"], calls.read_text()) == (2, again)
    assert ("had scored 2 examples" in result.stderr) == (change == "nothing")
    assert not list(loop.folder.glob(".run.json.locks/*.jsonl"))


def test_installing_the_skill_overwrites_nothing_unasked(cli, tmp_path):
    installed = tmp_path / ".agents/skills/superqode-opt/SKILL.md"
    assert [cli("loop", "install-skill", cwd=tmp_path).code for _ in range(2)] == [0, 0]
    installed.write_text("mine")
    assert cli("loop", "install-skill", cwd=tmp_path).code == 1 and installed.read_text() == "mine"
    assert cli("loop", "install-skill", "--force", cwd=tmp_path).code == 0
    assert installed.read_bytes() == AGENT_SKILL.read_bytes()


def test_the_staged_workflow_of_the_skill_runs(tmp_path):
    skill = "---\nname: brief\ndescription: Replies.\n---\nBe clear.\n"
    (tmp_path / "SKILL.md").write_text(skill)
    (tmp_path / "candidate.md").write_text(skill + "Be brief.\n")
    (tmp_path / "tasks.yaml").write_text("- {prompt: hello, expect_contains: brief}")
    with FakeApi(lambda call: call.system) as api:
        policy = {"primary": "openai-compatible/any", "config": {"base_url": api.url}}
        (tmp_path / "harness.yaml").write_text(json.dumps({"model_policy": policy}))
        assert "Advice: adopt" in run_page(AGENT_SKILL, tmp_path, section="The staged workflow").stdout
    assert (tmp_path / "SKILL.md").read_text() == skill


async def test_the_loop_runs_as_colon_commands(loop):
    loop.start("echo 41")
    async with driving(loop.folder) as tui:
        await tui.enter(f"loop eval --state run.json --evaluator '{RUN_IT}'")
        await tui.until(lambda: "Candidate 0 (the seed): 41" in tui.output)
    assert loop.status()["best_score"] == 41
