"""`loop eval`: running the evaluator on one candidate."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import plural
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import on_threads
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal, read_header
from superqode_opt.extras.loop.options import LoopEvalOptions
from superqode_opt.extras.loop.state import Evaluation, LoopCandidate, LoopState, StateFile, Trace
from superqode_opt.extras.loop.status import status_of
from superqode_opt.extras.loop.steps import Evaluated
from superqode_opt.harness.scoring_script import EvaluatorScript, path_warnings, script_versions
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

_log = logging.getLogger(__name__)


def evaluate(options: LoopEvalOptions, monitor: Monitor) -> Evaluated:
    """The state is not locked while the evaluator runs: only the one candidate is claimed."""
    file = StateFile(options.state)
    with ExitStack() as claims:
        with file.locked():
            before = file.read()
            candidate = _claim(file, before, options.candidate_id, claims)
        journal = file.journal(candidate.id)
        traces = _run(before, candidate, journal, options, monitor)
        evaluation = Evaluation(candidate=candidate.id, evaluator=digest(options.evaluator.strip()), traces=traces)
        with file.locked():
            state = file.read()
            if state.loop_id != before.loop_id:
                raise InputError.at(file.path, None, "was started afresh while the evaluator ran. Run it again.")
            state = state.model_copy(update={"evaluations": (*state.evaluations, evaluation)})
            file.write(state)
        journal.unlink(missing_ok=True)
    return Evaluated(candidate, traces, state.tasks, status_of(state))


def _claim(file: StateFile, state: LoopState, asked: int | None, claims: ExitStack) -> LoopCandidate:
    wanted = state.pending[::-1] if asked is None else [state.candidate(asked).id]
    for number in wanted:
        if lock := file.claim(number):
            claims.callback(lock.release)
            return state.candidates[number]
    if wanted:
        raise InputError(f"Another `loop eval` is running candidate {wanted[0]}. Wait for it, then see `loop status`.")
    raise InputError("Every candidate has been evaluated. Add one with `loop mutate`, or give --candidate-id.")


def _run(
    state: LoopState, candidate: LoopCandidate, journal_path: Path, options: LoopEvalOptions, monitor: Monitor
) -> tuple[Trace, ...]:
    runner = EvaluatorScript(
        options.evaluator,
        file_name=Path(state.seed_path).name,
        timeout=options.timeout,
        append_path=True,
        first_iteration=candidate.id,
    )
    runner.open()
    for warning in path_warnings(options.evaluator, append_path=True):
        _log.warning(warning)
    tasks = [Task(name, example) for name, example in state.tasks.items()]
    setting = digest(state.loop_id, runner.fingerprint, *script_versions(options.evaluator))
    with (
        closing(_open_journal(journal_path, setting, afresh=options.candidate_id is not None)) as journal,
        on_threads([runner], options.max_workers) as executor,
    ):
        experiment = Experiment(executor, Budget({"baseline": len(tasks)}), journal, monitor)
        if journal.outcomes:
            _log.warning(
                "An interrupted evaluation had scored %s, which will not run again. To start over: --candidate-id %d.",
                plural(len(journal.outcomes), "example"),
                candidate.id,
            )
        experiment.announce(f"Scoring candidate {candidate.id}")
        outcomes = experiment.run(experiment.first_pass(Arm(runner, Snapshot(candidate.text)), tasks), "baseline")
    return tuple(Trace(task=o.task_id, status=o.status, score=o.score, diagnostics=o.reason) for o in outcomes)


def _open_journal(path: Path, setting: str, *, afresh: bool) -> Journal:
    """That of an interrupted evaluation, where it ran in the same setting. Its errors get another try."""
    if afresh or not path.exists() or read_header(path).get("setting") != setting:
        return Journal.create(path, {"setting": setting})
    journal = Journal.reopen(path)
    journal.forget_errors(besides=())
    return journal
