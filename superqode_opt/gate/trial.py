"""One candidate against the baseline, and the one table that turns its harm and its gain into a conclusion."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision, Question
from superqode_opt.gate.totals import Gain
from superqode_opt.gate.witness import Witness
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Passage

Verdict = Literal["improved", "inconclusive", "unchanged", "regressed", "not checked"]
Advice = Literal["adopt", "trade", "measure", "keep"]

Harm = Literal["none", "allowed break", "allowed doubt", "break", "doubt", "worse", "error", "not checked"]
"""A break is a task or a check that is confirmed lost, and a doubt one that looked lost when the re-runs ran out.
`worse` is a total that is lower than noise explains, and `not checked` a change that no rollout saw."""

Gained = Literal["nothing", "unproved", "unsettled", "own tasks", "new tasks"]
"""An unproved lead was not put to the test, or failed it. An unsettled one wants more samples or more tasks.
The last two say where a gain held, on samples that did not choose the candidate."""


class Conclusion(NamedTuple):
    verdict: Verdict | None
    """None where a task could not be measured, and nothing else speaks against the candidate."""
    advice: Advice
    exit_code: int


class _TableRow(NamedTuple):
    exit_code: int
    verdicts: tuple[Verdict | None, ...]
    advice: tuple[Advice, ...]


_CLEAN: tuple[Verdict, ...] = ("unchanged", "inconclusive", "inconclusive", "inconclusive", "improved")
_ALLOWED: tuple[Verdict, ...] = ("inconclusive", "inconclusive", "inconclusive", "inconclusive", "improved")
_REGRESSED: tuple[Verdict, ...] = ("regressed",) * 5

# The columns are those of `Gained`: nothing, unproved, unsettled, own tasks, new tasks.
_TABLE: Mapping[Harm, _TableRow] = {
    "none": _TableRow(0, _CLEAN, ("keep", "keep", "measure", "adopt", "adopt")),
    "allowed break": _TableRow(0, _ALLOWED, ("keep", "keep", "measure", "trade", "trade")),
    "allowed doubt": _TableRow(0, _ALLOWED, ("keep", "keep", "measure", "measure", "measure")),
    "break": _TableRow(2, _REGRESSED, ("keep", "keep", "measure", "trade", "trade")),
    "doubt": _TableRow(2, _REGRESSED, ("keep", "keep", "measure", "measure", "measure")),
    "worse": _TableRow(2, _REGRESSED, ("keep",) * 5),
    "error": _TableRow(1, (None,) * 5, ("keep", "keep", "measure", "measure", "measure")),
    "not checked": _TableRow(1, ("not checked",) * 5, ("keep",) * 5),
}


def conclude(harm: Harm, gained: Gained) -> Conclusion:
    """Every verdict, advice and exit code of every command comes from here."""
    row = _TABLE[harm]
    column = get_args(Gained).index(gained)
    return Conclusion(row.verdicts[column], row.advice[column], row.exit_code)


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    """It has no edits where the two sides are not versions of one text."""
    question: Question
    decision: Decision
    """What the samples showed. Its comparison holds every sample that may count."""
    witness: Witness = field(default_factory=Witness)
    """What the rollouts saw of the change."""
    led_at_the_gate: bool = False
    """It was ahead on the samples that chose it."""
    untested_cuts: tuple[Passage, ...] = ()
    """Passages that it drops and that no task tests. While there are any, no gain is settled."""
    gain_of_edit: Mapping[Edit, Gain] = field(default_factory=dict)
    """What each edit adds, on fresh samples with it and without it."""
    breaks_of_edit: Mapping[Edit, tuple[str, ...]] = field(default_factory=dict)
    """The broken tasks that come back when an edit is left out."""

    @property
    def comparison(self) -> Comparison:
        return self.decision.comparison

    @cached_property
    def harm(self) -> Harm:
        comparison = self.comparison
        if comparison.worse:
            return "worse"
        allowed = self.question.allow_regressions and not comparison.pure_loss
        if comparison.regressed and not allowed:
            return "break" if comparison.broken else "doubt"
        if comparison.errors and self.question.objective.gated:
            return "error"
        if comparison.regressed:
            return "allowed break" if comparison.broken else "allowed doubt"
        return "not checked" if self.witness.tested_nothing else "none"

    @cached_property
    def gained(self) -> Gained:
        decision = self.decision
        if self.comparison.errors and self._may_gain_once_measured:
            return "unsettled"
        tested = decision.loss or decision.saving or decision.gain
        # Only a gain can pay for a break, and one that is found after the gain was proved may outweigh it.
        pays_for_a_break = tested is decision.gain and self.question.objective.gains(self.comparison)
        outweighed = self.comparison.broken and not pays_for_a_break
        if tested is None or tested.standing == "none" or outweighed or self.comparison.errors:
            return "unproved" if self._leads else "nothing"
        if tested.standing != "shown" or self.untested_cuts:
            return "unsettled"
        return "new tasks" if tested is decision.on_new_tasks else "own tasks"

    @property
    def _leads(self) -> bool:
        objective = self.question.objective
        saves_without_harm = objective.margin is not None and not self.comparison.regressed
        has_led = self.led_at_the_gate or bool(self.question.claimed)
        return has_led or saves_without_harm or objective.gains(self.comparison)

    @property
    def _may_gain_once_measured(self) -> bool:
        """Errors that only the candidate has are its own fault, and another try will not mend them."""
        comparison = self.comparison
        own_fault = all(side == "candidate" for side, _ in comparison.failures.values())
        looks_better = comparison.net_gain or bool(self.decision.loss or self.decision.saving)
        return self.question.objective.gated and looks_better and not own_fault

    @property
    def conclusion(self) -> Conclusion:
        return conclude(self.harm, self.gained)

    @property
    def verdict(self) -> Verdict | None:
        return self.conclusion.verdict

    @property
    def advice(self) -> Advice:
        return self.conclusion.advice

    @property
    def exit_code(self) -> int:
        return self.conclusion.exit_code

    @property
    def may_be_staged(self) -> bool:
        return self.exit_code == 0 and self.gained != "nothing"

    @property
    def tradable(self) -> bool:
        """Whether its breaks alone stand in its way, so that `--allow-regressions` would stage it."""
        comparison = self.comparison
        blocked = self.harm in ("break", "doubt")
        return blocked and self.gained != "nothing" and not (comparison.pure_loss or comparison.errors)
