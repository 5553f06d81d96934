from pathlib import Path

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.harness.spec.schema import load_spec, parse_spec
from tests.support.shared import shared

CLEAN = """\
name: 1.10
flavor: no_tool
model_policy:
  primary: Small
  config: {provider: openai, max_tokens: 9}
agents:
  - id: main
    skills: [review]
"""


def parse(text):
    return parse_spec(text, Path("my.yaml"))


def test_every_key_is_optional():
    assert (load_spec(None).flavor, load_spec(None).warnings) == ("no_tool", ())
    spec = parse("# nothing yet\n")
    assert (spec.name, spec.optimization.heldout_fraction) == ("my", 0.3)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("flavor: no_tool", "Flavor: No-Tool").replace("provider: openai", "PROVIDER: OpenAI"),
        CLEAN.replace("[review]", "review"),
        CLEAN + "  -\ncontext:\ndescription:\n",
        "harness:\n" + "".join(f"  {line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_a_spec_as_people_type_it(text):
    assert parse(text) == parse(CLEAN)
    assert (parse(text).name, parse(text).model_policy.primary) == ("1.10", "Small")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nflavour: coding", 'line 2.*Did you mean "flavor"'),
        ("agents: [{sytem_prompt: x}]", 'Did you mean "system_prompt"'),
        ("model_policy: {config: {base_ulr: x}}", 'Did you mean "base_url"'),
        ("observability: {evnts: true}", 'Did you mean "events"'),
        ("model_policy: {config: {base_url: 'localhost:8000'}}", "base_url.*http://"),
        ("model_policy: {config: {price: {input: 1}}}", '"output" is missing'),
        ("model_policy: {temperature: nan}", "temperature"),
        ("optimization: {heldout_fraction: 30}", "heldout_fraction"),
        ("workflow: {mode: chian}", "chain"),
        ("name: a\nName: b", "repeated"),
        ("version: 2", "Upgrade"),
        ("inherits: nothing", "no file nothing"),
        ("- a", "mapping"),
    ],
)
def test_a_fault_names_the_file_and_the_fix(text, message):
    with pytest.raises(InputError, match=f"^my.yaml.*{message}"):
        parse(text)


def test_keys_without_effect_share_one_warning():
    (warning,) = parse(
        "hooks: {enabled: true}\nmodel_policy: {pack: x, config: {api_key: secret}}\n"
        "agents: [{delegates_to: [b]}, {delegates_to: [a]}]\nmetadata: {any: thing}"
    ).warnings
    assert warning.endswith(": model_policy.config.api_key, model_policy.pack, agents.delegates_to, hooks.")


def test_tools_imply_the_coding_flavor():
    assert parse("agents: [{tools: [bash]}]").flavor == "coding"


def test_inheritance_merges_sections_and_replaces_lists(tmp_path):
    (tmp_path / "base.yaml").write_text(CLEAN.replace("flavor: no_tool", "inherits: Coding"))
    child = "extends: base.yaml\nModel_Policy: {config: {max_tokens: 5}}\nagents: [{id: other}]"
    spec = parse_spec(child, tmp_path / "child.yaml")
    assert (spec.name, spec.flavor, spec.execution_policy.allow_shell) == ("child", "coding", True)
    assert (spec.model_policy.config.provider, spec.model_policy.config.max_tokens) == ("openai", 5)
    assert [(agent.id, agent.skills) for agent in spec.agents] == [("other", ())]


@pytest.mark.parametrize(("base", "message"), [("nmae: x", "line 1"), ("inherits: child.yaml", "leads back")])
def test_a_fault_in_a_parent_names_the_parent(tmp_path, base, message):
    (tmp_path / "base.yaml").write_text(base)
    (tmp_path / "child.yaml").write_text("inherits: base.yaml")
    with pytest.raises(InputError, match=rf"base\.yaml.*{message}"):
        load_spec(tmp_path / "child.yaml")


def test_each_superqode_sample_loads():
    specs = {path.stem: load_spec(path) for path in shared("samples/superqode/harnesses").glob("*.yaml")}
    assert all(len(spec.warnings) == 1 for spec in specs.values())
    assert specs["prime-agent"].flavor == "coding"
    assert specs["omni-tiny-local"].optimization.heldout_fraction == 0.5
    assert specs["coding"].checks.active_steps[0].name == "lint"
