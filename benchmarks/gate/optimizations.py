"""Whole runs of `skills optimize` on seven noisy tasks, with only the HTTP call replaced."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from statistics import fmean

from benchmarks.gate.table import Table
from benchmarks.search.ours import optimize_on
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import Model, Request
from superqode_opt.runs.record import RunRecord

_SKILL = "---\nname: notes\ndescription: Writes notes.\n---\n\n# Notes\n\nAnswer briefly.\n"
_RULE = "Check the figures before you reply."
_TOPICS = ("apple", "birch", "cedar", "dune", "elm", "fern", "grove")


@dataclass
class _Backend:
    """The proposer writes gibberish or, where the rule helps, the rule."""

    model: Model
    without_rule: float
    with_rule: float
    rng: Random

    def complete(self, request: Request) -> Transcript:
        if self.model.name == "reflector":
            gibberish = " ".join("".join(self.rng.choices("bdfgklmnprstvz", k=5)) for _ in range(4))
            text = _RULE if self.with_rule > self.without_rule else f"{gibberish}."
            reply = json.dumps({"edits": [{"op": "append", "text": text, "why": "It may help."}]})
        else:
            rate = self.with_rule if _RULE in request.system else self.without_rule
            reply = "approved" if self.rng.random() < rate else "sent back"
        return Transcript(reply, Usage(calls=1))

    def close(self) -> None:
        pass


def optimize(without_rule: float, with_rule: float, seed: str) -> RunRecord:
    tasks = [{"id": topic, "prompt": f"Write the {topic} note.", "expect_contains": "approved"} for topic in _TOPICS]
    rng = Random(seed)
    return optimize_on(lambda model: _Backend(model, without_rule, with_rule, rng), _SKILL, tasks)


def tables(trials: int, seeds: str) -> Iterator[Table]:
    headings = ("the proposer writes", "`adopt` or `trade`", "`measure`", "`keep`", "rollouts")
    table = Table("Whole optimizations on 7 tasks, with none held out.", headings)
    cells = (("gibberish; every task passes 60% of the time", 0.6, 0.6), ("a rule that lifts 30% to 70%", 0.3, 0.7))
    for name, before, after in cells:
        records = (optimize(before, after, f"{seeds} {name} {number}") for number in range(trials))
        advice, rollouts = zip(*((record.advice, record.total_rollouts) for record in records), strict=True)
        counts = Counter(advice)
        shares = [count / trials for count in (counts["adopt"] + counts["trade"], counts["measure"], counts["keep"])]
        table.rows.append((name, *(f"{share:.1%}" for share in shares), f"{fmean(rollouts):.0f}"))
        if after > before:
            table.expect("the share of real gains advised", counts["adopt"] / trials, least=0.85)
        else:
            table.expect("the share of gibberish advised", shares[0], most=0.05)
    yield table
