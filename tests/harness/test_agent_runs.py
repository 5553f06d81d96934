"""Whole commands on the debugging example, against a mock whose work depends on the skill."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.fake_api import FakeApi
from tests.support.tool_model import results, use

REPOSITORY = Path(__file__).parents[2]
FIXES = json.loads(Path(__file__).with_name("debug_fixes.json").read_text())
RULE = "Make the function do all that its docstring says."


def model(call):
    if "tools" not in call.body:
        has_evidence = "AssertionError" in call.prompt and "load_skill" in call.prompt
        return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "Tests fail."}] * has_evidence})
    match results(call):
        case []:
            return use("load_skill", name="debug")
        case [_]:
            return use("list_files")
        case [skill, file] if RULE in skill or file == "chunks.py":
            return use("edit_file", path=file, old=FIXES[file][0], new=FIXES[file][1])
    return "Fixed."


@pytest.mark.parametrize("flags", [["--sandbox", "none"], pytest.param([], marks=pytest.mark.integration)])
def test_the_example_skill_is_improved_through_the_built_in_agent(cli, tmp_path, flags):
    shutil.copytree(REPOSITORY / ".superqode/skills/debug", tmp_path / ".superqode/skills/debug")
    inputs = ["--harness", REPOSITORY / "harness/debug.yaml", "--tasks", REPOSITORY / "tasks/debug.yaml"]
    with FakeApi(model) as api:
        command = ["skills", "optimize", "debug", *inputs, *flags, "--live", "--json"]
        report = cli(*command, cwd=tmp_path, env={"OPENAI_BASE_URL": api.url}).json
    # Each bug that is left alone fails its tests, and each fix passes them.
    assert (report["verdict"], report["baseline_score"], report["best_score"]) == ("improved", 0.1, 1.0)
    assert RULE in (tmp_path / report["staged_skill_path"]).read_text()
    assert RULE not in (tmp_path / ".superqode/skills/debug/SKILL.md").read_text()
