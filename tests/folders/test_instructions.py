"""AGENTS.md and CLAUDE.md in the place of a skill."""

import json

import pytest

from tests.folders.conftest import RIGHT, WRONG

RUNTIMES = {
    "no tools": {"flavor": "no_tool"},
    "an agent": {"flavor": "coding"},
    "a command": {
        "runtime": {"backend": "command", "config": {"command": ["sh", "-c", 'cat "$SUPERQODE_SYSTEM_FILE"']}}
    },
}


@pytest.mark.parametrize(
    ("name", "runtime"), [("AGENTS.md", "no tools"), ("CLAUDE.md", "an agent"), ("AGENTS.md", "a command")]
)
def test_an_instruction_file_is_always_in_the_prompt_and_is_optimized_and_gated(project, name, runtime):
    live = project.root / name
    live.write_text(f"# Rules\n\n{WRONG}\n")
    (project.root / "harness").mkdir()
    spec = RUNTIMES[runtime] | {"context": {"instruction_files": [name]}}
    (project.root / f"harness/{live.stem}.yaml").write_text(json.dumps(spec))
    project.proposals = [{"op": "replace", "anchor": WRONG, "text": RIGHT, "reason": "It is DONE."}]
    project.api.handler = lambda call: project.answer(call) if call.model == "proposer" else call.system

    result = project.live("skills", "optimize", name, "--reflection-lm", "openai/proposer")
    assert result.json["advice"] == "adopt" and "frontmatter" not in result.stderr and "load" not in result.stderr
    assert all((WRONG in prompt) != (RIGHT in prompt) and "load_skill" not in prompt for prompt in project.prompts("m"))
    assert project.run("skills", "adopt", "latest", "--yes").code == 0 and RIGHT in live.read_text()

    project.commit()
    assert project.run("skills", "rollback", name, "--yes").code == 0
    assert project.live("skillopt", "check", "--baseline", "git:HEAD", "--candidate", name).code == 2


def test_an_export_keeps_it_an_instruction_file(project):
    (project.root / "AGENTS.md").write_text(WRONG)
    export = project.run("skillopt", "export", "AGENTS.md", "--tasks", "t.json", "--project", "out", "--json").json
    assert export["candidate_skill_path"].endswith("candidate/AGENTS.md")
    assert "--skill candidate/AGENTS.md" in export["commands"]["score"]


def test_a_pull_request_that_edits_it_is_gated(project):
    (project.root / "AGENTS.md").write_text(RIGHT)
    (project.root / "tasks").mkdir()
    project.tasks([{"prompt": "Note", "expect_contains": "DONE"}], "tasks/AGENTS.yml")
    project.commit()
    (project.root / "AGENTS.md").write_text(WRONG)
    result = project.run("skillopt", "check", "--baseline", "git:HEAD", "--changed", "--model", "openai/m", "--live")
    assert result.code == 2, result.stdout + result.stderr
