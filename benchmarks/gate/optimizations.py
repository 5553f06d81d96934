"""Whole runs of `skills optimize` on seven noisy tasks, with only the HTTP call replaced."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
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

Rates = Sequence[float]
"""For each task, the chance that it passes."""


@dataclass
class _Backend:
    """The proposer writes gibberish or, where the rule helps, the rule."""

    model: Model
    without_rule: Rates
    with_rule: Rates
    rng: Random

    def complete(self, request: Request) -> Transcript:
        if self.model.name == "reflector":
            gibberish = " ".join("".join(self.rng.choices("bdfgklmnprstvz", k=5)) for _ in range(4))
            text = _RULE if self.with_rule != self.without_rule else f"{gibberish}."
            reply = json.dumps({"edits": [{"op": "append", "text": text, "why": "It may help."}]})
        else:
            rates = self.with_rule if _RULE in request.system else self.without_rule
            task = next(at for at, topic in enumerate(_TOPICS) if topic in request.messages[-1].content)
            result = "approved" if self.rng.random() < rates[task] else "sent back"
            reply = f"Note {self.rng.randrange(10**6)} is {result}."
        return Transcript(reply, Usage(calls=1))

    def close(self) -> None:
        pass


def optimize(without_rule: Rates, with_rule: Rates, seed: str) -> RunRecord:
    tasks = [{"id": topic, "prompt": f"Write the {topic} note.", "expect_contains": "approved"} for topic in _TOPICS]
    rng = Random(seed)
    return optimize_on(lambda model: _Backend(model, without_rule, with_rule, rng), _SKILL, tasks)


def tables(trials: int, seeds: str) -> Iterator[Table]:
    headings = ("the proposer writes", "`adopt` or `trade`", "`measure`", "`keep`", "rollouts", "in 19 runs of 20")
    table = Table("Whole optimizations on 7 tasks, with none held out.", headings)

    def row(name: str, before: Rates, after: Rates) -> tuple[float, float, int]:
        """Gives the share that is advised, and the mean and the high number of rollouts."""
        records = (optimize(before, after, f"{seeds} {name} {number}") for number in range(trials))
        advice, rollouts = zip(*((record.advice, record.total_rollouts) for record in records), strict=True)
        counts = Counter(advice)
        shares = [count / trials for count in (counts["adopt"] + counts["trade"], counts["measure"], counts["keep"])]
        high = sorted(rollouts)[math.ceil(0.95 * trials) - 1]
        table.rows.append((name, *(f"{share:.1%}" for share in shares), f"{fmean(rollouts):.0f}", high))
        return shares[0], fmean(rollouts), high

    advised, mean, high = row("the rule that 3 tasks lack; 5% noise", [0.05] * 3 + [0.95] * 4, [0.95] * 7)
    table.expect("the share of missing rules advised", advised, least=0.95)
    table.expect("the mean rollouts for a missing rule", mean, most=40)
    table.expect("the rollouts for a missing rule in 19 runs of 20", high, most=90)
    advised, _, _ = row("a rule that lifts every task from 30% to 70%", [0.3] * 7, [0.7] * 7)
    table.expect("the share of real gains advised", advised, least=0.85)
    advised, _, _ = row("gibberish; every task passes 60% of the time", [0.6] * 7, [0.6] * 7)
    table.expect("the share of gibberish advised", advised, most=0.03)
    yield table
