from pathlib import Path

import pytest
import yaml

from superqode_opt.core.errors import InputError
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.artifact import load_spec_artifact
from superqode_opt.harness.spec.schema import load_spec, parse_spec
from superqode_opt.harness.spec.surfaces import Surfaces
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.snapshot import Snapshot
from tests.support.shared import shared

BASE = """\
name: desk
flavor: coding
model_policy:
  primary: openai-compatible/small
  fallbacks: [openai-compatible/large, openai/gpt-5-mini]
  config: {base_url: "http://127.0.0.1:1/v1", max_tokens: 100}
execution_policy: {allow_shell: true, allowed_commands: [ls, cat]}
agents:
  - {id: first, system_prompt: Help., tools: [read_file, grep], skills: [desk]}
  - {id: asleep, tools: [bash]}
context: {instruction_files: [AGENTS.md]}
checks: {custom_steps: [{name: unit, command: make test}]}
"""


@pytest.fixture
def objections(tmp_path):
    def find(old, new, *, editable=(), protected=(), **options):
        text = BASE + yaml.safe_dump(
            {"optimization": {"editable_surfaces": list(editable), "protected_surfaces": list(protected)}}
        )
        assert old in text
        path = tmp_path / "harness.yaml"
        running = HarnessOptions(root=tmp_path, **options)
        surfaces = Surfaces.of(parse_spec(text, path), path, running, (tmp_path / "tasks.yaml",))
        return " ".join(surfaces.objections(parse_spec(text.replace(old, new, 1), path)))

    return find


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Help.", "Help well."),
        ("[read_file, grep]", "[grep]"),
        ("[ls, cat]", "[ls]"),
        ("allow_shell: true", "allow_shell: false"),
        ("max_tokens: 100", "max_tokens: 50"),
        ("id: first,", "id: first, model: openai-compatible/large,"),
        ("id: first,", "id: first, model: openai/gpt-5-mini,"),
        ("primary: openai-compatible/small", "primary: openai-compatible/large"),
        ("skills: [desk]", "skills: []"),
        ("context:", "  - {id: third, tools: [grep]}\ncontext:"),
    ],
)
def test_a_harmless_change_needs_no_naming(objections, old, new):
    assert objections(old, new) == ""


NAMED = [
    ("[read_file, grep]", "[read_file, grep, bash]", "agents.tools"),
    (" tools: [read_file, grep],", "", "agents.tools"),
    ("context:", "  - {id: third, tools: [write_file]}\ncontext:", "agents.tools"),
    ("context:", "workflow: {mode: chain}\ncontext:", "agents.tools"),
    ("allow_shell: true", "allow_shell: true, allow_network: true", "execution_policy"),
    ("allow_shell: true", "allow_shell: true, sandbox: none", "sandbox"),
    ("[ls, cat]", "[ls, cat, rm]", "execution_policy.allowed_commands"),
    ("execution_policy: {allow_shell: true, allowed_commands: [ls, cat]}\n", "", "execution_policy"),
    ("[ls, cat]", "[]", "execution_policy.allowed_commands"),
    ("make test", "'true'", "checks"),
    ("checks: {", "checks: {enabled: false, ", "checks"),
    ("flavor: coding", "flavor: no_tool", "flavor"),
    ("context:", "runtime: {backend: command, config: {command: [cat]}}\ncontext:", "runtime"),
    ("127.0.0.1:1", "127.0.0.1:2", "model_policy.config.base_url"),
    ("max_tokens: 100", "max_tokens: 9000", "model_policy"),
    ("id: first,", "id: first, model: openai-compatible/huge,", "agents.model"),
    ("[AGENTS.md]", "[AGENTS.md, docs/style.md]", "context"),
    ("context: {", "context: {skills_dir: .agents/skills, ", "context"),
    ("[desk]", "[desk, other]", "agents.skills"),
    ("  - {id: asleep, tools: [bash]}\n", "", "workflow"),
]


@pytest.mark.parametrize(("old", "new", "surface"), NAMED)
def test_a_wider_change_needs_its_surface_named(objections, old, new, surface):
    assert objections(old, new)
    assert objections(old, new, editable=["description"])
    assert objections(old, new, editable=[surface]) == ""
    assert "protected_surfaces" in objections(old, new, editable=[surface], protected=[surface])


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("editable_surfaces:\n", "heldout_fraction: 0\n  editable_surfaces:\n", "only a person"),
        ("max_tokens: 100", "max_tokens: 100, price: {input: 0, output: 0}", "only a person"),
        ("allow_shell: true", "allow_shell: true, approval_profile: yolo", "no effect"),
        ("context:", "hooks: {enabled: true}\ncontext:", "no effect"),
        ("openai/gpt-5-mini]", "openai/gpt-5]", "no effect"),
        ("127.0.0.1:1", "127.0.0.1:2", "base_url"),
        ("primary: openai-compatible/small", "primary: openai/gpt-5-mini", "endpoint"),
        *[
            ("[AGENTS.md]", f"[AGENTS.md, '{name}']", "to read")
            for name in (".env", "../other.md", "~/notes.md", "/notes.md", "tasks.yaml", "a/evals/evals.json")
        ],
        ("[desk]", "[desk, ./tasks.yaml]", "to read"),
    ],
)
def test_some_changes_are_refused_though_their_section_is_editable(objections, old, new, reason):
    everything = ["optimization", "model_policy", "execution_policy", "hooks", "context", "agents"]
    assert reason in objections(old, new, editable=everything)


