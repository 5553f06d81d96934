"""An experiment on a scripted runner."""

import pickle
import threading
from collections import Counter

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import PriceQuote
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import ThreadExecutor
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.harness.runner import Runner
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task


def tasks(count):
    return [Task(f"t{number}", f"prompt {number}") for number in range(count)]


class Script(Runner):
    """`answer(text, task's number, times asked before)` gives a bool or an Outcome, or raises."""

    fingerprint = "script"

    def __init__(self, answer, ceiling=0.0):
        self.answer, self.ceiling, self.asked, self._lock = answer, ceiling, Counter(), threading.Lock()

    def roll_out(self, snapshot, task):
        text = snapshot.text
        with self._lock:
            before = self.asked[text, task.id]
            self.asked[text, task.id] += 1
        result = self.answer(text, int(task.id[1:]), before)
        if isinstance(result, bool):
            result = Outcome(task.id, "passed" if result else "failed", float(result))
        if result.status == "error":
            return Rollout(Transcript("", result.usage), error=result.reason or "error")
        return Rollout(Transcript(pickle.dumps(result).hex(), result.usage))

    def grade(self, snapshot, task, rollout):
        if rollout.error:
            return Outcome(task.id, "error", 0.0, rollout.error, usage=rollout.transcript.usage)
        return pickle.loads(bytes.fromhex(rollout.transcript.reply))

    def quote(self, snapshot, task):
        return PriceQuote(self.ceiling / 2, self.ceiling)

    def arm(self, text):
        return Arm(self, Snapshot(text))

    def experiment(self, allowance, *, workers=4, journal=None, monitor=None, **options):
        executor = ThreadExecutor(workers)
        experiment = Experiment(executor, Budget(allowance), journal or Journal(), monitor or Monitor(), **options)
        experiment.scorecards = lambda texts, tasks, phase: experiment.measure(
            list(map(self.arm, texts)), tasks, [phase]
        )
        return experiment
