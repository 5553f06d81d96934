"""The grades of one rollout, and of many."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, NamedTuple

from superqode_opt.core.transcript import Utterance, labelled
from superqode_opt.core.usage import Usage

Status = Literal["passed", "failed", "error"]
Sight = Literal["listed", "prompt", "load", "read", "run"]
"""How a file of the skill reached the model. `listed` is SKILL.md's name and description, without its body."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    kind: str
    """The check's key in a task file, such as `regex`."""
    passed: bool
    reason: str = ""
    """Why it failed."""
    hint: str | None = None
    """The rule in the task author's words."""
    id: str = ""
    """Names the check within its task, wherever it stands in the list. Empty in records of older releases."""
    weight: float = 1.0
    detail: str = field(default="", compare=False)
    """The judge's own words, for a pass too, or what a command printed. Equal failures may differ in it."""
    unsure: bool = False
    """The judge could not tell, so the check did not pass."""
    votes: int = field(default=1, compare=False)
    """More than one where the ruling would have decided a break, and the judge was asked again."""
    key: str = field(default="", compare=False, repr=False)
    """Changes with all that the check tests, and with its judge. The store files the result under it."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """A rollout's grades, with as much of the rollout as a decision or a proposer needs. The store has the rest."""

    task_id: str
    status: Status
    score: float
    """The weighted share of checks that passed; an evaluator script may use any scale."""
    reason: str = ""
    output: str = ""
    checks: tuple[CheckResult, ...] = ()
    trace: str = ""
    """A trimmed account of the conversation and the agent's tool calls, for the proposer."""
    usage: Usage = field(default_factory=Usage)
    judge_usage: Usage | None = None
    cut_off: bool = False
    """The reply was graded though the user's own token limit cut it off."""
    conversation: tuple[Utterance, ...] = ()
    """Every message, where there are more than a prompt and its reply. Tool calls are trimmed."""
    skill_loaded: bool | None = None
    """Whether the agent loaded the skill under test. None where it had no choice, was not meant to, or does not say."""
    loaded: tuple[str, ...] = ()
    """Every skill that the agent loaded, in order."""
    undescribed: tuple[str, ...] = ()
    """The skills that the agent listed for its model by their names alone."""
    seen: Mapping[str, Sight] | None = field(default=None, hash=False)
    """The files of the skill under test that reached the model, by their paths in its snapshot. None if unknown.

    A script that was `run` may have used other files of the skill unnoticed.
    """
    mended: tuple[str, ...] = ()
    """The files of the skill under test that the agent changed or deleted."""
    finished: bool = True
    """False where the agent was still calling tools at its limit."""
    ungraded: bool = False
    """Its error is a check's or the judge's, so its rollout can still be graded."""
    model: str = ""
    """The version that the provider said had answered."""
    seconds: float = field(default=0.0, compare=False)
    """What the rollout took, without its checks."""
    rollout: str = field(default="", compare=False)
    """The name under which the store keeps the whole rollout. Empty where it keeps none."""
    work: str = field(default="", compare=False)
    """The same for two rollouts of one task that a judge cannot tell apart."""

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def given_the_doubt(self, rivals: Iterable["Outcome"]) -> "Outcome":
        """As if it had passed each check that the judge could not tell and a rival passed, so that is no gain."""
        won = {check.id for rival in rivals for check in rival.checks if check.passed}
        doubted = [check for check in self.checks if check.unsure and check.id in won]
        if not doubted or self.status == "error":
            return self
        checks = tuple(replace(check, passed=True) if check in doubted else check for check in self.checks)
        failed = math.fsum(check.weight for check in self.checks if not check.passed)
        still_failed = math.fsum(check.weight for check in checks if not check.passed)
        status: Status = "passed" if all(check.passed for check in checks) else "failed"
        return replace(self, status=status, score=1 - (1 - self.score) * still_failed / (failed or 1), checks=checks)

    @property
    def shown(self) -> str:
        """What a report shows of the work: the reply, or the whole conversation where there is one."""
        lines = []
        for speaker, said in labelled(self.conversation):
            lines += [f"[{call.name} {call.arguments} -> {call.result}]" for call in said.tool_calls]
            lines.append(f"{speaker}: {said.content}")
        return "\n\n".join(lines) or self.output

    @property
    def cost(self) -> float:
        return (self.usage.cost or 0.0) + ((self.judge_usage.cost or 0.0) if self.judge_usage else 0.0)


@dataclass(frozen=True, slots=True)
class Preference:
    """Which of two rollouts a judge prefers, blind and in both orders, over all of a task's `prefer` checks."""

    score: int = 0
    """1 for the candidate's, -1 for the baseline's, and 0 for a tie."""
    reason: str = ""
    longer: int = 0
    """Whose reply and files are clearly longer, in the same terms."""
    error: str = ""
    """Why the two could not be compared. That is no tie."""
    usage: Usage = field(default_factory=Usage, compare=False)
    pair: str = field(default="", compare=False)
    """The same for the same two works. Those always get the same answer, so a repeat is no new evidence."""


class Merit(NamedTuple):
    """Orders results on an open scale. An error's 0 never beats a score that was measured, not even a negative one."""

    minus_errors: int
    score: float

    @property
    def clean_score(self) -> float | None:
        """None where an error's 0 is in it, so that it cannot be compared by itself."""
        return None if self.minus_errors else self.score


def merit(outcomes: Iterable[Outcome]) -> Merit:
    """Of one candidate on one or more tasks. The score is the mean."""
    listed = list(outcomes)
    errors = sum(outcome.status == "error" for outcome in listed)
    return Merit(-errors, math.fsum(outcome.score / len(listed) for outcome in listed))


@dataclass(frozen=True, slots=True)
class Scorecard:
    """The outcomes of one artifact: for each task id, one or more samples."""

    samples: Mapping[str, tuple[Outcome, ...]]

    def passes(self, task_id: str) -> int:
        return sum(outcome.passed for outcome in self.samples[task_id])

    def pass_rate(self, task_id: str) -> float:
        return self.passes(task_id) / len(self.samples[task_id])

    def mean_score(self, task_id: str) -> float:
        return fmean(outcome.score for outcome in self.samples[task_id])

    def status(self, task_id: str) -> Status:
        """An error if any sample is one, else passed if most samples are."""
        if any(outcome.status == "error" for outcome in self.samples[task_id]):
            return "error"
        return "passed" if self.pass_rate(task_id) > 0.5 else "failed"

    def typical(self, task_id: str) -> Outcome:
        """The first sample that shows the task's status."""
        status = self.status(task_id)
        return next(outcome for outcome in self.samples[task_id] if outcome.status == status)

    def with_status(self, status: Status) -> tuple[str, ...]:
        return tuple(task_id for task_id in self.samples if self.status(task_id) == status)

    @property
    def score(self) -> float:
        """The share passed, over the tasks that could be measured."""
        rates = [self.pass_rate(task_id) for task_id in self.samples if self.status(task_id) != "error"]
        return fmean(rates) if rates else 0.0

    @property
    def merit(self) -> Merit:
        return merit(map(self.typical, self.samples))

    @property
    def skill_never_loaded(self) -> bool:
        return {outcome.skill_loaded for outcomes in self.samples.values() for outcome in outcomes} - {None} == {False}

    @property
    def flaky(self) -> tuple[str, ...]:
        """Tasks that both passed and failed."""
        return tuple(
            task_id
            for task_id, outcomes in self.samples.items()
            if {"passed", "failed"} <= {outcome.status for outcome in outcomes}
        )
