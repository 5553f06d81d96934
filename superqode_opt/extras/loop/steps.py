"""`loop`: a coding agent proposes, and this keeps the candidates. `scoring` scores them."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text, write_atomically
from superqode_opt.core.text import printable
from superqode_opt.extras.loop.options import (
    InstallOptions,
    LoopExportOptions,
    MutateOptions,
    StartOptions,
    StatusOptions,
    TracesOptions,
)
from superqode_opt.extras.loop.state import LoopCandidate, LoopState, StateFile, StopRules, Trace
from superqode_opt.extras.loop.status import CandidateRow, LoopStatus, status_of
from superqode_opt.tasks.loading import SINGLE_TASK, load_examples

MAX_CANDIDATE_BYTES = 10 * MEGABYTE
AGENT_SKILL = Path(__file__).parents[2] / "data" / "skills" / "superqode-opt" / "SKILL.md"


@dataclass(frozen=True)
class Started:
    path: Path
    status: LoopStatus

    def document(self) -> LoopStatus:
        return self.status


@dataclass(frozen=True)
class Added:
    id: int
    parent: int


@dataclass(frozen=True)
class Evaluated:
    """A candidate with its latest traces, and the loop that it stands in."""

    candidate: LoopCandidate
    traces: tuple[Trace, ...]
    examples: Mapping[str, str]
    status: LoopStatus

    @property
    def row(self) -> CandidateRow:
        return self.status.candidates[self.candidate.id]

    def facts(self) -> dict[str, object]:
        traces = [
            {
                "task": trace.task,
                "score": trace.score,
                "error": trace.status == "error",
                "diagnostics": trace.diagnostics,
                "example": self.examples[trace.task],
            }
            for trace in self.traces
        ]
        return asdict(self.row) | {"best": self.row.id == self.status.best_id, "traces": traces}

    def document(self) -> dict[str, object]:
        return self.facts() | {"status": self.status}


@dataclass(frozen=True)
class Traces:
    newest_first: list[Evaluated]

    def document(self) -> dict[str, object]:
        return {"candidates": [each.facts() | {"text": each.candidate.text} for each in self.newest_first]}


@dataclass(frozen=True)
class Exported:
    id: int
    output: Path | None
    text: str | None
    """None where it went to `output`."""


@dataclass(frozen=True)
class Installation:
    path: Path


def init(options: StartOptions) -> Started:
    tasks = load_examples(options.dataset) if options.dataset else (SINGLE_TASK,)
    state = LoopState(
        loop_id=uuid.uuid4().hex,
        objective=printable(options.objective),
        seed_path=printable(str(options.seed.absolute())),
        rules=StopRules(**options.stop_rules),
        tasks={task.id: task.prompt for task in tasks},
        candidates=(LoopCandidate(id=0, parent=None, text=read_text(options.seed, MAX_CANDIDATE_BYTES)),),
    )
    file = StateFile(options.state)
    if _same_file(options.state, options.seed) or (options.dataset and _same_file(options.state, options.dataset)):
        raise InputError.at(options.state, None, "is one of the inputs. Give --state a path of its own.")
    with file.locked(creating=True):
        if options.state.exists() and not options.force:
            raise InputError.at(options.state, None, "already exists. Give another --state, or --force to replace it.")
        file.write(state)
    return Started(options.state, status_of(state))


def mutate(options: MutateOptions) -> Added:
    text = read_text(options.candidate, MAX_CANDIDATE_BYTES)
    file = StateFile(options.state)
    with file.locked():
        state = file.read()
        if twin := next((each for each in state.candidates if each.text == text), None):
            raise InputError.at(options.candidate, None, f"is the same as candidate {twin.id}. Try a different edit.")
        if options.parent is None:
            parent = status_of(state).next_parent
        else:
            parent = state.candidate(options.parent).id
        added = LoopCandidate(id=len(state.candidates), parent=parent, why=printable(options.why), text=text)
        file.write(state.model_copy(update={"candidates": (*state.candidates, added)}))
    return Added(added.id, parent)


def status(options: StatusOptions) -> LoopStatus:
    state = StateFile(options.state).read()
    return status_of(state, state.rules.model_copy(update=options.stop_rules))


def traces(options: TracesOptions) -> Traces:
    state = StateFile(options.state).read()
    latest = state.latest
    numbers = sorted(latest, reverse=True)
    if options.candidate_id is not None:
        numbers = [state.candidate(options.candidate_id).id]
    standing = status_of(state)
    shown = [Evaluated(state.candidates[n], latest[n].traces, state.tasks, standing) for n in numbers if n in latest]
    return Traces(shown[: options.last])


def export(options: LoopExportOptions) -> Exported:
    state = StateFile(options.state).read()
    number = options.candidate_id
    if number is None:
        number = status_of(state).best_id
    if number is None:
        raise InputError("No candidate has a score yet. Run `loop eval`, or give --candidate-id.")
    text = state.candidate(number).text
    output = options.output
    if output is None:
        return Exported(number, None, text)
    if _same_file(output, options.state):
        raise InputError.at(output, None, "is the state file. Give another --output.")
    if _same_file(output, Path(state.seed_path)) and not options.force:
        raise InputError.at(output, None, "is the seed's own file. Give another --output, or --force to replace it.")
    write_atomically(output, text)
    return Exported(number, output, None)


def install_skill(options: InstallOptions) -> Installation:
    """Puts the skill that teaches this loop in a folder of skills."""
    text = read_text(AGENT_SKILL, MEGABYTE)
    target = options.folder / AGENT_SKILL.parent.name / AGENT_SKILL.name
    if os.path.lexists(target) and not options.force and read_text(target, MEGABYTE) != text:
        raise InputError.at(target, None, "already exists, with other text. Give --force to replace it.")
    write_atomically(target, text)
    return Installation(target)


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
