import json
import re

import jsonschema
import pytest
import yaml

from superqode_opt.harness.spec.schema import load_spec

HARNESS, TASKS = "harness/commit-subject.yaml", "tasks/commit-subject.yaml"


def files(project):
    return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


def test_the_starter_is_valid_but_passes_for_no_real_task(cli, project, api):
    assert cli("init", "commit-subject", "--model", "openai/small", cwd=project).code == 0
    assert not api.calls

    text = (project / TASKS).read_text()
    schema = json.loads((project / "tasks" / text.splitlines()[0].partition("$schema=")[2]).read_text())
    assert schema == cli("tasks", "schema").json
    jsonschema.validate(yaml.safe_load(text), schema)
    example = "\n".join(line[1:] for line in text.splitlines() if line.startswith("#   "))
    jsonschema.validate({"tasks": yaml.safe_load(example)}, schema)
    scored = cli("harness", "eval", "--spec", HARNESS, "--tasks", TASKS, "--live", "--json", cwd=project)
    assert scored.json["variants"][0]["passed"] == 0
    audit = cli("tasks", "audit", "--skill", "commit-subject", "--json", cwd=project).json
    assert not audit["ok"]
    assert audit["findings"][0]["kind"] == "placeholder"


@pytest.mark.parametrize(
    ("flags", "runtime", "model"),
    [
        (["--runtime", "Claude"], "claude", None),
        (["--model", "codex"], "codex", None),
        (["--runtime", "claude", "--model", "sonnet"], "claude", "sonnet"),
        (["--provider", "ollama", "--model", "qwen3.5:9b"], "builtin", "ollama/qwen3.5:9b"),
    ],
)
def test_the_harness_names_what_was_asked_for(cli, project, flags, runtime, model):
    result = cli("init", "commit-subject", *flags, cwd=project)

    spec = load_spec(project / HARNESS)
    assert (spec.runtime.backend, spec.model_policy.primary, spec.warnings) == (runtime, model, ())
    assert ("Warning" in result.stderr) == (runtime != "builtin"), "no agent is installed here"


def test_a_server_of_ones_own_is_used(cli, project, api):
    cli("init", "commit-subject", "--model", "openai-compatible/mine", "--base-url", api.url, cwd=project)

    assert cli("tasks", "draft", "commit-subject", "--count", 1, "--live", cwd=project).code == 0
    assert api.calls[0].model == "mine"


def test_nothing_is_overwritten(cli, project):
    cli("init", "commit-subject", "--model", "openai/one", cwd=project)
    (project / TASKS).write_text("mine")
    before = files(project)

    result = cli("init", "commit-subject", "--model", "openai/two", "--json", cwd=project)

    assert files(project) == before
    assert result.json["written"] == []
    assert "keeps the model" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--runtime"),
        (["--model", "gpt"], "provider/model"),
        (["--model", "openai/x", "--base-url", "localhost:1"], "http://"),
        (["--model", "openai/x", "--base-url", "http://me:secret@127.0.0.1/v1"], "no login"),
        (["--runtime", "pi", "--base-url", "http://127.0.0.1/v1"], "does not use"),
    ],
)
def test_bad_flags_write_nothing(cli, project, flags, message):
    before = files(project)

    result = cli("init", "commit-subject", *flags, cwd=project)

    assert (result.code, files(project)) == (1, before)
    assert message in result.stderr


def test_a_name_stays_text(cli, tmp_path):
    name = "../a: {{ b }} #'\""
    (tmp_path / "SKILL.md").write_text(f"---\nname: {json.dumps(name)}\n---\nHello.\n")

    made = cli("init", ".", "--model", "openai/x", "--json", cwd=tmp_path).json

    assert made["harness"] == "harness/a-b.yaml"
    assert load_spec(tmp_path / made["harness"]).name == name


