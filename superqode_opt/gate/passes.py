"""Whole passes over the tasks, on samples that chose nothing. A saving and a loss are both measured on these."""

from collections.abc import Mapping, Sequence

from superqode_opt.gate.samples import Pair, Sampler, pair_needs
from superqode_opt.tasks.task import Task


class Passes:
    def __init__(
        self, sampler: Sampler, tasks: Sequence[Task], twins: Mapping[str, str], *, enough: int, chosen: bool
    ) -> None:
        """With `enough` held-out tasks, only those run. A first pass that has `chosen` the candidate is left out."""
        self.sampler = sampler
        held_in = {task.id for task in tasks if task.split == "held-in"}
        distinct = [task.id for task in tasks if twins.get(task.id, task.id) == task.id]
        unseen = [task_id for task_id in distinct if task_id not in held_in]
        self.task_ids = unseen if len(unseen) >= enough else distinct
        self.held_out = self.task_ids == unseen
        self._first = {each: [] if chosen and each in held_in else sampler.pairs(each, "") for each in self.task_ids}
        self.free = min(map(len, self._first.values()), default=0)
        """How many passes the first one gives."""
        self.done = 0

    def draw_up_to(self, wanted: int) -> bool:
        """Draws as many of that total as the pool pays for, and says whether that was any."""
        before = self.done
        needs = []
        while self.done < wanted:
            more = []
            for task_id, first in self._first.items():
                more += pair_needs(task_id, "confirm", self.done + 1 - len(first))
            if self.sampler.cost(more) > self.sampler.left["gain"]:
                break
            needs = more
            self.done += 1
        self.sampler.take(needs, "gain")
        return self.done > before

    @property
    def pairs(self) -> list[Pair]:
        found = []
        for task_id, first in self._first.items():
            found += [*first, *self.sampler.pairs(task_id, "confirm")][: self.done]
        return found
