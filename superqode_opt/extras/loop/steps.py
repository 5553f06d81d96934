"""The commands of `loop`. Their reader is usually an agent, so each says what to do next."""

import logging
import os
import uuid
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, digest, read_text, same_file, write_atomically
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, one_line, plural, printable, trim
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import on_threads
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal, read_header
from superqode_opt.extras.loop.state import (
    CandidateRow,
    Evaluation,
    LoopCandidate,
    LoopState,
    LoopStatus,
    StopRules,
    Trace,
    claim,
    companion,
    locked,
    read_state,
    write_state,
)
from superqode_opt.extras.options import (
    InstallOptions,
    LoopEvalOptions,
    LoopExportOptions,
    MutateOptions,
    StartOptions,
    StatusOptions,
    TracesOptions,
)
from superqode_opt.extras.printout import Printout
from superqode_opt.harness.scoring_script import EvaluatorScript, path_warnings, script_versions
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import SINGLE_TASK, load_examples
from superqode_opt.tasks.task import Task
from superqode_opt.views.blocks import Block, Blocks, Heading, Notice, Quote, Table, Text

MAX_CANDIDATE_BYTES = 10 * MEGABYTE
AGENT_SKILL = Path(__file__).parents[2] / "data" / "skills" / "superqode-opt" / "SKILL.md"
_SHOWN_TASKS = 10
_SHOWN_TEXT = 2_000

_log = logging.getLogger(__name__)


def init(options: StartOptions) -> Printout:
    tasks = load_examples(options.dataset) if options.dataset else (SINGLE_TASK,)
    state = LoopState(
        loop_id=uuid.uuid4().hex,
        objective=printable(options.objective),
        seed_path=printable(str(options.seed.absolute())),
        rules=StopRules(**options.stop_rules),
        tasks={task.id: task.prompt for task in tasks},
        candidates=[LoopCandidate(id=0, parent=None, text=read_text(options.seed, MAX_CANDIDATE_BYTES))],
    )
    if same_file(options.state, options.seed) or same_file(options.state, options.dataset):
        raise InputError.at(options.state, None, "is one of the inputs. Give --state a path of its own.")
    with locked(options.state, creating=True):
        if options.state.exists() and not options.force:
            raise InputError.at(options.state, None, "already exists. Give another --state, or --force to replace it.")
        write_state(options.state, state)
    standing = LoopStatus(state)
    started = Text(f"Started {options.state} with {plural(len(tasks), 'task')}. The seed is candidate 0.")
    return Printout([started, *_next_step(standing)], vars(standing))


def mutate(options: MutateOptions) -> Printout:
    text = read_text(options.candidate, MAX_CANDIDATE_BYTES)
    with locked(options.state):
        state = read_state(options.state)
        if twin := next((each for each in state.candidates if each.text == text), None):
            raise InputError.at(options.candidate, None, f"is the same as candidate {twin.id}. Try a different edit.")
        parent = LoopStatus(state).next_parent if options.parent is None else state.candidate(options.parent).id
        number = len(state.candidates)
        state.candidates.append(LoopCandidate(id=number, parent=parent, why=printable(options.why), text=text))
        write_state(options.state, state)
    added = Text(f"Added candidate {number}, from candidate {parent}. Next: `loop eval`.")
    return Printout([added], {"id": number, "parent": parent})


def evaluate(options: LoopEvalOptions, monitor: Monitor) -> Printout:
    """The state is not locked while the evaluator runs: only the one candidate is claimed."""
    with ExitStack() as claims:
        with locked(options.state):
            before = read_state(options.state)
            candidate = claim(options.state, before, options.candidate_id, claims)
        journal = companion(options.state, f"candidate-{candidate.id}.jsonl")
        evaluation = _run_evaluator(before, candidate, journal, options, monitor)
        with locked(options.state):
            state = read_state(options.state)
            if state.loop_id != before.loop_id:
                raise InputError.at(options.state, None, "was started afresh while the evaluator ran. Run it again.")
            state.evaluations.append(evaluation)
            write_state(options.state, state)
        journal.unlink(missing_ok=True)
    standing = LoopStatus(state)
    shown = [*_heading(candidate.id, standing), *_diagnostics(evaluation, state), *_next_step(standing)]
    return Printout(shown, _facts(evaluation, state, standing) | {"status": vars(standing)})


def _run_evaluator(
    state: LoopState, candidate: LoopCandidate, journal_path: Path, options: LoopEvalOptions, monitor: Monitor
) -> Evaluation:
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
    setting = digest(state.loop_id, runner.fingerprint, *script_versions(options.evaluator))
    # An interrupted evaluation goes on where it ran in the same setting. Its errors get another try.
    if options.candidate_id is None and journal_path.exists() and read_header(journal_path).get("setting") == setting:
        journal = Journal.reopen(journal_path)
        journal.forget_errors(besides=())
    else:
        journal = Journal.create(journal_path, {"setting": setting})
    if journal.outcomes:
        scored = f"An interrupted evaluation had scored {plural(len(journal.outcomes), 'example')}"
        _log.warning("%s, which will not run again. To start over: --candidate-id %d.", scored, candidate.id)
    tasks = [Task(name, example) for name, example in state.tasks.items()]
    with closing(journal), on_threads([runner], options.max_workers) as executor:
        experiment = Experiment(executor, Budget({"baseline": len(tasks)}), journal, monitor)
        experiment.announce(f"Scoring candidate {candidate.id}")
        outcomes = experiment.run(experiment.first_pass(Arm(runner, Snapshot(candidate.text)), tasks), "baseline")
    kept = [Trace(task=one.task_id, status=one.status, score=one.score, diagnostics=one.reason) for one in outcomes]
    return Evaluation(candidate=candidate.id, evaluator=digest(options.evaluator.strip()), traces=kept)


