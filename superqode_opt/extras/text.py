"""`optimize`: improving any text against an evaluator script."""

import json
import os
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import digest, read_text, same_file, shown_path, write_atomically
from superqode_opt.core.progress import Monitor
from superqode_opt.core.secrets import hide_keys
from superqode_opt.core.text import one_line
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.journal import Journal, Phase
from superqode_opt.experiment.plan import Design, PhaseClaim, plan_work
from superqode_opt.extras.options import OptimizeTextOptions
from superqode_opt.extras.printout import Printout
from superqode_opt.gate.objective import OpenScore
from superqode_opt.harness.options import EVALUATOR_TIMEOUT
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.scoring_script import EvaluatorScript, path_warnings
from superqode_opt.jobs.adopt import rollback_command
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.runs.adoption import adopt_snapshot
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import HEADINGS
from superqode_opt.runs.resuming import with_stored_options
from superqode_opt.runs.run import Optimization
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.search.engine import load_engine
from superqode_opt.skill.skill import MAX_TEXT_BYTES, FreeText
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import SINGLE_TASK, load_examples
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.views.blocks import Action, Block, Notice, Table, Text
from superqode_opt.views.run import run_view

COMMAND = ("optimize",)
_MOST_FINALISTS = 5


def optimize_text(given: OptimizeTextOptions, monitor: Monitor) -> Printout:
    options = with_stored_options(given, COMMAND)
    if options.output_file:
        _check_output(options.output_file, options)
    job = _optimization(options)
    assert job.design
    # The cap on calls ends the search. A proposal that is dropped costs none, so there is room for those.
    options = replace(options, max_candidate_proposals=5 * job.design.plan.most_rollouts)
    run = run_pipeline(job, options, monitor)
    assert isinstance(run, RunRecord), "this command is always live"
    return _ending(run, options.output_file)


