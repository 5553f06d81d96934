"""The public functions, on the referee's simulated model."""

import asyncio
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from superqode_opt import (
    InputError,
    Plan,
    adopt,
    check,
    evaluate,
    load_run,
    optimize_skill,
    rollback,
)
from tests.support.docs import ROOT


@pytest.fixture
def world(referee):
    return referee(seed=2, held_in=30, held_out=30)


def inputs(world):
    return {
        "harness": world.harness_path,
        "tasks": str(world.tasks_path),
        "root": world.root,
        "reflection_lm": "reflector",
    }


def test_a_run_is_optimized_loaded_adopted_and_rolled_back_in_silence(world, capfd):
    before, seen = world.skill_path.read_bytes(), []
    assert isinstance(optimize_skill("house-style", **inputs(world)), Plan)
    assert world.stats()["rollouts"] == 0

    def note(progress):
        seen.append((progress.phase, threading.current_thread()))

    run = optimize_skill(world.skill_path, **inputs(world), max_cost=None, live=True, on_progress=note)
    assert {"measure", "search", "prove"} <= {phase for phase, _ in seen}
    assert {thread for _, thread in seen} == {threading.current_thread()}
    assert load_run("latest", root=str(world.root)) == load_run(Path(run.output_dir)) == run

    assert adopt(run).path.read_text() == run.candidate.text != before.decode()
    assert rollback("house-style", root=world.root).rolled_back
    assert world.skill_path.read_bytes() == before
    for edits in (1, [1]):
        assert adopt(run.name, edits=edits, force=True, root=world.root).edits == (1,)
        rollback(world.skill_path, root=world.root)
    assert capfd.readouterr() == ("", "")


async def test_inside_a_running_event_loop(world):
    assert asyncio.get_running_loop().is_running()
    run = optimize_skill("house-style", **inputs(world), max_metric_calls=30, live=True)
    assert run.total_rollouts == world.stats()["rollouts"] > 0


def test_a_repeatable_flag_takes_one_value_or_several(world):
    def harnesses(**flags):
        return len(evaluate(tasks=world.tasks_path, root=world.root, **flags).variants)

    spec = world.harness_path
    assert harnesses(spec=spec) == harnesses(spec=str(spec)) == harnesses(spec=[spec]) == 1
    assert harnesses(spec=(spec, str(spec)), variant=spec, split="HELD-IN") == 3


def test_a_failed_check_is_a_result(world, tmp_path):
    candidate = tmp_path / "SKILL.md"
    candidate.write_text(world.skill_path.read_text() + "More.\n")
    assert check(baseline=world.skill_path, candidate=candidate).ok
    report = check(baseline=world.skill_path, candidate=candidate, max_edits=0)
    assert (report.ok, report.exit_code) == (False, 1)


def test_a_cap_that_is_too_small_spends_nothing(world):
    with pytest.raises(InputError, match="--max-rollouts"):
        optimize_skill("house-style", **inputs(world), max_rollouts=1, live=True)
    assert world.stats()["rollouts"] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"max_worker": 2}, 'There is no keyword max_worker. Did you mean "max_workers"?'),
        ({"as_json": True}, "There is no keyword as_json."),
        ({"max_workers": 0}, "max_workers: 0 is not in the range x>=1"),
        ({"repeats": 2.5}, "repeats: '2.5' is not a valid integer"),
        ({"repeats": True}, "repeats: True is not one"),
        ({"max_cost": float("nan")}, "max_cost: nan is not a finite number"),
        ({"max_removed_share": 2}, "max_removed_share: 2.0 is not in the range"),
        ({"acceptance": "always"}, "acceptance: 'always' is not one of"),
        ({"live": "no"}, "live: 'no' is not True or False"),
        ({"tasks": ["a.yaml", "b.yaml"]}, "tasks: ['a.yaml', 'b.yaml'] is not one"),
        ({"root": "no/such/folder"}, "root: Directory 'no/such/folder' does not exist"),
    ],
)
def test_a_bad_keyword_is_named(flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        optimize_skill("house-style", **flags)


@pytest.mark.parametrize("call", [lambda: load_run(None), lambda: check(baseline="a", candidate=None)])
def test_none_is_refused_where_there_is_no_default(call):
    with pytest.raises(InputError, match="None is not"):
        call()


def python(code, cwd):
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_a_warning_is_logged_and_not_printed(tmp_path):
    (tmp_path / "tasks.yaml").write_text("- prompt: Has no check.\n")
    code = "from superqode_opt import evaluate; evaluate(tasks='tasks.yaml', model='openai/m')"
    assert python(code, tmp_path).stderr == ""
    assert "WARNING:superqode_opt:" in python(f"import logging; logging.basicConfig(); {code}", tmp_path).stderr


def test_the_documented_examples_run(world):
    world.tasks_path.rename(world.root / "tasks.yaml")
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    lines = python("\n".join(blocks).replace("gpt-5-mini", "reflector"), world.root).stdout.splitlines()
    assert {"improved", "resumed: improved", "failed"} <= set(lines)
