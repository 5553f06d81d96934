"""The pipeline's steps that differ on an open scale: the budget, and how the winner is chosen."""

from dataclasses import dataclass

from superqode_opt.commands.job import Job
from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Plan
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.confirmation import Gate
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.gate.comparison import Comparison
from superqode_opt.runs.open_results import Measured
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.open_scale import measure_seed, select_by_score
from superqode_opt.search.selection import Selection
from superqode_opt.tasks.examples import SINGLE_TASK
from superqode_opt.tasks.task import Task

_MOST_FINALISTS = 5


@dataclass(frozen=True, kw_only=True)
class OpenScaleJob(Job):
    max_calls: int
    """Caps every rollout: the seed's, the search's and the valset's."""
    valset: tuple[Task, ...] = ()
    """Chooses the winner. It is apart from `tasks`, so that no engine is handed it."""


def plan_open_scale(job: OpenScaleJob) -> tuple[Plan, dict[Phase, int]]:
    examples, valset, seeds = len(job.tasks.tasks), len(job.valset), int(bool(job.artifact.text))
    least = (seeds + 1) * (examples + valset)
    if job.max_calls < least:
        texts = "the seed and one candidate" if seeds else "one draft"
        each = f" on each of {examples + valset:,} examples" if examples + valset > 1 else ""
        raise InputError(f"--max-calls {job.max_calls} is too small to score {texts}{each}. The least is {least}.")
    # Beyond the least, up to a third goes to more finalists.
    finalists = min(_MOST_FINALISTS, 1 + (job.max_calls - least) // (3 * max(1, valset)))
    pots: dict[Phase, int] = {"baseline": seeds * examples, "winner": (seeds + finalists) * valset}
    pots["search"] = job.max_calls - sum(pots.values())
    plan = Plan(
        subject=f"{job.artifact.kind} {job.artifact.name}",
        model=job.model,
        held_in=examples,
        held_out=0,
        valset=valset,
        scale="open",
        expected_rollouts=job.max_calls,
        most_rollouts=job.max_calls,
        search_rollouts=pots["search"],
        proposer=str(job.proposer),
        warnings=job.warnings,
    )
    return plan, pots


def choose_by_score(
    job: OpenScaleJob, problem: Problem, result: SearchResult, evaluator: Experiment
) -> tuple[Selection, tuple[Measured, ...]]:
    """The winner, and its scores on each set of examples. The last set is the one that chose it."""
    evaluator.announce("choose")
    gate = Gate(evaluator, job.artifact.text, job.valset or problem.tasks, ("winner", "search"), "reruns")
    searched = problem.scorer.baseline
    deciding = measure_seed(gate) if job.valset else searched
    selection = select_by_score(problem, result, gate, deciding, on_valset=bool(job.valset))

    def compared(baseline: Scorecard, tasks: tuple[Task, ...]) -> Comparison:
        """Free: the winner has run on every example."""
        if selection.winner is None:
            return Comparison(baseline, baseline, {})
        return Comparison(baseline, evaluator.scorecards([selection.winner.candidate.text], tasks)[0], {})

    single = problem.tasks == (SINGLE_TASK,)
    measured = [Measured("one task" if single else "dataset", problem.tasks, compared(searched, problem.tasks))]
    if job.valset:
        measured.append(Measured("valset", job.valset, compared(deciding, job.valset)))
    return selection, tuple(measured)
