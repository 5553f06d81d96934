"""What a spec with few keys, or with a slip in it, does and says."""

from pathlib import Path

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.spec.schema import parse_spec
from superqode_opt.harness.spec.surfaces import differences
from superqode_opt.models.base import Model
from superqode_opt.skill.snapshot import Snapshot
from tests.support.tool_model import steps, use


def spec_of(text):
    return parse_spec(text, Path("h.yaml"))


def built(coding, text, *tasks, **flags):
    coding.built.append(build_harness(spec_of(text), HarnessOptions(root=coding.root, **flags), tasks=tasks))
    return coding.built[-1]


def test_with_no_policy_the_agent_writes_and_has_no_shell(coding):
    task = coding.task({"file_exists": "a.txt"})
    text = f"flavor: coding\nmodel_policy: {{primary: openai/m, config: {{base_url: '{coding.api.url}'}}}}"
    harness = built(coding, text, task)
    coding.api.handler = steps(use("write_file", path="a.txt", content="hi"))
    assert harness.run(Snapshot(), task).passed and not harness.policy.allow_shell and not harness.warnings


@pytest.mark.parametrize(
    ("old", "new", "widens"),
    [
        ("flavor: coding\nexecution_policy: {allow_read: true}", "flavor: coding", True),
        ("flavor: no_tool", "agents: [{tools: [write]}]", True),
        ("flavor: no_tool", "agents: [{tools: [read]}]", False),
        ("flavor: coding", "flavor: coding\ndescription: x", False),
    ],
)
def test_writing_by_default_counts_as_a_widening(old, new, widens):
    keys = [each.key for each in differences(spec_of(old), spec_of(new)) if not each.harmless]
    assert ("execution_policy.allow_write" in keys) == widens


@pytest.mark.parametrize(
    ("keys", "check", "said"),
    [
        ("execution_policy: {allow_read: true}", {"file_exists": "a"}, "Set `allow_write: true`"),
        ("agents: [{tools: []}]", {"file_contains": "a", "text": "b"}, "Add write_file to"),
        ("", {"tool_used": "shell"}, "Set `allow_shell: true`"),
        ("", {"tool_used": "bsah"}, "no such tool"),
        ("", {"skill_used": "fxi"}, "no such skill"),
        ("agents: [{tools: [bash]}]", {"skill_used": "fix"}, "the tool bash needs `allow_shell: true`"),
    ],
)
def test_a_check_that_cannot_pass_is_warned_of(coding, keys, check, said):
    (warning,) = built(coding, f"flavor: coding\n{keys}", coding.task(check), model="openai/m").warnings
    assert said in warning


def test_the_advice_for_a_no_tool_spec_works(coding):
    task, flags = coding.task({"file_exists": "a"}), {"model": "openai/m", "runtime": "builtin"}
    (refusal,) = built(coding, "flavor: no_tool", task, **flags).blockers
    assert "`flavor: coding`" in refusal and "an agent CLI: claude" in refusal
    mended = built(coding, "flavor: coding", task, **flags)
    assert not mended.blockers and not mended.warnings


def test_a_command_gets_the_first_listed_skill(coding):
    runtime = {"backend": "command", "config": {"command": ["sh", "-c", 'cat "$SUPERQODE_SKILL_FILE"']}}
    harness = coding.harness(skill=None, runtime=runtime, agents=[{"skills": ["rival", "fix"]}])
    assert "live rival" in harness.run(Snapshot(), coding.task()).output


@pytest.mark.parametrize(("program", "used"), [("cat", True), ("ls", False)])
def test_printing_a_skill_in_the_shell_loads_it(coding, program, used):
    coding.api.handler = steps(use("bash", command=f"{program} .agents/skills/fix/SKILL.md"))
    assert coding.harness().run(Snapshot(coding.skill_text()), coding.task({"skill_used": used})).passed


def test_an_unknown_provider_is_the_message(coding):
    with pytest.raises(InputError, match="opnai"):
        built(coding, "name: h", provider="opnai", model="m")
    harness = built(coding, "model_policy: {primary: m, config: {provider: opnai}}")
    with pytest.raises(InputError, match="opnai"):
        assistant_model("--reflection-lm", None, harness)


@pytest.mark.parametrize(
    ("name", "provider"), [("gpt-4o-mini", "openai"), ("o3", "openai"), ("claude-x", "anthropic"), ("olmo", None)]
)
def test_a_bare_name_of_a_known_family(coding, name, provider):
    assert built(coding, "name: h", model=name).model == (provider and Model(provider, name))


def test_the_url_beside_a_bare_name_gets_no_other_makers_key(coding):
    text = f"model_policy: {{primary: gpt-4o, config: {{base_url: '{coding.api.url}'}}}}"
    assert built(coding, text).model.base_url == coding.api.url
    assert built(coding, text, model="claude-x").model == Model("anthropic", "claude-x")


def test_a_plan_names_a_missing_file_once(coding, cli):
    coding.task({"contains": "a"}, files={"a": "gone"})
    ended = cli("harness", "eval", "--spec", coding.spec(), "--tasks", coding.root / "tasks.json")
    assert ended.stderr.count("Missing input") == 1
