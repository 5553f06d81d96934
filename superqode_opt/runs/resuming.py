"""What a run stores so that it can go on, and what may differ when it does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.text import command_line, flag_of
from superqode_opt.experiment.journal import JOURNAL_VERSION, Journal, read_header
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.replacing import replacing, set_aside
from superqode_opt.runs.run_folder import RunFolder, check_output, find_run, make_folder, reference_to, resume_words

Options = TypeVar("Options", bound=PipelineOptions)

FOLDER_INPUT = "skill's folder"
_FINGERPRINTED_ANEW = ("tasks", "harness spec", "other models")
"""A release may fingerprint these otherwise than the one before."""
_OF_THIS_START = ("live", "force", "resume", "output", "root", "replay")
_MAY_CHANGE = (
    "allow_regressions",
    "max_workers",
    "executor",
    "scheduler",
    "timeout",
    "max_rollouts",
    "max_cost",
    "confirm_rollouts",
)
"""Any other flag would steer the search off its journal. Files may move: their fingerprints are what is compared."""
_SHAPE_THE_SEARCH = ("allow_regressions", "max_rollouts", "max_cost")


@dataclass(frozen=True)
class RunHeader:
    """The journal's first line."""

    command: tuple[str, ...]
    name: str
    created: datetime
    options: dict[str, Any]
    inputs: dict[str, str]
    search_rollouts: int
    started: datetime | None = None
    """`created` to the microsecond, which orders the runs of one second."""
    journal_version: int = JOURNAL_VERSION


@dataclass(frozen=True)
class OpenRun:
    folder: RunFolder
    journal: Journal
    header: RunHeader


def header_of(folder: RunFolder) -> RunHeader:
    try:
        return TypeAdapter(RunHeader).validate_python(read_header(folder.journal))
    except ValidationError:
        raise InputError.at(folder.journal, "line 1", "is damaged. Start a new run.") from None


def stored_options(kind: type[Options], header: RunHeader) -> Options:
    return TypeAdapter(kind).validate_python(header.options)


def with_stored_options(given: Options, command: tuple[str, ...]) -> Options:
    """The options that the run was started with, and those of the given ones that may change."""
    if given.resume is None:
        return given
    folder = find_run(given.root, given.resume)
    header = header_of(folder)
    if header.command != command:
        raise InputError.at(folder.path, None, f"was made by `{' '.join(header.command)}`. Resume it with that.")
    stored = stored_options(type(given), header)
    changes: dict[str, Any] = {}
    for field in fields(given):
        value = getattr(given, field.name)
        before = getattr(stored, field.name)
        if value in (field.default, before):
            continue
        if not (field.name in (*_MAY_CHANGE, *_OF_THIS_START, "skill", "more_skills") or isinstance(value, Path)):
            flag = flag_of(field.name)
            started = f"without {flag}" if before is None or before is False else f"with {flag} {before}"
            problem = f"was started {started}. Leave that flag out, or start a new run."
            raise InputError.at(folder.path, None, problem)
        changes[field.name] = value
    if given.output and given.output.resolve() != folder.path.resolve():
        raise InputError.at(folder.path, None, "goes on in its own folder. Leave --output out.")
    changes["capped_later"] = stored.firm_cap is None
    changes |= {"resume": str(folder.path), "output": None, "live": given.live}
    return replace(stored, **changes)


def as_started(options: Options, header: RunHeader | None) -> Options:
    """A resumed search must retrace its steps, so it keeps the caps and the choice that shaped it."""
    if header is None:
        return options
    return replace(options, **{name: header.options[name] for name in _SHAPE_THE_SEARCH})


def resume_command(job: Optimization, options: PipelineOptions, run: OpenRun, **instead: str) -> str:
    """It repeats the flags that differ from the run's first start, since the journal does not hold them."""
    changed = {name: value for name in _MAY_CHANGE if (value := getattr(options, name)) != run.header.options.get(name)}
    return command_line(*resume_words(job.command, reference_to(run.folder, options.root)), **changed | instead)


def check_run(job: Optimization, options: PipelineOptions) -> RunHeader | None:
    """Raises where the run cannot start or go on. Gives the header of a run that is being resumed."""
    if options.resume is None:
        if options.output:
            inputs = [path for path in (job.artifact.path, job.tasks.path) if path]
            check_output(options.output, force=options.force, inputs=inputs)
        return None
    folder = RunFolder(Path(options.resume))
    header = header_of(folder)
    changed = _changed_inputs(job, header)
    if header.journal_version < JOURNAL_VERSION:
        changed = [name for name in changed if name in header.inputs and name not in _FINGERPRINTED_ANEW]
    if changed:
        problem = f"cannot be resumed: the {' and the '.join(changed)} changed. Undo that, or start a new run."
        raise InputError.at(folder.path, None, problem)
    return header


def _changed_inputs(job: Optimization, header: RunHeader) -> list[str]:
    return [name for name, now in job.inputs.items() if header.inputs.get(name) != now]


def without_doubtful_rollouts(job: Optimization, header: RunHeader | None) -> Optimization:
    """An earlier release's run goes on even where its fingerprints differ, but its rollouts then do not count."""
    if header is None:
        return job
    differing = [name for name in _changed_inputs(job, header) if name in _FINGERPRINTED_ANEW]
    if not differing:
        return job
    warning = (
        f"An earlier release started this run, and the {' and the '.join(differing)} may have changed since. "
        "So its rollouts are drawn again."
    )
    return replace(job, arm_name=digest(*job.inputs.values()), warnings=(*job.warnings, warning))


@contextmanager
def open_run(
    job: Optimization, options: PipelineOptions, resumed: RunHeader | None, search_rollouts: int
) -> Iterator[OpenRun]:
    if resumed and options.resume:
        folder = RunFolder(Path(options.resume))
        with folder.held(), closing(Journal.reopen(folder.journal)) as journal:
            # Errors get another try, except those that the search has already acted on.
            searched = journal.proposals or journal.paid["search"] or journal.paid["winner"]
            # Without a gate an error is a result, and the cap has no room for a second try.
            if job.objective.gated and not options.replay:
                journal.forget_errors(besides=("baseline", "search") if searched else ())
            with replacing(folder, journal):
                yield OpenRun(folder, journal, resumed)
        return
    now = datetime.now(UTC)
    created = now.replace(microsecond=0)
    header = RunHeader(
        job.command, job.artifact.name, created, _to_store(options), dict(job.inputs), search_rollouts, now
    )
    folder = make_folder(options.root, job.artifact.name, options.output)
    with folder.held():
        check_run(job, options)  # Again, under the lock: another run may have finished there since.
        set_aside(folder)
        journal = Journal.create(folder.journal, TypeAdapter(RunHeader).dump_python(header, mode="json"))
        with closing(journal), replacing(folder, journal):
            yield OpenRun(folder, journal, header)


def _to_store(options: PipelineOptions) -> dict[str, Any]:
    paths: dict[str, Any] = {name: value.absolute() for name, value in vars(options).items() if isinstance(value, Path)}
    stored: dict[str, Any] = TypeAdapter(type(options)).dump_python(replace(options, **paths), mode="json")
    return stored
