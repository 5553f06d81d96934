"""Running tasks with versions of a spec: each text gets a harness of its own."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from superqode_opt.core.errors import CancelledError, FatalError, InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.grader import Grader
from superqode_opt.harness.harness import Harness, build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.runner import Readiness, Runner
from superqode_opt.harness.spec.changes import running_agents
from superqode_opt.harness.spec.loading import parse_spec
from superqode_opt.harness.spec.schema import WorkflowSection
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

_MOST_IDLE = 4
"""Each open harness holds sockets."""


class SpecRunner(Runner):
    """A Runner whose snapshot is a whole spec. `path` is where the spec's `inherits` starts from."""

    def __init__(
        self, path: Path, baseline_text: str, options: HarnessOptions, bounded: bool = False, tasks: Sequence[Task] = ()
    ) -> None:
        self._path = path
        self._baseline_text = baseline_text
        self._options = options
        self._bounded = bounded
        self._built = lru_cache(maxsize=16)(self._build)
        self._open: dict[str, Harness] = {}
        self._users: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._closed = False
        self.baseline = build_harness(parse_spec(baseline_text, path), options, bounded=bounded, tasks=tasks)

    @property
    def fingerprint(self) -> str:
        """A candidate may set any agent running, so the skills of them all count."""
        spec = parse_spec(self._baseline_text, self._path)
        chained = spec.model_copy(update={"workflow": WorkflowSection(mode="chain")})
        everyone = build_harness(chained, self._options, bounded=self._bounded)
        return digest(
            spec.model_dump_json(exclude={"optimization": {"edit"}}), self.baseline.fingerprint, everyone.fingerprint
        )

    def readiness(self, snapshot: Snapshot) -> Readiness:
        return self.baseline.readiness(Snapshot())

    def harness_for(self, text: str) -> Harness:
        return self._built(text)

    def is_rerouted(self, text: str) -> bool:
        """Whether that version runs on another runtime or model than the baseline."""
        return self._routing(text) != self._routing(self._baseline_text)

    def open(self) -> None:
        self._closed = False
        with self._using(self._baseline_text):
            pass

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        text = snapshot.text
        try:
            with self._using(text) as harness:
                return harness.roll_out(Snapshot(), task)
        except (InputError, FatalError) as error:
            # A model that only this candidate uses may lack its key or its server. That must not end the run.
            if not self.is_rerouted(text):
                raise
            return Rollout.failed(error)

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        return self.harness_for(snapshot.text).grade(Snapshot(), task, rollout)

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        return self.harness_for(snapshot.text).grader(Snapshot(), task)

    def rollout_key(self, snapshot: Snapshot, task: Task) -> str:
        return self.harness_for(snapshot.text).rollout_key(Snapshot(), task)

    @property
    def runs_project_code(self) -> bool:
        return self.baseline.runs_project_code

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote | None:
        return self.harness_for(snapshot.text).quote(Snapshot(), task)

    def close(self) -> None:
        with self._lock:
            harnesses = self._open
            self._open = {}
            self._closed = True
        for harness in harnesses.values():
            harness.close()

    def _build(self, text: str) -> Harness:
        """A candidate may change the model, and never the judge or the played user."""
        if text == self._baseline_text:
            return self.baseline
        spec = parse_spec(text, self._path)
        return build_harness(
            spec, self._options, bounded=self._bounded, judge=self.baseline.judge, player=self.baseline.player
        )

    def _routing(self, text: str) -> object:
        spec = parse_spec(text, self._path)
        return spec.runtime, spec.model_policy, {agent.model for agent in running_agents(spec)}

    @contextmanager
    def _using(self, text: str) -> Iterator[Harness]:
        with self._lock:
            if self._closed:
                raise CancelledError("The run was stopped.")
            if (harness := self._open.pop(text, None)) is None:
                harness = self._build(text)
                harness.open()
            for idle in [other for other in self._open if not self._users[other]][:-_MOST_IDLE]:
                if runtime := self._open.pop(idle).runtime:
                    runtime.close()  # Closing the whole harness would end the other harnesses' processes too.
            self._open[text] = harness
            self._users[text] += 1
        try:
            yield harness
        finally:
            with self._lock:
                self._users[text] -= 1
