"""One padded skill with its simulated model, and the truth about a shorter version."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.referee.world import RULE, Model, World
from benchmarks.shrink.padding import UNTESTED_RULES, padded
from superqode_opt.core.usage import estimate_tokens

RECORDED = Path(__file__).parents[3] / "shared" / "data" / "recorded-outcomes" / "outcomes.csv"
_SLIPS = 0.1
"""How often the simulated writer drops a rule that it should keep."""


@dataclass(frozen=True)
class Setting:
    name: str
    lines: int = 200
    rates: tuple[float, ...] = (0.95,)
    """Each task passes at one of these, where the skill states what it needs."""
    length_hurts: bool = True
    """As in the referee, where 200 lines cost 28 points. A shrink is then a gain, which makes its proof easy."""
    all_rules: bool = False


@dataclass(frozen=True)
class Result:
    passed: bool
    """The method's own gate."""
    advised: bool
    saved: float
    loses_needed: bool
    loses_untested: bool
    rollouts: int
    searched: int = 0


def recorded_rates(path: Path) -> tuple[float, ...]:
    """Of the tasks that a real agent's seed skill passes at least half of the time."""
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["run"] == "tau2-search" and row["version"] == "seed"]
    return tuple(rate for row in rows if (rate := int(row["passes"]) / int(row["trials"])) >= 0.5)


class Simulation:
    def __init__(self, setting: Setting, seed: int) -> None:
        self.world = World(seed, noise=0.0, line_noise=World.line_noise if setting.length_hurts else 0.0)
        self.skill = padded(self.world.perfect() if setting.all_rules else self.world.seed_skill, setting.lines, seed)
        self._rng, self._model = Random(f"{seed} shrink"), Model(self.world)
        self._rates = {task.prompt: self._rng.choice(setting.rates) for task in self.world.tasks}
        self.rollouts = 0

    def answer(self, skill: str, prompt: str) -> str:
        self.rollouts += 1
        if self._rng.random() >= self._rates[prompt]:
            return "The reply was sent back."
        return self._model.answer([{"content": skill}, {"content": prompt}])

    def reflect(self, prompt: str) -> str:
        """A careless writer, who cuts some passages short, and a lazy reader, who approves of everything."""
        passages = re.findall(r'(?s)<passage-\w+ number="(\d+)"[^\n]*\n(.*?)\n</passage', prompt)
        if '"same"' in prompt:
            return json.dumps({"passages": [{"passage": number, "same": True} for number, _ in passages]})
        slips = [(number, text) for number, text in passages if '"text"' in prompt and self._rng.random() < _SLIPS]
        return json.dumps({"passages": [{"passage": number, "text": "- Take care."} for number, _ in slips]})

    def rewrite(self) -> str:
        """One whole rewrite. It knows filler from rules without fail, and drops a rule only by a slip."""
        rules = [rule for rule in (*RULE.values(), *UNTESTED_RULES) if rule in self.skill]
        head = self.skill.partition("## Notes")[0]
        return head + "".join(f"- {rule}.\n" for rule in rules if self._rng.random() >= _SLIPS)

    def result(self, text: str, *, passed: bool, advised: bool, searched: int = 0) -> Result:
        lost = set(self.world.solved(self.skill)) - set(self.world.solved(text))
        saved = 1 - estimate_tokens(text) / estimate_tokens(self.skill)
        untested = any(rule not in text for rule in UNTESTED_RULES)
        return Result(passed, advised, saved, bool(lost), untested, self.rollouts, searched)
