"""What the command line makes of the settings."""

import inspect
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from superqode_opt import evaluate
from superqode_opt.cli.command import root
from superqode_opt.core.settings import from_keywords, setting, settings_of
from superqode_opt.jobs.table import JOBS, load


@pytest.fixture
def project(tmp_path):
    (tmp_path / "tasks.yaml").write_text(
        "- {prompt: a, expect_contains: a, split: train}\n"
        "- {prompt: b, expect_contains: b, split: test}\n"
        "- {prompt: c, expect_contains: c, split: test}\n"
    )
    return tmp_path


def test_a_class_offers_its_own_settings_and_those_that_it_takes():
    @dataclass(frozen=True, kw_only=True)
    class Water:
        cups: int = setting(1, "How many.", least=1)

    @dataclass(frozen=True, kw_only=True)
    class Kitchen(Water):
        recipe: tuple[Path, ...] = setting((), "A recipe.")
        oven: bool = setting(False, "Bake.")
        derived: str = "no flag"

    @dataclass(frozen=True, kw_only=True)
    class Tea(Kitchen):
        TAKES = (Water, "recipe")
        milk: bool = setting(False, "With milk.")

    assert list(settings_of(Kitchen)) == ["recipe", "oven", "cups"]
    assert list(settings_of(Tea)) == ["milk", "cups", "recipe"]
    assert from_keywords(Tea, {"cups": 2, "recipe": ["a", "b"]}) == Tea(cups=2, recipe=(Path("a"), Path("b")))


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_parts_of_a_job_exist_and_fit_together(job):
    first = next(iter(inspect.signature(load(job.work)).parameters.values()))
    assert first.annotation is load(job.options)
    assert job.view is None or callable(load(job.view))


@pytest.mark.parametrize(("split", "count"), [("all", 3), (" ALL", 3), ("Train", 1), ("held_out", 2)])
def test_a_split_is_named_as_in_a_task_file_but_all_means_all(cli, project, split, count):
    typed = cli("harness", "eval", "--tasks=tasks.yaml", "--model=openai/m", "--split", split, "--json", cwd=project)
    called = evaluate(tasks=project / "tasks.yaml", model="openai/m", split=split, root=project)
    assert typed.json["task_count"] == called.task_count == count


def test_a_repeated_model_is_the_last_and_warns(cli, project):
    command = ["harness", "eval", "--tasks", "tasks.yaml", "--model", "openai/first"]
    assert "more than once" not in cli(*command, cwd=project).stderr
    twice = cli(*command, "--model=openai/second", cwd=project)
    assert twice.code == 0 and "openai/second" in twice.stdout and "openai/first" not in twice.stdout
    assert "Warning: --model was given more than once. Only the last, openai/second, is used." in twice.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("harness eval --max-cost 0", "'--max-cost': 0.0 is not in the range x>0."),
        ("harness eval --spec .", "'--spec': File '.' is a directory."),
        ("harness eval --root tasks.yaml", "'--root': Directory 'tasks.yaml' is a file."),
        ("skills adopt latest --edits 1,x", '"1,x" is not a list of edit numbers, such as 1,3.'),
        ("loop status", "Missing option '--state'."),
        ("skillopt check --baseline a", "Or give --changed.\nSee `superqode-opt skillopt check --help`."),
        ("skillopt stage --seed 1", "No such option"),
        ("tasks draft a --repeats 2", "No such option"),
    ],
)
def test_a_bad_flag_is_named(cli, project, words, message):
    result = cli(*words.split(), cwd=project)
    assert result.code == 1 and message in result.stderr


def test_the_overview_leads_to_every_command(cli):
    listed = [line.split()[0] for line in cli("--help").stdout.splitlines() if line.startswith("  ")]
    assert set(root.commands) <= set(listed)


def test_every_command_has_help(cli):
    for name, job in JOBS.items():
        result = cli(*name.split(), "--help")
        assert result.code == 0 and job.summary in " ".join(result.stdout.split())


def test_the_everyday_flags_come_first(cli):
    text = cli("skills", "optimize", "--help").stdout
    marks = ["--live", "Caps:", "--max-cost", "Bounds:", "--max-edits", "gepa:", "--use-merge", "Cluster:"]
    assert sorted(marks, key=text.index) == marks


@pytest.mark.parametrize(("words", "unwanted"), [("", "superqode_opt.jobs.options"), ("harness optimize", "pydantic")])
def test_help_imports_only_what_it_shows(words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "superqode_opt", *words.split(), "--help"]
    assert unwanted not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
