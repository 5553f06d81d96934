import json
from itertools import count
from random import Random

import pytest

from superqode_opt.tasks import flaws
from superqode_opt.tasks.task import Task
from tests.starting.pupil import subject_task
from tests.support.docs import ROOT
from tests.support.fake_api import failure

REPORT = "Summarise the quarterly report for the finance team in two short sentences"
PLANTED = {
    "no_check": {"prompt": "Anything goes"},
    "missing_file": {"prompt": "Read it", "files": {"a": "absent.txt"}},
    "contradiction": {"prompt": "Both", "checks": [{"contains": "yes please"}, {"not_contains": "yes"}]},
    "reference_fails": {"prompt": "Name a city", "expect_contains": "skilled", "reference": "Paris"},
    "empty_passes": {"prompt": "Be polite", "checks": [{"not_contains": "rude"}]},
    "echo_passes": {"prompt": "Say skilled", "expect_contains": "skilled"},
    "duplicate": {"prompt": f"Please {REPORT.replace('short', 'brief')}.", "split": "held-out"},
    "flaky": {"prompt": "Toss a coin", "expect_contains": "heads"},
    "never_passes": {"prompt": "Guess my word", "expect_contains": "quince"},
    "passes_without_skill": {"prompt": "Greet me", "expect_contains": "Hello"},
}


def write(project, tasks):
    (project / "t.json").write_text(json.dumps({"tasks": tasks}))


def found(result):
    return {finding["kind"]: list(finding["tasks"]) for finding in result.json["findings"]}


@pytest.fixture
def audit(cli, project):
    return lambda *flags: cli("tasks", "audit", "--tasks", "t.json", *flags, cwd=project)


def test_each_planted_fault_is_found(audit, project, api):
    tosses = count()

    def model(call):
        if "commit subject" not in call.system:
            return "Hello"
        return "heads" if call.prompt == "Toss a coin" and next(tosses) else "Hello, skilled"

    api.handler = model
    sound = {"expect_contains": "skilled"}
    planted = [
        {"id": kind} | (sound if kind in ("duplicate", "missing_file") else {}) | task for kind, task in PLANTED.items()
    ]
    write(project, [{"id": "sound", "prompt": REPORT, **sound}, *planted])
    static = list(PLANTED)[:7]
    assert found(audit("--json")) == {kind: [kind] for kind in static} | {"few_held_out": []}
    assert not api.calls

    (project / "absent.txt").touch()
    result = audit("--json", "--live", "--skill", "commit-subject", "--model", "openai/small")

    live = found(result)
    assert 'got "Hello, skilled"' in str(result.json["findings"])
    assert live["flaky"] == ["flaky"]
    assert live["never_passes"] == ["contradiction", "never_passes"]
    assert live["passes_without_skill"] == ["empty_passes", "passes_without_skill"]
    assert (result.code, result.json["ok"], result.json["next_command"]) == (0, False, None)
    assert len(api.calls) == result.json["total_rollouts"] == result.json["plan"]["most_rollouts"]
    shown = audit().stdout
    assert all(finding["fix"] in shown for finding in audit("--json").json["findings"])


def test_the_noiseless_referee_is_clean(cli, referee):
    world = referee(noise=0.0)

    flags = ["--harness", "harness.yaml", "--tasks", "eval-tasks.yaml", "--live", "--json"]
    result = cli("tasks", "audit", *flags, cwd=world.root)

    assert list(found(result)) == ["never_passes"]
    assert result.json["ok"]
    assert result.json["smallest_gain"] == 5 / 40
    assert result.json["lift"]["gain"] == pytest.approx(len(world.world.solved(world.world.seed_skill)) / 100)


@pytest.mark.parametrize("name", ["commit-subject", "review", "debug"])
def test_the_examples_have_no_fault(cli, name):
    assert cli("tasks", "audit", "--tasks", ROOT / f"tasks/{name}.yaml", "--json").json["ok"]


def test_the_static_part_runs_nothing_and_spares_deliberate_checks(audit, project, api):
    tasks = [
        {"prompt": "Work", "checks": [{"command": f"touch {project}/ran"}], "reference": "Done"},
        {"prompt": "Write", "checks": [{"judge": "It is kind."}, {"not_contains": "x"}], "reference": "Kind"},
        {"prompt": "Already right", "checks": [{"equals": "Already right"}]},
        {"prompt": "Case", "checks": [{"contains": "Yes", "ignore_case": True}, {"not_contains": "Yes"}]},
        {"prompt": "Unrelated", "checks": [{"skill_used": False}]},
    ]
    write(project, tasks)

    result = audit("--json", "--model", "openai/small", "--skill", "commit-subject")

    assert found(result) == {"few_held_out": []}
    assert result.json["plan"]["most_rollouts"] == 30
    assert not api.calls
    assert not (project / "ran").exists()


def test_a_file_with_no_room_for_a_gain_says_so(audit, project, api):
    api.handler = lambda call: call.prompt.replace("Ticket ", "[VT-").replace(":", "]")
    write(project, [subject_task(n) | {"split": "test" if n else "train"} for n in range(6)])

    assert list(found(audit("--json", "--live", "--model", "openai/small"))) == ["nothing_to_fix", "little_room"]


def test_an_error_is_not_a_task_that_never_passes(audit, project, api):
    api.handler = lambda call: failure(400, "too long", code="context_length_exceeded")
    write(project, [subject_task(0)])

    result = audit("--json", "--live", "--model", "openai/small")

    assert (result.code, list(found(result))) == (1, ["error", "few_held_out"])


def test_a_cap_is_refused_before_any_call(audit, project, api):
    write(project, [subject_task(0)])

    result = audit("--live", "--model", "openai/small", "--skill", "commit-subject", "--max-rollouts", 5)

    assert (result.code, api.calls) == (1, [])
    assert "The least is 6" in result.stderr


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("What is the capital of France?", "what is the  capital of France", True),
        (REPORT, REPORT.replace("finance", "sales"), True),
        ("请把这份季度报告总结成两句话", "请把这份季度报告总结成三句话", True),
        ("What is 2+2?", "What is 7*2?", False),
        ("Translate into French: good morning", "Translate into French: thank you", False),
    ],
)
def test_what_counts_as_a_duplicate(one, other, alike):
    assert bool(list(flaws.duplicate_pairs([Task("a", one), Task("b", other)]))) == alike


def test_a_long_template_hides_no_duplicate_and_compares_few_pairs(monkeypatch):
    random, compared, alike = Random(1), [], flaws._alike
    monkeypatch.setattr(flaws, "_alike", lambda *pair: compared.append(pair) or alike(*pair))
    prompts = [f"{REPORT}: {' '.join(f'w{random.randrange(3000)}' for _ in range(6))}" for _ in range(4000)]
    tasks = [Task(str(n), prompt) for n, prompt in enumerate([*prompts, f"{prompts[7]} please"])]

    assert [(one.id, other.id) for one, other in flaws.duplicate_pairs(tasks)] == [("4000", "7")]
    assert len(compared) < len(tasks)
