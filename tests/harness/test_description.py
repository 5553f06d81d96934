"""`--target description`, against a mock that loads a skill by the words of its description."""

import json

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change
from superqode_opt.skill.description import Description
from superqode_opt.skill.document import read_frontmatter
from superqode_opt.skill.skill import parse_skill
from superqode_opt.skill.snapshot import Snapshot
from tests.support.tool_model import offered, steps, use

TOPICS = {"bugs": True, "crashes": True, "poems": False}
QUERIES = [{"query": f"{topic} {n}", "should_trigger": wanted} for topic, wanted in TOPICS.items() for n in range(12)]
BASELINE = "\ufeff---\r\nname: fix\r\ndescription: Mends bugs. Writes poems. # mine\r\nx: 1\r\n---\r\nRead the log.\r\n"
EDITS = [
    {"op": "append", "text": 'Use for: "crashes".', "why": "Names crashes."},
    {"op": "delete", "anchor": "Writes poems.", "why": "It does not."},
]


def model(call):
    if not offered(call):
        return json.dumps({"edits": EDITS})
    topic = next(message for message in call.body["messages"] if message["role"] == "user")["content"].split()[0]
    return steps(use("load_skill", name="fix"))(call) if topic in call.system else "done"


@pytest.fixture
def run(coding, cli):
    (coding.root / ".agents/skills/fix/SKILL.md").write_bytes(BASELINE.encode())
    coding.write(".agents/skills/fix/evals/trigger-evals.json", json.dumps(QUERIES))
    coding.api.handler = model
    return lambda *args: cli(*args, cwd=coding.root, env={"OPENAI_BASE_URL": coding.api.url})


def test_a_run_stages_a_description_that_triggers_better(coding, run):
    result = run("skills", "optimize", "fix", "--target", "description", "--model", "openai/m", "--live", "--json")
    assert (result.code, result.json["verdict"], result.json["best_score"]) == (0, "improved", 1)
    asked = next(call.prompt for call in coding.api.calls if not offered(call))
    assert "Read the log." in asked
    assert "rival: About rival." in asked
    assert all("About rival." in call.system for call in coding.api.calls if offered(call))

    held_in, held_out = result.json["triggering"]
    assert (held_in["best"]["precision"], held_out["best"]["recall"]) == (1, 1)
    wrong = sum(split["baseline"][kind] for split in (held_in, held_out) for kind in ("misses", "false_loads"))
    assert wrong == 24
    reports = [coding.root / result.json["output_dir"] / name for name in ("report.md", "report.html")]
    for view in (run("skills", "review", "latest", "--details").stdout, *(path.read_text() for path in reports)):
        assert f"recall {held_out['baseline']['recall']:.0%} to 100%" in view

    assert run("skills", "adopt", "latest", "--yes").code == 0
    wanted = BASELINE.replace("Mends bugs. Writes poems.", r'"Mends bugs. Use for: \"crashes\"."')
    assert (coding.root / ".agents/skills/fix/SKILL.md").read_bytes() == wanted.encode()


def test_eval_reports_precision_and_recall(run):
    args = ("--skill", "fix", "--tasks", ".agents/skills/fix/evals/trigger-evals.json", "--model", "openai/m")
    assert "precision 50%, recall 50%" in run("harness", "eval", *args, "--live").stdout


def test_a_target_that_the_tasks_cannot_notice_is_refused(coding, run):
    optimize = ("skills", "optimize", "fix", "--model", "openai/m", "--tasks")
    assert "Add --target description" in run(*optimize, ".agents/skills/fix/evals/trigger-evals.json").stderr
    plain = coding.write("t.json", '[{"prompt": "p", "expect_contains": "x"}]')
    assert "has no skill_used check" in run(*optimize, plain, "--target", "description").stderr


@pytest.mark.parametrize(
    ("entry", "written", "wording"),
    [
        ("description: Old\n", "description: {}\n", "Old. New: é."),
        ("description: >-\n  Old\n  one.\n\n", "description: {}\n\n", "Old one. New: é."),
        ("description: 'Old.'  # note\n  # more\n", "description: {}  # note\n  # more\n", "Old. New: é."),
        ("description: Use when: asked.\n", "description: {}\n", "Use when: asked. New: é."),
        ("description:\n", "description: {}\n", "New: é."),
        ("", "description: {}\n", "New: é."),
    ],
)
def test_only_the_value_is_rewritten(entry, written, wording):
    artifact = Description.of(parse_skill(f"---\nname: a\n{entry}---\nBody\n", None))
    text = artifact.apply(Candidate(Snapshot(artifact.text)), Change("append", "New: é.")).text
    assert text == "---\nname: a\n" + written.format(f'"{wording}"') + "---\nBody\n"
    assert (read_frontmatter(text).description, artifact.violations(text)) == (wording, ())


def test_bounds_hold_the_length_and_the_body():
    artifact = Description.of(parse_skill(BASELINE, None))
    long = artifact.apply(Candidate(Snapshot(BASELINE)), Change("append", "x" * 1024)).text
    assert "1,024 at most" in artifact.violations(long)[0]
    assert "The body changed" in artifact.violations(BASELINE + "More.")[0]
    with pytest.raises(InputError, match="no description that can be edited"):
        Description.of(parse_skill("No frontmatter.", None))


def test_a_description_run_is_not_told_to_try_a_description_run(coding, run):
    coding.api.handler = lambda call: "done" if offered(call) else '{"edits": []}'
    result = run("skills", "optimize", "fix", "--target", "description", "--model", "openai/m", "--live", "--json")
    assert result.json["triggering"][0]["baseline"]["recall"] == 0 and "never loaded" not in result.json["summary"]