def test_the_skills_own_evals_are_pointed_out_and_drafted_around(cli, project, api):
    evals = project / ".agents/skills/commit-subject/evals/evals.json"
    evals.parent.mkdir()
    evals.write_text(json.dumps({"evals": [{"id": 1, "prompt": "An old case", "expectations": ["It is short."]}]}))

    made = cli("init", "commit-subject", "--model", "openai/small", "--json", cwd=project).json

    assert cli(*made["evals_command"].split()[1:], "--json", cwd=project).json["split_counts"]["all"] == 1
    assert cli(*made["next_command"].split()[1:], cwd=project).code == 0
    assert "An old case" in api.calls[0].prompt


@pytest.mark.parametrize(
    ("head", "body", "shell"),
    [
        ("", "Run:\n```Bash\nmake\n```", True),
        ("allowed-tools: Read, Bash(git:*)\n", "Go.", True),
        ("allowed-tools:\n  - Read\n", "Go.", False),
        ("", "Write the notes to `docs/NOTES.md`.", False),
    ],
)
def test_a_skill_that_needs_tools_gets_them(cli, tmp_path, head, body, shell):
    (tmp_path / "SKILL.md").write_text(f"---\nname: s\ndescription: d\n{head}---\n{body}\n")
    assert cli("init", "s", "--model", "openai/m", cwd=tmp_path).code == 0
    spec = load_spec(tmp_path / "harness/s.yaml")
    assert (spec.flavor, spec.execution_policy.allow_shell) == ("coding", shell)


@pytest.mark.parametrize("flags", [("--model", "openai/m"), ("--runtime", "claude")])
def test_a_plugins_server_is_offered_but_not_started_and_its_secrets_stay(cli, tmp_path, flags):
    (tmp_path / "p/skills/db").mkdir(parents=True)
    (tmp_path / "p/skills/db/SKILL.md").write_text("---\nname: db\nallowed-tools: mcp__db__*\n---\nAsk.\n")
    server = {"command": "serve", "args": ["postgres://me:hunter2pass@h/d"], "env": {"DB_TOKEN": "hunter3"}}
    (tmp_path / "p/.mcp.json").write_text(json.dumps({"mcpServers": {"db": server}}))
    assert "uses MCP tools" in cli("init", "db", *flags, cwd=tmp_path).stderr
    harness = tmp_path / "harness/db.yaml"
    assert not load_spec(harness).runtime.config.stdio_servers and "hunter" not in harness.read_text()

    harness.write_text(
        re.sub(
            r'(?m)# (?=runtime:|  config:\n#     mcp|config:\n  #   mcp| *mcp_servers| *"db")', "", harness.read_text()
        )
    )
    assert load_spec(harness).runtime.config.stdio_servers["db"].env == {"DB_TOKEN": "${DB_TOKEN}"}


def test_a_new_skill_goes_where_the_others_are_and_overwrites_nothing(cli, tmp_path):
    new = ("--new", "--model", "openai/m")
    assert cli("init", "first", "--new", "--runtime", "claude", cwd=tmp_path).code == 0
    result = cli("init", "release-notes", *new, "--description", "Notes: for a #release", cwd=tmp_path)
    assert "tasks import release-notes" in result.stdout and not result.stderr
    listed = cli("skills", "list", "--json", cwd=tmp_path).json["skills"][1]
    assert (listed["path"], listed["description"]) == (".claude/skills/release-notes/SKILL.md", "Notes: for a #release")
    before = files(tmp_path)
    for name, problem in (("first", "already"), ("../up", "no name"), ("My Skill", "no name")):
        assert problem in cli("init", name, *new, cwd=tmp_path).stderr
    assert cli("init", "third", "--new", cwd=tmp_path).code == 1 and files(tmp_path) == before


def test_a_task_file_that_is_filled_leads_on_to_the_search(cli, project):
    init = ("init", "commit-subject", "--model", "openai/small")
    cli(*init, cwd=project)
    assert "write tasks" in cli(*init, cwd=project).stdout
    (project / TASKS).write_text("- {prompt: Name it, expect_contains: VT}\n")
    shown = cli(*init, cwd=project).stdout
    assert "skills optimize commit-subject" in shown and "write tasks" not in shown
