"""The estimate after the first pass against the bill, on whole commands. Each rollout is drawn from a recorded one."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks.gate.recorded import DATA
from benchmarks.gate.table import Table
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.settings import from_keywords
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.budget import default_cap
from superqode_opt.experiment.plan import with_a_proof
from superqode_opt.jobs.table import JOBS, load
from superqode_opt.models.base import Model, Request
from superqode_opt.models.prices import quote_agent_rollout

ROLLOUTS = DATA / "recorded-checks" / "rollouts_with_cost.csv"
_WEAK, _STRONG = "without_skill+docs", "with_skill+docs"
_AGENT = Model("claude", "claude-opus-4-7")
_SKILL = "---\nname: notes\ndescription: Writes notes.\n---\n\n# Notes\n\nAnswer briefly.\n"
_RULE = "Check the figures before you reply."
_MARKS = ("amber", "beryl", "coral", "denim", "ebony", "flint", "garnet", "hazel")
_TOPICS = ("apple", "birch", "cedar", "dune", "elm", "fern", "grove")
_FACTOR = 1.5

Rows = Mapping[tuple[str, str], Sequence[Mapping[str, str]]]
"""By configuration and task."""


class Billed(NamedTuple):
    planned: Plan
    restated: Plan | None
    costs: list[float]
    first_pass: int

    @property
    def is_near(self) -> bool:
        """A run that expects nothing more after its first pass says nothing, so its estimate is that pass."""
        estimate = self.restated.expected_cost if self.restated else sum(self.costs[: self.first_pass])
        return _within((estimate or 0.0) / sum(self.costs))

    @property
    def is_under_the_higher_figure(self) -> bool:
        """That is the one for a run with something to prove."""
        return len(self.costs) <= with_a_proof(self.restated or self.planned)

    @property
    def price_is_near(self) -> bool:
        return _within(fmean(self.costs[: self.first_pass]) / fmean(self.costs))

    @property
    def stays_under_the_default_cap(self) -> bool:
        """With no stored rollout, so on the guess for an agent CLI."""
        guess = quote_agent_rollout(_AGENT)
        assert guess is not None
        return sum(self.costs) <= default_cap(guess.expected * self.planned.expected_rollouts)


def _within(ratio: float) -> bool:
    return 1 / _FACTOR <= ratio <= _FACTOR


class _Listener(Monitor):
    first: Plan
    second: Plan | None = None

    def planned(self, plan: Plan) -> None:
        self.first = plan

    def replanned(self, plan: Plan) -> None:
        self.second = plan


@dataclass
class _Backend:
    """The proposer always writes the rule, which takes the agent from one recorded configuration to another."""

    model: Model
    rows: Rows
    evals: Mapping[str, str]
    configurations: tuple[str, str]
    rng: Random
    costs: list[float]

    def complete(self, request: Request) -> Transcript:
        if self.model.name == "reflector":
            edit = {"op": "append", "text": _RULE, "why": "It may help."}
            return Transcript(json.dumps({"edits": [edit]}), Usage(calls=1))
        topic = next(topic for topic in _TOPICS if topic in request.messages[-1].content)
        row = self.rng.choice(self.rows[self.configurations[_RULE in request.system], self.evals[topic]])
        self.costs.append(float(row["usd"]))
        reply = f"Note {self.rng.randrange(10**6)}: {' '.join(_MARKS[: int(row['checks_passed'])])}"
        return Transcript(reply, Usage(1, int(row["input_tokens"]), int(row["output_tokens"]), self.costs[-1]))

    def close(self) -> None:
        pass


def run(command: str, rows: Rows, configurations: tuple[str, str], seed: str) -> Billed:
    rng = Random(seed)
    evals = dict(zip(_TOPICS, rng.sample(sorted({name for _, name in rows}), len(_TOPICS)), strict=True))
    tasks = []
    for topic, name in evals.items():
        checks = [{"contains": mark} for mark in _MARKS[: int(rows[_STRONG, name][0]["checks"])]]
        tasks.append({"id": topic, "prompt": f"Write the {topic} note.", "checks": checks})
    costs: list[float] = []

    def factory(model: Model, **_: object) -> _Backend:
        return _Backend(model, rows, evals, configurations, rng, costs)

    listener = _Listener()
    with TemporaryDirectory() as folder, patch("superqode_opt.models.connect.factory_of", lambda _: factory):
        root = Path(folder)
        (root / "SKILL.md").write_text(_SKILL)
        (root / "new.md").write_text(f"{_SKILL}{_RULE}\n")
        (root / "tasks.json").write_text(json.dumps({"tasks": tasks}))
        flags: dict[str, Any] = {"baseline": root / "SKILL.md", "candidate": root / "new.md"}
        if command == "skills optimize":
            flags = {"skill": root / "SKILL.md", "reflection_lm": "reflector"}
        flags |= {"tasks": root / "tasks.json", "root": root, "model": "ollama/task", "max_cost": "none"}
        job = JOBS[command]
        job.run(from_keywords(load(job.options), flags | {"live": True, "max_workers": 1}), listener)
    sides = 1 if command == "skills optimize" else 2
    return Billed(listener.first, listener.second, costs, sides * len(_TOPICS))


def tables(trials: int, seeds: str) -> Iterator[Table]:
    title = "The estimate after the first pass, on 7 tasks of Opus 4.7's recorded rollouts."
    if not ROLLOUTS.exists():
        yield Table(f"{title} Skipped: {ROLLOUTS.name} is not here.")
        return
    rows = defaultdict(list)
    with ROLLOUTS.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rows[row["configuration"], row["eval"]].append(row)

    near = f"within a factor of {_FACTOR}"
    headings = ("command", "edit", "rollouts planned", "drawn", "bill", f"estimate {near}", f"price {near}")
    table = Table(title, (*headings, "under the higher figure", "under the default cap"))

    def add_row(command: str, edit: str, runs: Sequence[Billed]) -> float:
        planned = fmean(each.planned.expected_rollouts for each in runs)
        drawn = fmean(len(each.costs) for each in runs)
        bill = fmean(sum(each.costs) for each in runs)
        shares = [
            fmean(each.is_near for each in runs),
            fmean(each.price_is_near for each in runs),
            fmean(each.is_under_the_higher_figure for each in runs),
            fmean(each.stays_under_the_default_cap for each in runs),
        ]
        figures = (f"{planned:.0f}", f"{drawn:.0f}", f"${bill:.0f}", *(f"{share:.0%}" for share in shares))
        table.rows.append((command, edit, *figures))
        return shares[0]

    everything = []
    for command in ("skills optimize", "skillopt check"):
        for edit, configurations in (("helps", (_WEAK, _STRONG)), ("does nothing", (_STRONG, _STRONG))):
            numbers = range(max(1, trials // 4))  # The four rows make one cell.
            runs = [run(command, rows, configurations, f"{seeds} {command} {edit} {number}") for number in numbers]
            add_row(f"`{command}`", edit, runs)
            everything += runs
    table.expect(f"the share of estimates {near} of the bill", add_row("all", "", everything), least=0.9)
    yield table
