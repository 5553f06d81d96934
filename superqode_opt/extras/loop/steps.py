"""`loop`: a coding agent proposes, and this keeps the candidates. `loop_eval` scores them."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text, write_atomically
from superqode_opt.core.text import printable
from superqode_opt.extras.loop.state import LoopCandidate, LoopState, StateFile, StopRules, Trace
from superqode_opt.extras.loop.status import LoopStatus, status_of
from superqode_opt.tasks.examples import SINGLE_TASK, load_examples

MAX_CANDIDATE_BYTES = 10 * MEGABYTE
AGENT_SKILL = Path(__file__).parents[2] / "data" / "skills" / "superqode-opt" / "SKILL.md"


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    state: Path
    seed: Path
    objective: str
    dataset: Path | None = None
    force: bool = False


@dataclass(frozen=True, slots=True)
class Evaluated:
    """A candidate with its latest traces."""

    candidate: LoopCandidate
    traces: tuple[Trace, ...]
    examples: Mapping[str, str]


def init(options: InitOptions, rules: StopRules) -> LoopStatus:
    tasks = load_examples(options.dataset) if options.dataset else (SINGLE_TASK,)
    state = LoopState(
        loop_id=uuid.uuid4().hex,
        objective=printable(options.objective),
        seed_path=printable(str(options.seed.absolute())),
        rules=rules,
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
    return status_of(state)


def mutate(path: Path, candidate: Path, parent: int | None, why: str) -> LoopCandidate:
    text, file = read_text(candidate, MAX_CANDIDATE_BYTES), StateFile(path)
    with file.locked():
        state = file.read()
        if twin := next((each for each in state.candidates if each.text == text), None):
            raise InputError.at(candidate, None, f"is the same as candidate {twin.id}. Try a different edit.")
        parent = status_of(state).next_parent if parent is None else state.candidate(parent).id
        added = LoopCandidate(id=len(state.candidates), parent=parent, why=printable(why), text=text)
        file.write(state.model_copy(update={"candidates": (*state.candidates, added)}))
    return added


def status(path: Path, overrides: Mapping[str, object]) -> LoopStatus:
    state = StateFile(path).read()
    return status_of(state, state.rules.model_copy(update=overrides))


def traces(path: Path, last: int | None, candidate_id: int | None) -> tuple[list[Evaluated], LoopStatus]:
    """The newest first."""
    state = StateFile(path).read()
    latest = state.latest
    numbers = sorted(latest, reverse=True) if candidate_id is None else [state.candidate(candidate_id).id]
    shown = [Evaluated(state.candidates[n], latest[n].traces, state.tasks) for n in numbers if n in latest]
    return shown[:last], status_of(state)


def export(path: Path, output: Path | None, candidate_id: int | None, force: bool) -> LoopCandidate:
    state = StateFile(path).read()
    number = status_of(state).best_id if candidate_id is None else candidate_id
    if number is None:
        raise InputError("No candidate has a score yet. Run `loop eval`, or give --candidate-id.")
    candidate = state.candidate(number)
    if output:
        if _same_file(output, path):
            raise InputError.at(output, None, "is the state file. Give another --output.")
        if _same_file(output, Path(state.seed_path)) and not force:
            raise InputError.at(
                output, None, "is the seed's own file. Give another --output, or --force to replace it."
            )
        write_atomically(output, candidate.text)
    return candidate


def install_skill(folder: Path, force: bool) -> Path:
    """Puts the skill that teaches this loop in a folder of skills."""
    text, target = read_text(AGENT_SKILL, MEGABYTE), folder / AGENT_SKILL.parent.name / AGENT_SKILL.name
    if os.path.lexists(target) and not force and read_text(target, MEGABYTE) != text:
        raise InputError.at(target, None, "already exists, with other text. Give --force to replace it.")
    write_atomically(target, text)
    return target


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
