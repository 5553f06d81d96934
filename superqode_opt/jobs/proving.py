"""What follows the choice of a winner: confirming its gain, and each edit's, on samples that did not choose it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.executor import NotInJournalError
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Phase
from superqode_opt.experiment.trials import preferring, run_trial
from superqode_opt.gate.totals import Gain
from superqode_opt.gate.trial import Trial
from superqode_opt.search.blame import Blame
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill.candidate import Edit
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

_TASKS_PER_EDIT = 6
_ROLLOUTS_PER_EDIT = 36
_ROLLOUTS_FOR_ALL_EDITS = 36
"""An edit's own proof changes no advice, so by default it stops at this many, less what the pruning borrowed."""


def with_untested_cuts(trial: Trial, baseline: Snapshot) -> Trial:
    """A candidate that drops a passage which no task tests is not advised, whatever the tasks say."""
    if trial.advice not in ("adopt", "trade"):
        return trial
    gain = trial.decision.gain
    gained = gain is not None and gain.standing == "shown"
    cuts = untested_cuts(baseline, trial.candidate.snapshot, trial.question.tasks, gained=gained)
    return replace(trial, untested_cuts=tuple(cuts))


@dataclass(frozen=True)
class Prover:
    experiment: Experiment
    artifact: Artifact
    baseline: Arm
    tasks: Sequence[Task]
    """Those of both splits."""
    credit: Mapping[Edit, tuple[str, ...]]
    """The tasks that the search saw each edit fix."""
    guards_cuts: bool
    weighs_every_edit: bool

    def prove_both(self, winner: Trial | None, trade: Trial | None) -> tuple[Trial | None, Trial | None]:
        """The held-out tasks see only one of the two, so that they choose nothing."""
        if winner is None:
            return None, self.prove(trade) if trade else None
        winner = self.prove(winner)
        if trade is None or winner.advice in ("adopt", "trade"):
            return winner, self._with_blame(trade) if trade else None
        held_in = [task for task in self.tasks if task.split == "held-in"]
        return winner, replace(self, tasks=held_in).prove(trade)

    def prove(self, gated: Trial) -> Trial:
        experiment = self.experiment
        experiment.announce("prove")
        borrowed = experiment.budget.taken["confirm"]
        experiment.budget.close("search", "winner")
        pool: Phase = "reruns"
        if any(task.split == "held-out" for task in self.tasks):
            experiment.budget.close("reruns")
            pool = "proof_reruns"
        question = replace(gated.question, tasks=self.tasks, proof=True)
        trial = run_trial(experiment, self.baseline, gated.candidate, question, ("proof",), pool)
        if trial.comparison.unsettled and not trial.comparison.broken:
            # The advice hangs on the re-runs. So they get more, and a higher --confirm-rollouts can settle it.
            experiment.budget.share_extra("confirm", pool)
            trial = run_trial(experiment, self.baseline, gated.candidate, question, ("proof",), pool)
        trial = replace(trial, led_at_the_gate=gated.gained != "nothing")
        trial = self._with_blame(trial)
        trial = replace(trial, gain_of_edit=self._weigh_edits(trial, gated, _ROLLOUTS_FOR_ALL_EDITS - borrowed))
        if self.guards_cuts:
            return with_untested_cuts(trial, self.baseline.snapshot)
        return trial

    def _with_blame(self, trial: Trial) -> Trial:
        blame = Blame(self.artifact, self.baseline, partial(self.experiment.run_if_spare, control=self.baseline))
        with suppress(NotInJournalError):
            return replace(trial, breaks_of_edit=blame.guilty_edits(trial))
        return trial

    def _weigh_edits(self, trial: Trial, gated: Trial, room: int) -> dict[Edit, Gain]:
        candidate = trial.candidate
        decision = trial.decision
        if len(candidate.edits) == 1 and decision.on_these_tasks:  # Without its one edit it is the baseline.
            return {candidate.edits[0]: decision.on_these_tasks}
        if trial.advice == "keep" or decision.loss or decision.saving or trial.comparison.errors:
            return {}

        gains = {}
        with_it = self.baseline.running(candidate.snapshot)
        taken = self.experiment.budget.taken
        enough = taken["confirm"] + room
        for edit in candidate.edits:
            tasks = self._where_to_look(edit, gated)
            if not tasks or (taken["confirm"] >= enough and not self.weighs_every_edit):
                continue
            without = self.baseline.running(candidate.without([edit]).snapshot)
            objective = preferring(trial.question.objective, self.experiment, (without, with_it), tasks)
            question = replace(trial.question, tasks=tasks, objective=objective)
            with suppress(NotInJournalError):  # A replay spends nothing, and its verdict stands without this.
                gains[edit] = self.experiment.weigh_edit(without, with_it, question, _ROLLOUTS_PER_EDIT)
        return gains

    def _where_to_look(self, edit: Edit, gated: Trial) -> list[Task]:
        """The search's credit rests on the samples that chose the edit, so it is a lead and no evidence."""
        leads = set(self.credit.get(edit, ())) - gated.candidate.examples
        if not leads or len(gated.candidate.edits) == 1:
            leads = {task_id for task_id, gain in gated.comparison.gains.items() if gain > 0}
        return [task for task in self.tasks if task.id in leads][:_TASKS_PER_EDIT]
