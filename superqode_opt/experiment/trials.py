"""Running a trial."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.skill.candidate import Candidate
from superqode_opt.tasks.task import Task


def run_trial(
    experiment: Experiment,
    baseline: Arm,
    challenger: Arm | Candidate,
    question: Question,
    phases: Sequence[Phase] = ("baseline",),
    pool: Phase = "reruns",
    *,
    sharing: int = 1,
) -> Trial:
    """Draws samples until the question is answered or the budget is spent. A candidate runs as the baseline does."""
    if isinstance(challenger, Candidate):
        candidate = challenger
        arm = baseline.running(candidate.snapshot)
        question = replace(question, examples=candidate.examples)
    else:
        candidate = Candidate(challenger.snapshot)
        arm = challenger
    decision = experiment.compare(baseline, arm, question, phases, pool, sharing=sharing)
    comparison = replace(
        decision.comparison,
        baseline=_every_sample(experiment, baseline, question.tasks),
        candidate=_every_sample(experiment, arm, question.tasks),
    )
    return Trial(candidate, question, replace(decision, comparison=comparison))


def _every_sample(experiment: Experiment, arm: Arm, tasks: Sequence[Task]) -> Scorecard:
    """The first pass, with its errors, and every graded sample that was drawn after it."""
    samples = {}
    for task in tasks:
        first = _series(experiment, arm, task, "")[: experiment.repeats]
        later = [*_series(experiment, arm, task, "rerun"), *_series(experiment, arm, task, "confirm")]
        samples[task.id] = (*first, *(outcome for outcome in later if outcome.status != "error"))
    return Scorecard(samples)


def _series(experiment: Experiment, arm: Arm, task: Task, series: str) -> list[Outcome]:
    outcomes = []
    for number in count():
        outcome = experiment.known(Order(arm, task, number, series))
        if outcome is None:
            break
        if outcome.status == "error":
            outcome = experiment.known(Order(arm, task, number, f"{series}retry")) or outcome
        outcomes.append(outcome)
    return outcomes
