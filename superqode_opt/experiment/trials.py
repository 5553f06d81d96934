"""Running a trial."""

from collections.abc import Sequence
from dataclasses import replace

from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.preferring import preferring
from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.gate.witness import met_the_skill, only_loading_shows, witness_of
from superqode_opt.skill.candidate import Candidate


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
    question = replace(question, objective=preferring(question.objective, experiment, (baseline, arm), question.tasks))
    if question.objective.prefer:  # Work that passes can still be the worse of the two.
        question = replace(question, whole_baseline=True)
    is_of_a_skill = question.reworded
    if is_of_a_skill and arm.runner is baseline.runner and only_loading_shows(baseline.snapshot, arm.snapshot):
        question = replace(question, saw_change=met_the_skill)
    trial = Trial(candidate, question, experiment.compare(baseline, arm, question, phases, pool, sharing=sharing))
    if is_of_a_skill:
        return replace(trial, witness=witness_of(baseline.snapshot, arm.snapshot, trial.comparison, question.tasks))
    return trial
