"""Running a trial, with the judge's preferences where its tasks ask for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Phase
from superqode_opt.gate.decision import Question
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import Pair
from superqode_opt.gate.trial import Trial
from superqode_opt.gate.witness import met_the_skill, only_loading_shows, witness_of
from superqode_opt.skill.candidate import Candidate
from superqode_opt.tasks.judge_check import criteria_of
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


def preferring(
    objective: Objective, experiment: Experiment, sides: tuple[Arm, Arm], tasks: Sequence[Task]
) -> Objective:
    """The objective, with the judge's preferences between the two arms if any task asks for them."""
    asking = [task for task in tasks if criteria_of(task)]
    return replace(objective, prefer=_Preferences(experiment, *sides, asking) if asking else None)


class _Preferences:
    """Between two arms. The judge is asked about all their new pairs at once, when the first of them is needed."""

    def __init__(self, experiment: Experiment, baseline: Arm, candidate: Arm, tasks: Sequence[Task]) -> None:
        self._experiment = experiment
        self._baseline = baseline
        self._candidate = candidate
        self._tasks = {task.id: task for task in tasks}
        self._found: dict[tuple[str, str], Preference | None] = {}
        """By the names of the two rollouts."""
        self._compared: set[str] = set()

    def __call__(self, old: Outcome, new: Outcome) -> Preference | None:
        """None where the task has no `prefer` check, or where an earlier pair was of the same two works."""
        if new.task_id not in self._tasks:
            return None
        if (old.rollout, new.rollout) not in self._found:
            self._ask([*self._drawn(), (old, new)])
        return self._found[old.rollout, new.rollout]

    def _ask(self, pairs: Sequence[Pair]) -> None:
        asked = {}
        for old, new in pairs:
            if (old.rollout, new.rollout) not in self._found:
                asked[old.rollout, new.rollout] = (self._tasks[new.task_id], old, new)
        preferences = self._experiment.prefer(self._baseline, list(asked.values()))
        for names, preference in zip(asked, preferences, strict=True):
            # The same two works always get the same answer, so one lucky answer must not count twice.
            is_a_repeat = preference.pair in self._compared and not preference.error
            self._compared.add(preference.pair)
            self._found[names] = None if is_a_repeat else preference

    def _drawn(self) -> Iterator[Pair]:
        for series in ("", "confirm"):
            for task in self._tasks.values():
                for number in count():
                    old = self._experiment.known(Order(self._baseline, task, number, series))
                    new = self._experiment.known(Order(self._candidate, task, number, series))
                    if old is None or new is None:
                        break
                    if "error" not in (old.status, new.status):
                        yield old, new