def status(options: StatusOptions) -> Printout:
    state = read_state(options.state)
    state.rules = state.rules.model_copy(update=options.stop_rules)
    standing = LoopStatus(state)
    rows = []
    for row in standing.candidates:
        parent = "" if row.parent is None else str(row.parent)
        rows.append([str(row.id), parent, _score(row, standing), one_line(row.why)])
    shown: list[Block] = [
        Text(state.objective, label="Objective"),
        Table(["candidate", "parent", "score", "why"], rows, states=2, most=len(rows)),
        Text(str(standing.iteration), label="Iterations"),
    ]
    if standing.best_id is not None:
        best = standing.candidates[standing.best_id]
        shown.append(Text(f"{_score(best, standing)} (candidate {best.id})", label="Best score"))
        shown.append(Text(_numbers(standing.pareto_frontier), label="Pareto frontier"))
    return Printout([*shown, *_next_step(standing)], vars(standing))


def traces(options: TracesOptions) -> Printout:
    state = read_state(options.state)
    standing = LoopStatus(state)
    latest = state.latest
    candidates = state.candidates if options.candidate_id is None else [state.candidate(options.candidate_id)]
    newest_first = [candidate for candidate in reversed(candidates) if candidate.id in latest]
    shown: list[Block] = []
    facts = []
    for candidate in newest_first[: options.last]:
        shown += _heading(candidate.id, standing)
        shown.append(Quote("text:", trim(candidate.text, _SHOWN_TEXT)))
        shown += _diagnostics(latest[candidate.id], state)
        facts.append(_facts(latest[candidate.id], state, standing) | {"text": candidate.text})
    return Printout(shown or [Text("No traces yet. `loop eval` makes them.")], {"candidates": facts})


def export(options: LoopExportOptions) -> Printout:
    state = read_state(options.state)
    number = LoopStatus(state).best_id if options.candidate_id is None else options.candidate_id
    if number is None:
        raise InputError("No candidate has a score yet. Run `loop eval`, or give --candidate-id.")
    text = state.candidate(number).text
    output = options.output
    if output is None:
        return Printout(text, {"id": number, "output": None, "text": text})
    if same_file(output, options.state):
        raise InputError.at(output, None, "is the state file. Give another --output.")
    if same_file(output, Path(state.seed_path)) and not options.force:
        raise InputError.at(output, None, "is the seed's own file. Give another --output, or --force to replace it.")
    write_atomically(output, text)
    return Printout([Text(f"Wrote candidate {number} to {output}.")], {"id": number, "output": output, "text": None})


def install_skill(options: InstallOptions) -> Printout:
    """Puts the skill that teaches this loop in a folder of skills."""
    text = read_text(AGENT_SKILL, MEGABYTE)
    target = options.folder / AGENT_SKILL.parent.name / AGENT_SKILL.name
    if os.path.lexists(target) and not options.force and read_text(target, MEGABYTE) != text:
        raise InputError.at(target, None, "already exists, with other text. Give --force to replace it.")
    write_atomically(target, text)
    return Printout([Text(f"Installed {target}.")], {"path": target})


def _facts(evaluation: Evaluation, state: LoopState, standing: LoopStatus) -> dict[str, object]:
    row = standing.candidates[evaluation.candidate]
    by_task = [
        trace.model_dump() | {"error": trace.status == "error", "example": state.tasks[trace.task]}
        for trace in evaluation.traces
    ]
    return asdict(row) | {"best": row.id == standing.best_id, "traces": by_task}


def _score(row: CandidateRow, standing: LoopStatus) -> str:
    if row.score is None:
        return "pending"
    if row.errors == standing.task_count:
        return "error"
    if row.errors:
        return f"{row.score:.10g} with {plural(row.errors, 'error')}"
    return f"{row.score:.10g}"


def _heading(number: int, standing: LoopStatus) -> Blocks:
    row = standing.candidates[number]
    origin = "the seed" if row.parent is None else f"from {row.parent}"
    heading = f"Candidate {number} ({origin}): {_score(row, standing)}"
    if number == standing.best_id:
        heading += ", the best so far"
    yield Heading(heading)
    yield Text(row.why, label="why")


def _diagnostics(evaluation: Evaluation, state: LoopState) -> Blocks:
    worst_first = sorted(evaluation.traces, key=lambda trace: (trace.status != "error", trace.score))
    for trace in worst_first[:_SHOWN_TASKS]:
        title = ""
        if example := state.tasks[trace.task]:
            score = "error" if trace.status == "error" else f"{trace.score:.10g}"
            title = f"{trace.task}: {score} on {one_line(example, 200)}"
        if trace.diagnostics:
            yield Quote(title or "diagnostics:", trace.diagnostics)
        else:
            yield Text(title)
    if len(worst_first) > _SHOWN_TASKS:
        yield Text(f"... and {len(worst_first) - _SHOWN_TASKS:,} more, none worse. `loop traces --json` has them all.")


def _next_step(standing: LoopStatus) -> Blocks:
    if standing.should_stop:
        advice = "; ".join(reason["message"] for reason in standing.stop_reasons) + "."
        if standing.best_id is not None:
            advice += " `loop export` writes the best."
        yield Text(advice, label="Stop")
    elif standing.pending:
        yield Text(f"`loop eval`. With no score yet: {_numbers(standing.pending)}.", label="Next")
    else:
        advice = f"edit candidate {standing.next_parent}, the next parent, and add it with `loop mutate`."
        yield Text(advice, label="Next")
    yield from map(Notice, standing.warnings)


def _numbers(numbers: list[int]) -> str:
    return listing(list(map(str, numbers)), 20)
