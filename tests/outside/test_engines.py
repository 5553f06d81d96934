import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from superqode_opt.engines import BudgetError
from tests.outside.world import HARMFUL, RULE, SKILL
from tests.support.docs import run_page

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples/hints-engine"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    source = shutil.copytree(EXAMPLE, folder / "source")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([*install, "--target", folder / "site", source], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture
def engine(installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    from hints_engine import HintsEngine

    return HintsEngine


@pytest.fixture
def search(run, engine):
    inputs = ("--harness", "harness.yaml", "--tasks", "tasks.yaml")
    return lambda *flags: run("skills", "optimize", "desk", *inputs, "--engine", "hints", "--live", "--json", *flags)


def test_the_installed_example_runs(search):
    report = search().json
    assert (report["engine"], report["verdict"]) == ("hints", "improved")
    assert [edit["text"] for edit in report["edits"]] == [f"- {RULE}\n"]


def test_it_cannot_overspend(world, search):
    world.tasks.write_text(world.tasks.read_text().replace(RULE, "Be polite.", 4))
    report = search("--max-metric-calls", "7").json
    assert (report["total_metric_calls"], report["stop_reason"]) == (4, "the budget ran out")
    assert len(world.rollouts) == 12 + 4


def test_an_engine_that_ignores_the_cap_gets_no_more(world, search, engine, monkeypatch):
    def greedy(self, problem):
        for number in range(100):
            try:
                problem.score(f"{SKILL}Line {number}.\n")
            except BudgetError:
                continue
        return []

    monkeypatch.setattr(engine, "search", greedy)
    assert search("--max-metric-calls", "30").json["total_metric_calls"] == 24
    assert len(world.rollouts) == 12 + 24


def test_it_is_handed_no_held_out_task(world, search, engine, monkeypatch):
    handed, own_search = [], engine.search

    def spy(self, problem):
        handed.append(repr((problem.artifact, problem.tasks, problem.options, problem.scorer.baseline)))
        with pytest.raises(KeyError):
            problem.score(SKILL, ["unseen-3"])
        found = own_search(self, problem)
        handed.extend(call.prompt for call in world.api.calls)
        return found

    monkeypatch.setattr(engine, "search", spy)
    assert search().json["verdict"] == "improved"
    assert "open-3" in handed[0]
    assert not any("unseen" in text or "tasks.yaml" in text for text in handed)


def test_its_regressing_candidate_is_rejected(world, search):
    world.tasks.write_text(world.tasks.read_text().replace(RULE, HARMFUL))
    report = search().json
    assert (report["verdict"], report["edits"]) == ("unchanged", [])
    assert [(entry["fate"], entry["broke"]) for entry in report["candidates"][1:]] == [
        ("blocked", ["open-0", "open-1"])
    ]


def test_a_text_out_of_bounds_is_dropped(search, engine, monkeypatch):
    monkeypatch.setattr(engine, "search", lambda self, problem: SKILL.replace("desk", "other") + RULE)
    assert search().json["candidates"][1]["fate"] == "dropped"


@pytest.mark.parametrize(("body", "message"), [(lambda *_: 1 / 0, "test_engines.py"), (lambda *_: None, "NoneType")])
def test_a_faulty_engine_gets_a_message(search, engine, monkeypatch, body, message):
    monkeypatch.setattr(engine, "search", body)
    result = search()
    assert result.code == 1
    assert "The engine hints failed" in result.stderr
    assert message in result.stderr


def test_the_docs_run_it(world, installed):
    result = run_page("docs/extending.md", world.root, section="An engine", env={"PYTHONPATH": str(installed)})
    assert "Advice: adopt" in result.stdout
