"""An experiment on a scripted runner."""

import threading
from collections import Counter

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.core.usage import Quote
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import ThreadExecutor
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task


def tasks(count):
    return [Task(f"t{number}", f"prompt {number}") for number in range(count)]


class Script:
    """`answer(text, task's number, times asked before)` gives a bool or an Outcome, or raises."""

    fingerprint = "script"

    def __init__(self, answer, ceiling=0.0):
        self.answer, self.ceiling, self.asked, self._lock = answer, ceiling, Counter(), threading.Lock()

    def run(self, snapshot, task):
        text = snapshot.text
        with self._lock:
            before = self.asked[text, task.id]
            self.asked[text, task.id] += 1
        result = self.answer(text, int(task.id[1:]), before)
        return Outcome(task.id, "passed" if result else "failed", float(result)) if isinstance(result, bool) else result

    def quote(self, snapshot, task):
        return Quote(self.ceiling / 2, self.ceiling)

    def arm(self, text):
        return Arm(self, Snapshot(text))

    def experiment(self, allowance, *, workers=4, journal=None, monitor=None, **options):
        executor = ThreadExecutor(workers)
        experiment = Experiment(executor, Budget(allowance), journal or Journal(), monitor or Monitor(), **options)
        experiment.scorecards = lambda texts, tasks, phase: experiment.measure(
            list(map(self.arm, texts)), tasks, [phase]
        )
        return experiment
