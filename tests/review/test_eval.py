import random

import pytest

from tests.review.project import results_in
from tests.support.fake_api import failure


def test_a_lone_spec_exits_0_and_gives_each_failure_its_reason(project):
    result = project.evaluate("--live", "--junit", "j.xml", "--summary", "s.md")
    assert (
        result.code == 0
        and '"note 00" (red-0): expected to contain "RED". The reply was "HELLO note 00"' in result.stdout
    )
    cases = results_in(project.root / "j.xml")["harness"]
    assert (len(cases), cases["greeting"], cases["red-0"]) == (13, "passed", "failure")
    assert "| harness | 8% | 1% to 33% | 1 | 12 | 0 |" in (project.root / "s.md").read_text()


def test_without_live_every_task_is_skipped(project):
    report = project.evaluate("--split", "held-out", "--json", "--junit", "j.xml", "--summary", "s.md").json
    assert (report["status"], report["variants"][0]["skipped"], project.api.calls) == ("skipped", 6, [])
    assert set(results_in(project.root / "j.xml")["harness"].values()) == {"skipped"}
    assert "Nothing ran" in (project.root / "s.md").read_text()


@pytest.mark.parametrize(("extra", "code", "best"), [((), 2, "harness"), (("--allow-regressions",), 0, "green")])
def test_a_variant_that_breaks_a_task(project, extra, code, best):
    project.write_spec("green.yaml", "Say GREEN")
    result = project.evaluate("--variant", "green.yaml", "--live", "--json", "--junit", "j.xml", *extra)
    report = result.json
    assert (result.code, report["best"], report["variants"][1]["regressions_vs_baseline"]) == (code, best, ["greeting"])
    assert report["usage"]["calls"] == report["total_rollouts"] == len(project.api.calls)
    assert report["reruns"] == len(project.api.calls) - 2 * 13 > 0
    suites = results_in(project.root / "j.xml")
    failed = [name for cases in suites.values() for name, outcome in cases.items() if outcome == "failure"]
    assert failed == (["gate", "greeting"] if code else [])


def test_a_noisy_model_does_not_fail_an_equal_variant(project):
    project.write_spec("same.yaml", "You write short notes.")
    project.write_tasks("HELLO")
    chance, reruns = random.Random(1), 0
    project.api.handler = lambda call: "HELLO" if chance.random() > 0.2 else "no"
    for _ in range(8):
        result = project.evaluate("--variant", "same.yaml", "--live", "--json", "--max-workers", "1")
        assert (result.code, result.json["regressed"]) == (0, False)
        reruns += result.json["reruns"]
    assert reruns


def test_an_error_is_not_a_wrong_answer(project):
    project.api.handler = lambda call: failure(400) if call.prompt == "hi" else "RED GREEN BLUE"
    result = project.evaluate("--live", "--json", "--junit", "j.xml")
    variant = result.json["variants"][0]
    assert (result.code, variant["errors"], variant["failed"], variant["score"]) == (1, 1, 0, 1.0)
    assert results_in(project.root / "j.xml")["harness"]["greeting"] == "error"
