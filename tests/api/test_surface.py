"""What is public, and that it keeps in step with the command line."""

import inspect
import runpy
import subprocess
import sys
from dataclasses import fields
from typing import get_args, get_type_hints

import click
import pytest

import superqode_opt
from superqode_opt import plugins
from superqode_opt.cli.command import root
from superqode_opt.jobs.options import CheckOptions, EvalOptions, OptimizeSkillOptions
from tests.support.docs import ROOT

OF_THE_TERMINAL = {"as_json", "yes", "files", "changed"}


def keywords_of(function):
    hints = get_type_hints(function)
    (flags,) = get_args(hints["flags"])
    named = set(inspect.signature(function).parameters) - {"flags"}
    keywords = {name: hints[name] for name in named} | get_type_hints(flags)
    assert ("live" in keywords) == bool(keywords.pop("on_progress", None))
    return keywords


@pytest.mark.parametrize(
    ("function", "command", "options"),
    [
        ("evaluate", "harness eval", EvalOptions),
        ("optimize_skill", "skills optimize", OptimizeSkillOptions),
        ("check", "skillopt check", CheckOptions),
        ("triggers", "skills triggers", None),
        ("shrink_skill", "skills shrink", None),
        ("coverage", "skills coverage", None),
        ("import_tasks", "tasks import", None),
        ("adopt", "skills adopt", None),
        ("revise", "skills revise", None),
        ("rollback", "skills rollback", None),
    ],
)
def test_keywords_flags_and_option_fields_are_the_same(function, command, options):
    keywords = keywords_of(getattr(superqode_opt, function))
    group, name = command.split()
    flags = {flag.name: flag for flag in root.commands[group].commands[name].params if flag.name not in OF_THE_TERMINAL}
    assert set(keywords) == set(flags), "Run `make docs`."
    if options:
        internal = {"capped_later", "regrade", "replay", "revision"}
        assert {field.name for field in fields(options)} - internal - OF_THE_TERMINAL == set(flags) - internal
    for name, flag in flags.items():
        kinds = get_args(keywords[name]) or (keywords[name],)
        assert (bool in kinds) == getattr(flag, "is_flag", False), name
        if isinstance(flag, click.Option):
            assert f"--{name.replace('_', '-')}" in flag.opts


def test_the_generated_keywords_are_current():
    script = runpy.run_path(ROOT / "scripts/api_keywords.py")
    assert script["MODULE"].read_text(encoding="utf-8") == script["render"](), "Run `make docs`."


def test_the_api_needs_no_command_line():
    code = "import sys; from superqode_opt import evaluate; print({'click', 'superqode_opt.cli'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("module", [superqode_opt, plugins])
def test_each_public_name_exists_and_is_documented(module):
    page = (ROOT / "docs/python.md").read_text()
    for name in module.__all__:
        assert getattr(module, name).__name__ == name
        assert f"`{name}" in page
    assert not hasattr(module, "from_keywords")


def test_importing_the_package_imports_none_of_its_modules():
    code = "import sys, superqode_opt; print([name for name in sys.modules if name.startswith('superqode_opt.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.integration  # It takes mypy too long for the default suite.
def test_mypy_knows_the_keywords_and_the_results(tmp_path):
    right = [
        "from pathlib import Path",
        "from superqode_opt import adopt, evaluate, optimize_skill",
        "adopt(optimize_skill('a', tasks=Path('t'), live=True), edits=[1]).path.read_text()",
        "evaluate(spec=['a', Path('b')], variant='c').variants[0].score + optimize_skill('a').most_rollouts",
    ]
    wrong = ["evaluate(max_worker=2)", "evaluate(split='some')", "optimize_skill('a').verdict"]
    wrong += ["from superqode_opt import evalute"]
    (tmp_path / "user.py").write_text("\n".join(right + wrong))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"]
    said = subprocess.run([*command, f"--cache-dir={tmp_path}/cache"], cwd=ROOT, capture_output=True, text=True).stdout
    assert {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line} == {5, 6, 7, 8}, said
