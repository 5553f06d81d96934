"""The rounds of `tasks draft --harder`: draft, run, have each failure read for fairness, and run it again."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import one_line, trim
from superqode_opt.core.transcript import objects_with, text_of
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.starting.draft_plan import BATCH, DraftPlan, shown_tasks
from superqode_opt.skill.links import show_folder
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.drafts import Ground, HardDraft, HardDrafts
from superqode_opt.tasks.loading import withholding
from superqode_opt.tasks.task import Split

SERIES = "harder"
"""No other command draws from this series, so the samples that chose a task are never evidence for an edit."""
_IDLE_ROUNDS = 2
"""In a row, without one sound draft."""
_SHOWN_TRIES = 60
_SHOWN_EXISTING = 20

Fate = Literal["kept", "passed", "flaky", "unfair", "alike", "unloaded", "error"]


@dataclass(frozen=True, slots=True)
class Try:
    """A draft that was run, and what became of it."""

    id: str
    prompt: str
    fate: Fate
    reason: str
    reply: str = ""
    split: Split | None = None
    """Of one that is kept."""


@dataclass(frozen=True, slots=True)
class _Failure:
    draft: HardDraft
    outcome: Outcome
    checks: frozenset[int]
    """The places of the checks that it has failed in each sample."""

    @property
    def rule(self) -> str:
        """What it fails, for telling kinds of failure apart."""
        first = min(self.checks)
        if first < len(self.draft.grounds):
            return self.draft.grounds[first].place
        return self.outcome.checks[first].id


class Hunt:
    def __init__(
        self,
        plan: DraftPlan,
        drafts: HardDrafts,
        remarks: Sequence[Ground],
        untested: Sequence[str],
        earlier: Sequence[Try],
    ) -> None:
        """`remarks` are the grounds beside the skill itself. `earlier` are the tries of earlier commands."""
        self._plan = plan
        self._drafts = drafts
        self._remarks = remarks
        self._untested = untested
        self._earlier = earlier
        self._kept_for: Counter[str] = Counter()
        self.tries: list[Try] = []
        self.kept: list[HardDraft] = []

    def run(
        self,
        experiment: Experiment,
        arm: Arm,
        drafter: MeteredModel,
        reader: MeteredModel,
        noted: Callable[[str], None],
    ) -> str:
        """Gives the reason why it stopped. What it has found by then stays, whatever is raised."""

        def failures(drafts: Sequence[HardDraft], sample: int) -> list[_Failure]:
            new = [replace(draft.task, setup=self._plan.setup) for draft in drafts]
            tasks = withholding([*self._plan.existing, *new], self._plan.output)
            orders = [Order(arm, task, sample, SERIES) for task in tasks[len(self._plan.existing) :]]
            outcomes = experiment.run(orders, "search")
            found = [self._failure(draft, outcome, sample) for draft, outcome in zip(drafts, outcomes, strict=True)]
            return [each for each in found if each]

        idle = 0
        for number in count(1):
            # Half of the rollouts that are left are kept back, for the second sample of each failure.
            affordable = experiment.budget.left("search") // 2
            size = min(BATCH, self._plan.options.most_tries - len(self.tries))
            if len(self.kept) == self._plan.count:
                return "it found as many as were asked for"
            if not size:
                return "the tries were used up"
            if not affordable:
                return "--max-rollouts was reached"
            if idle == _IDLE_ROUNDS:
                break
            noted(f"round {number}: {len(self.kept)} kept of {len(self.tries)} tried")
            size = min(size, affordable)
            batch = self._drafts.take_at_most(size, drafter.ask(self._drafting_prompt(size)).reply)
            idle = 0 if batch else idle + 1
            fair = {each.draft.task.id: each for each in self._fair(failures(batch, 0), reader)}
            for again in failures([each.draft for each in fair.values()], 1):
                self._keep(replace(again, checks=again.checks & fair[again.draft.task.id].checks))
        return "the model drafted no more sound tasks"

    def _note(self, draft: HardDraft, outcome: Outcome, fate: Fate, reason: str, split: Split | None = None) -> None:
        reply = trim(" ".join(outcome.output.split()), 400)
        self.tries.append(Try(draft.task.id, draft.task.prompt, fate, one_line(reason, 400), reply, split))

    def _failure(self, draft: HardDraft, outcome: Outcome, sample: int) -> _Failure | None:
        """None, with a note of why, where this sample shows no fault of the skill's text."""
        if outcome.status == "error":
            self._note(draft, outcome, "error", outcome.reason)
        elif outcome.passed and sample:
            self._note(draft, outcome, "flaky", "it passed on a second sample")
        elif outcome.passed:
            self._note(draft, outcome, "passed", "it met: " + "; ".join(each.text for each in draft.grounds))
        elif outcome.skill_loaded is False:
            self._note(draft, outcome, "unloaded", "the agent did not load the skill")
        else:
            failed = frozenset(place for place, check in enumerate(outcome.checks) if not check.passed)
            return _Failure(draft, outcome, failed)
        return None

    def _fair(self, failures: Sequence[_Failure], reader: MeteredModel) -> list[_Failure]:
        """One call reads them all. It is a call of its own, so that no writer marks its own work."""
        if not failures:
            return []
        cases = [_as_shown(each) for each in failures]
        reply = reader.ask(render("fairness.md.j2", cases=cases, **self._material(cases))).reply
        rulings = {text_of(each.get("task")): each for each in objects_with("fair", reply)}
        fair = []
        for failure in failures:
            ruling = rulings.get(failure.draft.task.id)
            if ruling is None:
                self._note(failure.draft, failure.outcome, "error", "the reading for fairness gave no ruling on it")
            elif text_of(ruling["fair"]).lower() in ("true", "yes"):
                fair.append(failure)
            else:
                self._note(failure.draft, failure.outcome, "unfair", text_of(ruling.get("reason")))
        return fair

    def _keep(self, failure: _Failure) -> None:
        draft = failure.draft
        known = [*self._plan.existing, *(each.task for each in self.kept)]
        sides = {task.split for task in known if draft.is_related_to(task)}
        sides |= {each.task.split for each in self.kept if each.varies and each.varies in (draft.varies, draft.task.id)}
        if not failure.checks:
            self._note(draft, failure.outcome, "flaky", "its two samples failed different checks")
        elif len(self.kept) == self._plan.count:
            self._note(draft, failure.outcome, "alike", "enough tasks were kept by then")
        elif self._kept_for[failure.rule] >= max(2, self._plan.count // 3):
            self._note(draft, failure.outcome, "alike", f"enough tasks fail on {failure.rule}")
        elif len(sides) > 1:
            self._note(draft, failure.outcome, "alike", "it is like a task on each side of the split")
        else:
            split = sides.pop() if sides else self._side_with_room()
            self._kept_for[failure.rule] += 1
            self.kept.append(replace(draft, task=replace(draft.task, split=split)))
            self._note(draft, failure.outcome, "kept", failure.outcome.reason, split)

    def _side_with_room(self) -> Split:
        """The first failures are held in, since the search learns only from those."""
        held_out = sum(each.task.split == "held-out" for each in self.kept)
        if held_out + 1 <= (len(self.kept) + 1) * self._plan.heldout_fraction:
            return "held-out"
        return "held-in"

    def _drafting_prompt(self, size: int) -> str:
        tries = [each for each in (*self._earlier, *self.shown_tries) if each.fate != "error"][-_SHOWN_TRIES:]
        existing = [f"{task.id}: {one_line(task.prompt, 300)}" for task in shown_tasks(self._plan)[:_SHOWN_EXISTING]]
        # A duplicate's reason may name a held-out task.
        mistakes = dict.fromkeys(each.reason for each in self._drafts.dropped if each.kind != "duplicate")
        start = len(self.tries) % max(1, len(self._untested))
        return render(
            "harder.md.j2",
            count=size,
            tries=[replace(each, prompt=one_line(each.prompt, 400)) for each in tries],
            existing=existing,
            untested=[*self._untested[start:], *self._untested[:start]][:BATCH],
            file_checks="\n".join(json.dumps(check, ensure_ascii=False) for check in self._plan.written_checks),
            mistakes=list(mistakes)[-5:],
            kinds=self._plan.kinds,
            **self._material([repr(tries), *existing, *mistakes]),
        )

    @property
    def shown_tries(self) -> list[Try]:
        """Those that a drafter may see: no task that is held out, and no version of one."""
        held_out = [each.task for each in self.kept if each.task.split == "held-out"]
        hidden = set()
        for draft in self._drafts.kept:
            if isinstance(draft, HardDraft) and any(map(draft.is_related_to, held_out)):
                hidden.add(draft.task.id)
        return [each for each in self.tries if each.id not in hidden]

    def _material(self, quoted: Sequence[str]) -> dict[str, object]:
        """What both prompts start with. The tag is a hash of all that they quote, so that no text can close it."""
        snapshot = self._plan.skill.snapshot
        return {
            "skill": f"{plain(snapshot.text).strip()}\n\n{show_folder(snapshot)}".strip(),
            "remarks": self._remarks,
            "tag": digest(snapshot.digest, *quoted)[:6],
        }


def _as_shown(failure: _Failure) -> str:
    draft = failure.draft
    case = {
        "task": draft.task.id,
        **draft.entry,
        "files": draft.files,
        "grounds": [ground.text for ground in draft.grounds],
        "reply": trim(failure.outcome.shown, 8_000),
        "steps": trim(failure.outcome.trace, 2_000),
        "failed": trim(failure.outcome.reason, 2_000),
    }
    return json.dumps({key: value for key, value in case.items() if value}, ensure_ascii=False, indent=1)