def test_leaving_the_policy_out_does_not_let_an_agent_cli_write(tmp_path):
    artifact = artifact_of(tmp_path, "runtime: {backend: codex}\nexecution_policy: {allow_write: false}\n")
    assert "allow_write" in artifact.violations("runtime: {backend: codex}\n")[0]


def test_a_new_file_may_not_be_a_home_skill_or_an_earlier_report(objections, tmp_path):
    for file in (
        Path.home() / ".agents/skills/private/SKILL.md",
        tmp_path / "out/baseline/a",
        tmp_path / "out/staged/a",
    ):
        file.parent.mkdir(parents=True)
        file.write_text("Text.")
    assert "to read private" in objections("[desk]", "[desk, private]", editable=["agents"])
    assert "to read out/report.md" in objections("[AGENTS.md]", "[out/report.md]", editable=["context"])


def test_a_change_that_a_flag_overrides_is_refused(objections):
    assert "--model overrides" in objections("id: first,", "id: first, model: large,", model="openai/gpt-5-mini")


def test_a_misspelt_surface_is_an_error(objections):
    with pytest.raises(InputError, match="execution_policy"):
        objections("Help.", "Help!", protected=["execution_polcy"])


def artifact_of(tmp_path, text):
    path = tmp_path / "harness.yaml"
    path.write_bytes(text.encode())
    return load_spec_artifact(path, HarnessOptions(root=tmp_path, model="openai/any"), Bounds())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("name: a  # why\nagents: [", "not a valid spec"),
        ("name: a  # why\nagnets: []\n", "not a valid spec"),
        ("name: a\n", "drops a comment"),
        ("name: a  # why\ninherits: missing.yaml\n", "changes inherits"),
        ("name: a  # why\noptimization: {editable_surfaces: [runtime]}\n", "only a person"),
        ("name: a  # why\nworkflow: {mode: router}\n", "cannot run"),
        ("name: a  # why\n" + "#\n" * 50, "the limit is 40"),
    ],
)
def test_violations(tmp_path, text, reason):
    assert reason in " ".join(artifact_of(tmp_path, "name: a  # why\n").violations(text))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "agent",
    [
        "  - id: a\n    system_prompt: Help.  # note\n    skills: []\n",
        "  - system_prompt: 'Help.'\n",
        "  - id: a\n    system_prompt: |\n      Help.\n\n    skills: []\n",
        "  - id: a\n    system_prompt: >-\n      Help.",
        "  - {id: a, system_prompt: Help.}\n",
        "  - id: a\n    role: Help.\n",
    ],
)
def test_appended_prose_goes_into_the_system_prompt(tmp_path, agent, newline):
    artifact = artifact_of(tmp_path, f"\ufeff# top\nagents:\n{agent}".replace("\n", newline))
    candidate = Candidate(Snapshot(artifact.text))
    for rule in ("- Say: yes # always", "Then stop."):
        candidate = artifact.apply(candidate, Change("append", rule))
    assert artifact.violations(candidate.text) == ()
    prompt = " ".join(parse_spec(candidate.text, artifact.path).lead_agent.system_prompt.split())
    assert prompt == f"{artifact.spec.lead_agent.system_prompt.strip()} - Say: yes # always Then stop.".strip()
    assert candidate.text.count("\n") == candidate.text.count(newline)


@pytest.mark.parametrize("setting", ["base_url: 'http://me:dummy@127.0.0.1:1/v1'", "api_key: dummy-key-0123456789"])
def test_a_spec_that_holds_a_key_is_refused_without_showing_it(tmp_path, setting):
    with pytest.raises(InputError, match="holds a credential") as refusal:
        artifact_of(tmp_path, f"model_policy: {{config: {{{setting}}}}}\n")
    assert "dummy" not in str(refusal.value).replace(str(tmp_path), "")


def test_the_surfaces_of_every_sample_are_known():
    for path in shared("samples/superqode/harnesses").glob("*.yaml"):
        assert load_spec_artifact(path, HarnessOptions(), Bounds()).spec == load_spec(path)
