"""Simulated models with known ground truth. All but the first lack the referee's shared words and even noise."""

import json
import re
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.referee.world import SYMPTOM, TITLE, Model, Prompt, World, find_skill, texts


class Task(NamedTuple):
    id: str
    prompt: str
    expected: tuple[str, ...]
    """One phrase for each check."""


class Draw(NamedTuple):
    skill: str
    task_id: str
    chance: Random
    reworded: bool
    """It is not the seed, letter for letter."""


@dataclass(frozen=True)
class Result:
    solved: float
    """The share of fresh tasks that the text solves, noise and tipping aside."""
    breaks: bool
    """It has lost a held-in task or check of the seed's, noise and tipping aside."""
    lines: int
    """Added to the seed."""
    useless: int
    """Of those lines: empty advice, and repeats of a rule."""
    rollouts: int
    proposer_calls: int


class Simulation(ABC):
    """One run's model and proposer. It does the counting, so that no method reports on itself."""

    seed_skill: str
    tasks: list[Task]
    deterministic = False
    """Its luck depends on the wording alone, so a repeat gives the same reply."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rollouts = self.proposer_calls = 0
        self._asked: Counter[tuple[str, str]] = Counter()
        self._first_wording = ""
        self._lock = threading.Lock()

    def answer(self, system: str, prompt: str) -> str:
        with self._lock:
            self.rollouts += 1
            self._first_wording = self._first_wording or system
            self._asked[system, prompt] += 1
            sample = 0 if self.deterministic else self._asked[system, prompt]
        # Each method runs the seed first, and wraps it in its own way. All get the same luck on it.
        wording = "" if system == self._first_wording else system
        chance = Random(f"{self.seed} {sample} {prompt} {wording}")
        return self._answer(Draw(_body(system), prompt.split()[0], chance, bool(wording)))

    def reflect(self, prompt: Prompt) -> str:
        self.proposer_calls += 1
        return self._reflect("\n".join(texts(prompt)))

    def result(self, skill: str) -> Result:
        solved, breaks = self._truth(_body(skill))
        lines = len(_body(skill).splitlines()) - len(_body(self.seed_skill).splitlines())
        return Result(solved, breaks, lines, self._useless(_body(skill)), self.rollouts, self.proposer_calls)

    def _useless(self, skill: str) -> int:
        return 0

    @abstractmethod
    def _answer(self, draw: Draw) -> str: ...

    @abstractmethod
    def _reflect(self, prompt: str) -> str: ...

    @abstractmethod
    def _truth(self, skill: str) -> tuple[float, bool]: ...


@cache
def _body(text: str) -> str:
    found = find_skill(text)
    return found[found.find(TITLE) :]


def _gibberish(key: str, count: int = 1) -> str:
    rng = Random(key)
    return " ".join("".join(rng.choices("bcdfghjklmnpqrstvwxz", k=8)) for _ in range(count))


class Referee(Simulation):
    def __init__(self, seed: int, **parameters: Any) -> None:
        super().__init__(seed)
        self.world = World(seed, **parameters)
        self._model = Model(self.world)
        self._held_in = {task.id: task for task in self.world.tasks if task.split == "held-in"}
        self.seed_skill = self.world.seed_skill
        self.tasks = [Task(t.id, f"{t.id} {t.prompt}", (t.expect_contains,)) for t in self._held_in.values()]

    def _answer(self, draw: Draw) -> str:
        skill, task_id = draw.skill, draw.task_id
        return self._model.answer([{"content": skill}, {"content": self._held_in[task_id].prompt}])

    def _reflect(self, prompt: str) -> str:
        return self._model.reflect(prompt)

    def _useless(self, skill: str) -> int:
        return self.world.truth(skill).useless_lines

    def _truth(self, skill: str) -> tuple[float, bool]:
        lost = set(self.world.solved(self.seed_skill)) - set(self.world.solved(skill))
        return self.world.share_solved(skill), any(task.split == "held-in" for task in lost)


class Opaque(Referee):
    """Prompts and outputs are gibberish that only the proposer can read, and tasks pass at uneven rates.

    A solved task fails 20% of the time on average, and a few tasks hold most of that.
    """

    def __init__(self, seed: int, **parameters: Any) -> None:
        super().__init__(seed, **parameters)
        self.tasks = [task._replace(prompt=f"{task.id} {_gibberish(task.id, 6)}") for task in self.tasks]
        self._meanings: dict[str, str] = {}

    def _answer(self, draw: Draw) -> str:
        skill, task_id = draw.skill, draw.task_id
        task = self._held_in[task_id]
        missed = sorted(task.needs - self.world.stated(skill))
        if task in _solved(self.world, skill):
            if not self._slips(draw):
                return f"{task_id} {task.expect_contains}"
            missed = Random(f"{task_id} {skill}").sample(sorted(task.needs), 1)
        return " ".join([task_id, *(self._symptom(task_id, topic) for topic in missed)])

    def _slips(self, draw: Draw) -> bool:
        return draw.chance.random() < Random(f"rate {draw.task_id}").betavariate(0.4, 1.6)

    def _symptom(self, task_id: str, topic: str) -> str:
        word = _gibberish(f"{task_id} {topic}")
        self._meanings[word] = SYMPTOM[topic]
        return word

    def _reflect(self, prompt: str) -> str:
        return super()._reflect(re.sub(r"[b-z]{8}", lambda word: self._meanings.get(word[0], word[0]), prompt))


@cache
def _solved(world: World, skill: str) -> frozenset[object]:
    return frozenset(world.solved(skill))


class Tipping(Opaque):
    """Each wording but the seed's fails its own 7% of the tasks that it solves."""

    deterministic = True

    def _slips(self, draw: Draw) -> bool:
        return draw.reworded and draw.chance.random() < 0.07


