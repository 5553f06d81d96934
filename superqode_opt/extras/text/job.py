"""`optimize`: any text, against an evaluator script."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, read_text
from superqode_opt.core.progress import Monitor, Plan, Progress
from superqode_opt.core.secrets import hide_keys
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.journal import Journal, Phase
from superqode_opt.experiment.plan import Design, PhaseClaim, plan_work
from superqode_opt.extras.text.delivery import Delivery, check_output_file, deliver
from superqode_opt.extras.text.options import OptimizeTextOptions
from superqode_opt.gate.objective import OpenScore
from superqode_opt.harness.options import EVALUATOR_TIMEOUT
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.scoring_script import EvaluatorScript, path_warnings
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import with_stored_options
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.search.engine import load_engine
from superqode_opt.skill.skill import MAX_TEXT_BYTES, FreeText
from superqode_opt.tasks.loading import SINGLE_TASK, load_examples
from superqode_opt.tasks.task import Task, TaskFile

_MOST_FINALISTS = 5
COMMAND = ("optimize",)


@dataclass(frozen=True)
class TextResult:
    record: RunRecord
    delivery: Delivery | None

    @property
    def crashed(self) -> bool:
        """There was a text, and no evaluator run gave it a score."""
        return bool(self.record.candidate.text) and all(each.best.score is None for each in self.record.scores)

    @property
    def shown(self) -> RunRecord:
        if self.crashed:  # The search's own last words would advise more calls.
            return replace(self.record, summary="No text got a score.")
        return self.record

    @property
    def exit_code(self) -> int:
        return int(self.crashed or not self.record.candidate.text)

    def document(self) -> dict[str, object]:
        output = self.delivery.path if self.delivery else None
        return {**json.loads(self.shown.document()), "best_candidate": self.record.candidate.text, "output": output}


def optimize_text(given: OptimizeTextOptions, monitor: Monitor) -> TextResult:
    options = with_stored_options(given, COMMAND)
    if options.output_file:
        inputs = {"--dataset": options.dataset, "--valset": options.valset}
        check_output_file(options.output_file, options.seed_file, inputs, force=options.force)
    job = _job(options)
    assert job.design
    # The cap on calls ends the search. A proposal that is dropped costs none, so there is room for those.
    record = run_pipeline(
        job, replace(options, max_candidate_proposals=5 * job.design.plan.most_rollouts), _OnOpenScale(monitor)
    )
    assert isinstance(record, RunRecord), "this command is always live"
    return TextResult(record, deliver(record, options.output_file) if options.output_file else None)


def _job(options: OptimizeTextOptions) -> Optimization:
    if options.evaluator is None:
        raise InputError("Give --evaluator, a command that prints a score, or --resume RUN.")
    if options.valset and not options.dataset:
        raise InputError("--valset chooses among texts that were found on a --dataset. Give that too.")
    artifact = _read_seed(options)
    examples = load_examples(options.dataset) if options.dataset else (SINGLE_TASK,)
    valset = load_examples(options.valset, "val") if options.valset else ()
    proposer = assistant_model("--reflection-lm", options.reflection_lm, None)
    if proposer is None:
        raise InputError("--reflection-lm none leaves nothing to write candidates. Name a model, or use `loop`.")
    named_after = options.seed_file or options.output_file
    runner = EvaluatorScript(
        options.evaluator,
        file_name=named_after.name if named_after else artifact.file_name,
        timeout=options.timeout or EVALUATOR_TIMEOUT,
        first_iteration=(not artifact.text) + _texts_run_before(options.resume),
    )
    shared = len({task.prompt for task in examples} & {task.prompt for task in valset})
    overlap = f"The dataset holds {shared:,} of the valset's examples, so the proposer sees those."
    calls = max(20, 10 * (len(examples) + len(valset))) if options.max_calls is None else options.max_calls
    model = hide_keys(options.evaluator.strip())
    seed = Arm(runner, artifact.snapshot, model=model)
    return Optimization(
        command=COMMAND,
        artifact=artifact,
        tasks=TaskFile(options.dataset or options.root, examples, _fingerprint(examples)),
        valset=valset,
        objective=OpenScore(),
        design=_design(f"text {artifact.name}", seed, examples, len(valset), calls, options),
        runner=runner,
        model=model,
        engine=load_engine(options.engine),
        proposer=proposer,
        inputs={
            "seed": digest(artifact.text),
            "dataset": _fingerprint(examples),
            "valset": _fingerprint(valset),
            "working folder": digest(str(Path.cwd())),
        },
        warnings=(*path_warnings(options.evaluator, append_path=False), *([overlap] if shared else [])),
    )


def _design(
    subject: str, seed: Arm, examples: Sequence[Task], valset: int, calls: int, options: OptimizeTextOptions
) -> Design:
    """One cap covers every rollout: the seed's, the search's and the valset's."""
    seeds = int(bool(seed.snapshot.text))
    each_text = len(examples) + valset
    least = (seeds + 1) * each_text
    if calls < least:
        texts = "the seed and one candidate" if seeds else "one draft"
        each = f" on each of {each_text:,} examples" if each_text > 1 else ""
        raise InputError(f"--max-calls {calls} is too small to score {texts}{each}. The least is {least}.")
    # Beyond the least, up to a third goes to more finalists.
    finalists = min(_MOST_FINALISTS, 1 + (calls - least) // (3 * max(1, valset)))
    claims: dict[Phase, PhaseClaim] = {
        "baseline": PhaseClaim(needed=seeds * len(examples)),
        "winner": PhaseClaim(needed=(seeds + finalists) * valset),
        "search": PhaseClaim(wanted=calls),
    }
    design = plan_work(subject, {seed: examples}, claims, replace(options, max_rollouts=calls))
    return design.showing(valset=valset, scale="open")


def _read_seed(options: OptimizeTextOptions) -> FreeText:
    text = read_text(options.seed_file, MAX_TEXT_BYTES) if options.seed_file else ""
    if not text and not options.objective.strip():
        raise InputError("There is no text to start from. Give a --seed that holds one, or an --objective to draft it.")
    named_after = options.seed_file or options.output_file
    name = named_after.stem if named_after else "draft"
    return FreeText(name, options.seed_file, text, options.objective.strip(), options.background.strip())


def _fingerprint(examples: tuple[Task, ...]) -> str:
    return digest(*(task.prompt for task in examples))


def _texts_run_before(resume: str | None) -> int:
    """So that GEPA_ITERATION goes on counting."""
    if resume is None:
        return 0
    folder = RunFolder(Path(resume))
    with folder.held(), closing(Journal.reopen(folder.journal)) as journal:
        return len({text for text, _, _ in journal.outcomes})


class _OnOpenScale(Monitor):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def planned(self, plan: Plan) -> None:
        self._monitor.planned(plan)

    def allows(self, question: str) -> bool:
        return self._monitor.allows(question)

    def progressed(self, progress: Progress) -> None:
        self._monitor.progressed(replace(progress, scale="open"))