def _check_output(output: Path, options: OptimizeTextOptions) -> None:
    for flag, path in (("--dataset", options.dataset), ("--valset", options.valset)):
        if same_file(output, path):
            raise InputError.at(output, None, f"is the {flag}. Give another --output.")
    if same_file(output, options.seed_file) and not options.force:
        problem = "is the seed. Give another --output, or add --force to adopt the best text into it."
        raise InputError.at(output, None, problem)
    if output.exists() and not output.is_file():
        raise InputError.at(output, None, "is not a regular file. Give another --output, or leave it out.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError.at(output, None, f"cannot be written in {folder}. Give another --output.")


def _optimization(options: OptimizeTextOptions) -> Optimization:
    if options.evaluator is None:
        raise InputError("Give --evaluator, a command that prints a score, or --resume RUN.")
    if options.valset and not options.dataset:
        raise InputError("--valset chooses among texts that were found on a --dataset. Give that too.")
    text = read_text(options.seed_file, MAX_TEXT_BYTES) if options.seed_file else ""
    if not text and not options.objective.strip():
        raise InputError("There is no text to start from. Give a --seed that holds one, or an --objective to draft it.")
    examples = load_examples(options.dataset) if options.dataset else (SINGLE_TASK,)
    valset = load_examples(options.valset, "val") if options.valset else ()
    proposer = assistant_model("--reflection-lm", options.reflection_lm, None)
    if proposer is None:
        raise InputError("--reflection-lm none leaves nothing to write candidates. Name a model, or use `loop`.")

    file = options.seed_file or options.output_file or Path("draft.txt")
    artifact = FreeText(file.stem, options.seed_file, text, options.objective.strip(), options.background.strip())
    runner = EvaluatorScript(
        options.evaluator,
        file_name=file.name,
        timeout=options.timeout or EVALUATOR_TIMEOUT,
        first_iteration=(not text) + _texts_run_before(options.resume),
    )
    warnings = list(path_warnings(options.evaluator, append_path=False))
    if shared := {task.prompt for task in examples} & {task.prompt for task in valset}:
        warnings.append(f"The dataset holds {len(shared):,} of the valset's examples, so the proposer sees those.")
    seed = Arm(runner, artifact.snapshot, model=hide_keys(options.evaluator.strip()))
    return Optimization(
        command=COMMAND,
        artifact=artifact,
        tasks=TaskFile(options.dataset or options.root, examples, _fingerprint(examples)),
        valset=valset,
        objective=OpenScore(),
        design=_design(f"text {artifact.name}", seed, examples, len(valset), options),
        baseline=seed,
        engine=load_engine(options.engine),
        proposer=proposer,
        inputs={
            "seed": digest(text),
            "dataset": _fingerprint(examples),
            "valset": _fingerprint(valset),
            "working folder": digest(str(Path.cwd())),
        },
        warnings=tuple(warnings),
    )


def _design(subject: str, seed: Arm, examples: tuple[Task, ...], valset: int, options: OptimizeTextOptions) -> Design:
    """One cap covers every rollout: the seed's, the search's and the valset's."""
    each_text = len(examples) + valset
    calls = max(20, 10 * each_text) if options.max_calls is None else options.max_calls
    seeds = int(bool(seed.snapshot.text))
    least = (seeds + 1) * each_text
    if calls < least:
        raise InputError(f"--max-calls {calls} is too small to score one new text. The least is {least}.")
    # Beyond the least, up to a third goes to more finalists.
    finalists = min(_MOST_FINALISTS, 1 + (calls - least) // (3 * max(1, valset)))
    claims: dict[Phase, PhaseClaim] = {
        "baseline": PhaseClaim(needed=seeds * len(examples)),
        "winner": PhaseClaim(needed=(seeds + finalists) * valset),
        "search": PhaseClaim(wanted=calls),
    }
    design = plan_work(subject, {seed: examples}, claims, replace(options, max_rollouts=calls))
    return design.showing(valset=valset, scale="open")


def _fingerprint(examples: tuple[Task, ...]) -> str:
    return digest(*(task.prompt for task in examples))


def _texts_run_before(resume: str | None) -> int:
    """GEPA_ITERATION goes on counting from these."""
    if resume is None:
        return 0
    folder = RunFolder(Path(resume))
    with folder.held(), closing(Journal.reopen(folder.journal)) as journal:
        return len({text for text, _, _ in journal.outcomes})


def _ending(run: RunRecord, output: Path | None) -> Printout:
    text = run.candidate.text
    crashed = bool(text) and all(totals.best.score is None for totals in run.scores)
    if crashed:  # The search's own last words would advise more calls.
        run = replace(run, summary="No text got a score.")
    if not text:  # There was no seed, and no draft ran.
        output = None
    facts = json.loads(run.document()) | {"best_candidate": text, "output": output}

    closing_words: list[Block] = []
    if output or (text and not crashed):
        place = shown_path(output or Path(run.staged_skill_path))
        closing_words.append(Text(f"The {'best text' if run.edits else 'seed, which nothing beat,'} is in {place}"))
    if output and (undoing := _deliver(run, output)):
        closing_words.append(undoing)
        if isinstance(undoing, Action):  # It is adopted already.
            run = replace(run, adopt_command=None)
    if crashed:
        cause = one_line(run.tasks[0].before.output, 600)
        problem = f"Every evaluator run failed. Mend --evaluator, and run this again. {cause}"
        closing_words.append(Notice(problem, "error"))
    scores = Table(HEADINGS, [totals.cells for totals in run.scores])
    return Printout([scores, *run_view(run), *closing_words], facts, exit_code=int(crashed or not text))


def _deliver(run: RunRecord, output: Path) -> Block | None:
    """Writes `--output`. A script may give the same file at each run, so this says how to get back what it held."""
    text = run.candidate.text
    root = Path(run.metadata.root)
    undoing = None
    try:
        if output.exists() and output.read_bytes() == text.encode():
            return None
        if run.live_path and same_file(output, root / run.live_path):
            seed = Snapshot(run.baseline_text)
            adopt_snapshot(root, output, Snapshot(text), expected=seed, name=run.skill_name, run=run.name)
            return Action("To undo that", rollback_command(shown_path(output), root))
        if output.exists():
            folder = Path(run.output_dir, "replaced")
            folder.mkdir(exist_ok=True)
            copy = folder / f"{len(list(folder.iterdir())) + 1}-{output.name}"
            shutil.copyfile(output, copy)
            undoing = Text(f"What that file held is in {shown_path(copy)}")
        write_atomically(output, text)
    except (OSError, SuperqodeOptError) as error:
        raise SuperqodeOptError(f"--output was not written: {error}\nThe text is {run.staged_skill_path}") from error
    return undoing