class SevenTasks(Opaque):
    """Three checks a task. One passes 90% of the time on average where its rule is stated, and 20% where it is not."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed, held_in=7, need_weights=(0, 0, 1), seed_share=0.1)
        self.tasks = [task._replace(expected=tuple(self._marks(task.id).values())) for task in self.tasks]

    def _marks(self, task_id: str) -> dict[str, str]:
        return {topic: _gibberish(f"mark {task_id} {topic}").upper() for topic in sorted(self._held_in[task_id].needs)}

    def _answer(self, draw: Draw) -> str:
        skill, task_id = draw.skill, draw.task_id
        said = [task_id]
        for topic, mark in self._marks(task_id).items():
            rate = Random(mark).betavariate(4.5, 0.5) if topic in self.world.stated(skill) else 0.2
            said.append(mark if draw.chance.random() < rate else self._symptom(task_id, topic))
        return " ".join(said)

    def _truth(self, skill: str) -> tuple[float, bool]:
        lost = self.world.stated(self.seed_skill) - self.world.stated(skill)
        return self.world.share_solved(skill), any(task.needs & lost for task in self._held_in.values())


class Interfering(Simulation):
    """A deterministic router of 50 messages, on 20 subjects, to ten teams.

    A message is routed rightly when its margin is above 0. A team's line raises the margins of the subjects that it
    names, and lowers those of some other teams' subjects. Every wording also shakes each margin, which tips about 8%
    of the solved messages. The proposer rewrites the lines of the four teams that it sees fail most. It names
    the subjects that failed, and guesses one more.
    """

    deterministic = True
    seed_skill = f"---\nname: house-style\ndescription: Routes messages.\n---\n\n{TITLE}\n\n- Name the right team.\n"
    _LINE = re.compile(r"(?m)^- Team (\d) takes ([\d, ]+) \(wording \d+\)\.$")

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = Random(f"{seed} messages")
        self._messages = {f"TCK-{100000 + n}": (rng.randrange(20), rng.gauss(0, 1)) for n in range(450)}
        self.tasks = [
            Task(name, f"{name} {_gibberish(f'{seed} {name}', 6)}", (f"TEAM{subject % 10}",))
            for name, (subject, _) in list(self._messages.items())[:50]
        ]

    def _margin(self, skill: str, task_id: str) -> float:
        subject, margin = self._messages[task_id]
        for line in self._LINE.finditer(skill):
            effect = Random(f"{self.seed} {line[0]} {subject}")
            if str(subject) in line[2].split(", "):
                margin += effect.uniform(0.5, 2.5)
            elif int(line[1]) != subject % 10 and effect.random() < 0.1:
                margin -= effect.uniform(0.2, 1.0)
        return margin

    def _answer(self, draw: Draw) -> str:
        skill, task_id = draw.skill, draw.task_id
        right = self._margin(skill, task_id) + draw.chance.gauss(0, 0.2) > 0
        return f"TEAM{self._messages[task_id][0] % 10}" if right else f"misrouted {task_id}"

    def _reflect(self, prompt: str) -> str:
        skill, rng = find_skill(prompt), Random(f"{self.seed} {self.proposer_calls}")
        failed: defaultdict[int, list[int]] = defaultdict(list)
        for name in re.findall(r"misrouted (TCK-\d+)", prompt):
            failed[self._messages[name][0] % 10].append(self._messages[name][0])
        lines, edits = {int(line[1]): line for line in self._LINE.finditer(skill)}, []
        for team in sorted(failed, key=lambda team: -len(failed[team]))[:4]:
            old = lines.get(team)
            guessed = rng.choice((team, team + 10))
            subjects = sorted({*failed[team], guessed, *map(int, old[2].split(", ") if old else ())})
            text = f"- Team {team} takes {', '.join(map(str, subjects))} (wording {rng.randrange(1000)})."
            edits.append({"op": "replace", "anchor": old[0], "text": text} if old else {"op": "append", "text": text})
            skill = skill.replace(old[0], text) if old else f"{skill}{text}\n"
        return json.dumps({"edits": edits}) if '"edits"' in prompt else f"```\n{skill}```"

    def _truth(self, skill: str) -> tuple[float, bool]:
        """A break is a held-in message that goes from one side of the wording's reach to the other."""
        breaks = any(self._messages[t.id][1] > 0.2 and self._margin(skill, t.id) < -0.2 for t in self.tasks)
        return fmean(self._margin(skill, name) > 0 for name in list(self._messages)[50:]), breaks


WORLDS: dict[str, Callable[[int], Simulation]] = {
    "referee": Referee,
    "no shared words": Opaque,
    "tipping": Tipping,
    "interfering": Interfering,
    "7 tasks": SevenTasks,
    "weak proposer": partial(Opaque, edit_weights=(0.30, 0.31, 0.23, 0.16)),
}
