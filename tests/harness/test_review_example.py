"""The example for hosted models. These tests show that it is sound, and say nothing of how a real model scores."""

import pytest

from superqode_opt.core.transcript import Transcript
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.skill.skill import load_skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Attempt
from tests.support.fake_api import FakeApi
from tests.support.grading import grade
from tests.support.shared import REPOSITORY


@pytest.fixture(scope="module")
def task_file():
    return load_tasks(REPOSITORY / "tasks/review.yaml")


def test_each_reference_passes_through_the_harness(task_file, monkeypatch):
    references = {task.prompt: task.reference for task in task_file.tasks}
    skill = load_skill(REPOSITORY / ".superqode/skills/review")
    harness = build_harness(load_spec(REPOSITORY / "harness/review.yaml"), HarnessOptions(root=REPOSITORY), skill=skill)
    assert (harness.warnings, skill.warnings, task_file.warnings) == ((), (), ())
    with FakeApi(lambda call: references[call.prompt]) as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        outcomes = [harness.run(Snapshot(skill.text), task) for task in task_file.tasks]
        harness.close()
    assert {outcome.status for outcome in outcomes} == {"passed"}


def test_a_task_rejects_the_answers_to_other_tasks(task_file):
    for task in task_file.tasks:
        answers = {other.reference for other in task_file.tasks}
        passing = [answer for answer in answers if grade(task, Attempt(Transcript(answer))).passed]
        assert passing == [task.reference]
