"""One command's use of the store: which kept rollouts it may take, and keeping each new one before it is graded."""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Literal, Self
from weakref import WeakValueDictionary

from superqode_opt.core.errors import OutOfMoneyError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import GRANT, Usage
from superqode_opt.experiment.arm import Order
from superqode_opt.experiment.executor import RolloutJob, Site
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.store import DAY, Bill, Store, Stored
from superqode_opt.harness.runner import Lack, Runner
from superqode_opt.tasks.judge_check import Judged, statements_of
from superqode_opt.tasks.task import Fingerprints, Task

Reuse = Literal["nothing", "first samples", "all", "the latest"]
"""Of the rollouts of commands that have finished. A search may not take re-runs, since it chooses by the gate.

`the latest` is for grading kept work again, so it does not ask whether the model would still do the same.
"""

IsCurrent = Callable[[Order, str], bool]
"""Whether the provider still answers this order with the model of that version."""

_ANY_COMMAND = "unfinished"
"""The owner of what a command without a run folder has paid for, until it has finished."""
_CAPPED = " capped"
UNFINISHED_SECONDS = 7 * DAY
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".bash", ".rb", ".go", ".rs", ".pl", ".php")
_CLEARED = "Its rollout was cleared from the store before it was graded."
_log = logging.getLogger(__name__)


def bill_subject(runner: Runner, task: Task) -> str:
    """A task costs much the same under any version of a skill."""
    return digest(runner.price_key, task.id, task.prompt)


class Keeper:
    """A context around the command. Unless it ends well, the next one takes up the rollouts that it paid for."""

    def __init__(self, root: Path | None, journal: Journal, reuse: Reuse = "nothing", *, capped: bool = False) -> None:
        """With no `root` it keeps nothing. `capped` says that a cost cap limits the replies."""
        self.store = Store(root)
        self._root = root
        self._journal = journal
        self._reuse = reuse
        self._capped = capped
        self._owner = journal.name or _ANY_COMMAND
        self._started = time.time()
        self._done_with: set[str] = set()
        self._met_an_outage = False
        self._goes_on = False
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._fingerprints = Fingerprints()

    def __enter__(self) -> Self:
        self.store.clear_old()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None and not self._met_an_outage:
            self.let_go()
        self.store.close()

    def let_go(self) -> None:
        """The next command asks anew for what this one has used so far."""
        if self._owner == _ANY_COMMAND:
            self.store.disown(self._done_with)

    def note_outage(self) -> None:
        """The command rides it out, but has not finished."""
        self._met_an_outage = True

    def recall(self, job: RolloutJob, first_try: Outcome | None, is_current: IsCurrent) -> Outcome | None:
        """Gives the job a kept rollout, where one applies. Gives its outcome too, where that needs no further work."""
        if self._root is None:
            return None
        order = job.order
        job.slot = self._slot_of(order)
        if first_try and first_try.rollout and _judge_failed(first_try):
            job.rollout = first_try.rollout  # Only the judge failed, so only the judge is asked again.
            return None
        found = self._find(order, job.slot)
        if found is None:
            return None
        stored, rollout, lack = found
        must_be_current = self._reuse != "the latest" and not self._is_unfinished(stored)
        if must_be_current and not is_current(order, rollout.transcript.model):
            return None
        self._take(stored)
        job.rollout = stored.name
        if stored.owner != self._journal.name:  # Otherwise this run paid for it, and was killed before it knew.
            job.phase = None
        if lack == "nothing":
            return replace(Site().grade(order.arm, order.task, rollout), rollout=stored.name)
        return None

    def has(self, order: Order) -> bool:
        """For a plan: whether this order would cost no rollout."""
        return self._find(order, self._slot_of(order)) is not None

    def _find(self, order: Order, slot: str) -> tuple[Stored, Rollout, Lack] | None:
        kept = self.store.in_slot(slot)
        # A command that stopped at its cap may go on under another kind of cap.
        other_slot = slot.removesuffix(_CAPPED) if self._capped else slot + _CAPPED
        for stored in self.store.in_slot(other_slot):
            if self._reuse == "the latest" or self._is_unfinished(stored):
                kept.append(stored)
        kept.sort(key=lambda stored: -stored.created)
        for stored in kept:
            if self._may_take(stored, order) and (rollout := self._to_grade(stored.name, contents=False)):
                rollout = self.with_rulings(order.task, rollout)
                lack = order.arm.grader(order.task).lacks(rollout)
                if lack != "a rollout":
                    return stored, rollout, lack
        return None

    def work(self, job: RolloutJob, site: Site) -> Outcome:
        """Runs on a worker's thread."""
        is_new = not job.rollout
        if is_new:
            rollout = site.roll_out(job.order.arm, job.order.task)
            usage = rollout.transcript.usage
            if rollout.error and (usage.cost or 0.0) >= GRANT.get():
                raise OutOfMoneyError(rollout.error, usage)
            if not rollout.error:
                job.rollout = self.store.keep(job.slot, self._owner, rollout)
        else:
            rollout = self._to_grade(job.rollout, contents=True) or Rollout(Transcript(""), error=_CLEARED)
        job.usage = rollout.transcript.usage
        outcome = self.grade(job.order, rollout, site)
        new = [result for result in outcome.checks if result.key and result.key not in rollout.grades]
        grades = {result.key: result for result in new if result.kind != Judged.kind}
        if grades and job.rollout:
            self.store.add_grades(job.rollout, replace(rollout, grades={**rollout.grades, **grades}))
        if is_new and job.rollout:
            cost = None if outcome.usage.cost is None else outcome.cost
            self.store.add_bill(bill_subject(job.order.arm.runner, job.order.task), Bill(cost, outcome.seconds))
        if not _judge_failed(outcome):
            self._done_with.add(job.rollout)
        is_void = outcome.status == "error" and not outcome.ungraded
        if is_void or (_judge_failed(outcome) and not is_new):  # The work itself may be what the judge fails on.
            self.store.set_aside(job.rollout)
        return replace(outcome, rollout=job.rollout)

    def grade(self, order: Order, rollout: Rollout, site: Site) -> Outcome:
        """The same work always gets the same rulings, and the judge is asked for them once."""
        task = order.task
        if not (rollout.work and statements_of(task)):
            return site.grade(order.arm, task, rollout)
        with self.grading(task, rollout.work):
            rollout = self.with_rulings(task, rollout)
            outcome = site.grade(order.arm, task, rollout)
            self.keep_rulings(task, rollout, [result for result in outcome.checks if result.key not in rollout.grades])
        return outcome

    def grading(self, task: Task, work: str) -> threading.Lock:
        """Whoever holds it is the only one to ask the judge about this work."""
        with self._lock:
            return self._locks.setdefault(digest(task.prompt, work), threading.Lock())

    def with_rulings(self, task: Task, rollout: Rollout) -> Rollout:
        if not (rollout.work and statements_of(task)):
            return rollout
        rulings = self.store.rulings(digest(self.inputs_of(task), rollout.work))
        return replace(rollout, grades={**rollout.grades, **rulings})

    def keep_rulings(self, task: Task, rollout: Rollout, results: Iterable[CheckResult]) -> None:
        for result in results:
            if result.kind == Judged.kind:
                self.store.keep_ruling(digest(self.inputs_of(task), rollout.work), result)

    def inputs_of(self, task: Task) -> str:
        """The fingerprint of all that the agent was given."""
        return self._fingerprints.of(replace(task, checks=(), marks=()))

    def reply(self, slot: str, ask: Callable[[], Transcript]) -> Transcript:
        """A helping model's reply, which an unfinished command may have paid for. A run has its journal for that."""
        if self._owner != _ANY_COMMAND:
            return ask()
        for stored in filter(self._is_unfinished, self.store.in_slot(slot)):
            if rollout := self.store.rollout(stored.name):
                self._take(stored)
                return replace(rollout.transcript, usage=Usage())
        transcript = ask()
        self._done_with.add(self.store.keep(slot, self._owner, Rollout(transcript)))
        return transcript

    def _may_take(self, stored: Stored, order: Order) -> bool:
        if self._is_unfinished(stored):
            return True
        if stored.created >= self._started:
            return False
        return self._reuse in ("all", "the latest") or (self._reuse == "first samples" and order.cacheable)

    def _is_unfinished(self, stored: Stored) -> bool:
        if stored.owner != self._owner or stored.created >= self._started:
            return False
        return self._owner != _ANY_COMMAND or stored.created > self._started - UNFINISHED_SECONDS

    def _take(self, stored: Stored) -> None:
        if stored.owner != _ANY_COMMAND:
            return
        self._done_with.add(stored.name)
        if not self._goes_on and self._reuse == "nothing":
            _log.warning("Going on with what an unfinished command has paid for.")
        self._goes_on = True

    def _to_grade(self, name: str, *, contents: bool) -> Rollout | None:
        """A check that could not grade gets another try: what it lacked may be there now."""
        rollout = self.store.rollout(name, with_contents=contents)
        return rollout and replace(rollout, faults={})

    def _slot_of(self, order: Order) -> str:
        runner = order.arm.runner
        parts = [runner.rollout_key(order.arm.snapshot, order.task), *order.key[1:]]
        is_shared = self._reuse != "nothing" or self._owner == _ANY_COMMAND
        if runner.runs_project_code and is_shared:
            parts.append(self._sources)
        return digest(*parts) + (_CAPPED if self._capped else "")

    @cached_property
    def _sources(self) -> str:
        """All of the project's code: following imports would miss dynamic ones, and those of other languages."""
        root = self._root or Path()
        found = []
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
            if "pyvenv.cfg" in names:
                folders.clear()
            for file in (Path(folder, name) for name in names if name.endswith(_SOURCE_SUFFIXES)):
                with suppress(OSError):  # The command could not read it either.
                    if file.is_file():
                        found.append(f"{file.relative_to(root)} {hashlib.sha256(file.read_bytes()).hexdigest()}")
        return digest(*sorted(found))


def _judge_failed(outcome: Outcome) -> bool:
    return outcome.ungraded and outcome.judge_usage is not None
