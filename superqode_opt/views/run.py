"""Views of a run. Each is made of the same few parts: the advice, the edits, the tasks and the details."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.files import shown_path
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import command_line, one_line, plural
from superqode_opt.gate.trial import Advice
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import HEADINGS
from superqode_opt.runs.run_folder import RunFolder, reference_to
from superqode_opt.views import tasks, wording
from superqode_opt.views.advice import ONLY_PLANS, measuring
from superqode_opt.views.blocks import NOTHING_RAN, Action, Blocks, Details, Diff, Heading, Table, Text, tone_of
from superqode_opt.views.edits import diff_of, edits_view, untested_changes

_WRITES = "Until you run that, nothing is changed. It spends nothing, and `skills rollback` undoes it."
_REUSES = "This reuses the run's rollouts, and pays for any that are still needed."
_NEXT_JOBS = {
    "review": ("To see what goes wrong, and to say what the work should do", "This spends nothing."),
    "untested": ("To draft tasks for the passages that none tests, so that those can be weighed", ONLY_PLANS),
    "harder": ("To find tasks that it fails", ONLY_PLANS),
    "cost": ("To make each use cheaper", ONLY_PLANS),
    "shrink": ("To make it shorter", ONLY_PLANS),
}
_OPENS_EDITOR = "This opens your editor. Add --live to test your version, which spends."


@dataclass(frozen=True)
class NextStep:
    """What every view of a run leads with: the advice, and the commands that follow from it."""

    advice: Advice | None
    title: str
    advised: Action | None
    others: tuple[Action, ...]
    adoption: Action | None
    """Of those, the one that adopts the candidate which the advice is about."""
    other_adoption: Action | None
    """The one that takes the other candidate, where the run has two."""


def next_step(record: RunRecord, reference: Sequence[str] = ()) -> NextStep:
    """`reference` names the run from the working folder, where that is not the one that it was made in."""
    advice = record.advice or _from_the_verdict(record)
    run = record.advised()
    adoption = _adopting_the_winner(record, advice, reference)
    other_adoption = _taking_the_trade(record, advice, reference)
    next_jobs = _next_jobs(record)
    actions = [*next_jobs, adoption, other_adoption]
    if run.staged_skill_path == run.trade_skill_path:
        adoption, other_adoption = other_adoption, adoption
    if record.allow_command and advice != "trade":
        actions.append(Action("To accept what it breaks, and stage it all the same", record.allow_command, _REUSES))
    if record.revise_command:
        revise = command_line("skills", "revise", *reference) if reference else record.revise_command
        actions.append(Action("To reword it first", revise, _OPENS_EDITOR))

    advised = adoption
    if advice == "keep":
        advised = next(iter(next_jobs), None)
    elif advice == "measure":
        advised = measuring(record.advice_command) if record.advice_command else None
    others = tuple(action for action in actions if action and action != advised)
    return NextStep(advice, _title(run, advice), advised, others, adoption, other_adoption)


def _next_jobs(record: RunRecord) -> list[Action]:
    actions = []
    for job in record.next_jobs:
        label, effect = _NEXT_JOBS[job.kind]
        actions.append(Action(label, job.command, effect))
    return actions


def _title(run: RunRecord, advice: Advice | None) -> str:
    name = run.skill_name
    if advice == "adopt":
        return f"Advice: adopt the change to {name}"
    if advice == "trade":
        helped = plural(sum(map(tasks.got_better, run.tasks)), "task")
        broken = sum(row.change == "broken" for row in run.tasks)
        return f"Advice: weigh a trade, since the change to {name} helps {helped} and breaks {broken:,}"
    if advice == "measure":
        return f"Advice: measure more before you change {name}"
    if advice == "keep" and run.searched:
        return f"Advice: keep {name} as it is"
    if advice == "keep":
        return f"Advice: keep the old version of {name}, without this change"
    return f"Judge the change to {name} yourself"


def _from_the_verdict(run: RunRecord) -> Advice | None:
    """For an open scale and an older record, neither of which has fresh samples to advise on."""
    if run.verdict in ("unchanged", "regressed"):
        return "keep"
    if run.verdict == "improved" and run.adopt_command:
        return "adopt"
    return None


def _adopting_the_winner(record: RunRecord, advice: Advice | None, reference: Sequence[str]) -> Action | None:
    if not record.adopt_command:
        return None
    command = command_line("skills", "adopt", *reference) if reference else record.adopt_command
    if advice == "keep":
        return Action("To adopt it all the same", f"{command} --force", _WRITES)
    labels = {"trade": "To adopt instead the change that breaks nothing", "measure": "To adopt it all the same"}
    return Action(labels.get(advice or "", "To adopt it"), command, _WRITES)


def _taking_the_trade(record: RunRecord, advice: Advice | None, reference: Sequence[str]) -> Action | None:
    label = "To take the change that gains more, with what it breaks"
    command = None
    if advice == "trade":
        label = "If the gain is worth what it breaks, take the trade"
        command = record.advice_command
    if record.trade:
        command = record.trade.command
    if command and reference and record.trade_skill_path:
        command = command_line("skills", "adopt", *reference, allow_regressions=True)
    return Action(label, command, _WRITES) if command else None


def run_view(result: RunRecord | Plan) -> Blocks:
    """How a run ends on the terminal. The advice comes last, where a long diff cannot scroll it out of sight."""
    if isinstance(result, Plan):
        yield NOTHING_RAN
        return
    run = result.advised()
    step = next_step(result)
    if run.diff:
        yield Heading("The change")
        yield diff_of(run)
    yield from advice(result, step)
    yield from cautions(result, said=result.plan_warnings)
    if step.advised:
        yield step.advised
    yield from (action for action in _next_jobs(result) if action != step.advised)
    folder = RunFolder(Path(run.output_dir))
    review = command_line("skills", "review", *reference_to(folder, Path(run.metadata.root)))
    yield _spent(run, plural(run.total_rollouts, "rollout"))
    yield Text(f"For the evidence, run `{review}`, or open {shown_path(folder.page)}")


def report_view(record: RunRecord) -> Blocks:
    """All of a run, for `report.md`."""
    run = record.advised()
    step = next_step(record)
    yield from advice(record, step)
    yield from cautions(record)
    if step.advised:
        yield step.advised
    if run.edits:
        yield Heading("The change")
        yield diff_of(run)
    if run.edits and not run.scores:
        yield Details("The evidence for each edit", list(edits_view(run)))
        yield Details("The tasks", [tasks.changes(run.tasks, 50)])
    yield from other_candidate(record, step)
    yield Details("Every score, and the spend", list(details(record, step)))


def advice(record: RunRecord, step: NextStep) -> Blocks:
    """What to do, why, and the one figure that this rests on."""
    run = record.advised()
    yield Heading(step.title, tone_of(step.advice or ""))
    yield Text(record.advice_reason or record.summary)
    if run.skill_never_loaded:
        yield Text(wording.NEVER_LOADED, tone="bad")
    if run.scores:
        yield from scores(run)
    if run.advice is None or run.outdated or run.loss or run.saving:  # The reason has the figures.
        return
    if run.edits or not run.searched:
        yield tasks.gain(run)
    elif run.passages:
        yield Text(record.summary)
    elif run.held_in:
        passes = f"{run.held_in.baseline_score:.0%} of {plural(run.held_in.tasks, 'task')}"
        yield Text(f"Today {run.skill_name} passes {passes}. {_why_it_stopped(run)} Your files are unchanged.")


def cautions(record: RunRecord, said: Collection[str] = ()) -> Blocks:
    """What the reader should know before they follow the advice. `said` are notes that they have just read."""
    run = record.advised()
    if record.advice == "trade":
        yield tasks.helped(run.tasks)
    if not run.scores:
        yield from tasks.harm(run.tasks)
    if run.searched and not (run.edits or run.scores or run.passages):
        yield from tasks.failing(run.tasks)
    if run.edits:
        for each in run.models:
            yield Text(each.summary)
    yield from untested_changes(run.passages)
    if run.model_graded:
        yield wording.graded_by(run.metadata.judge)
    for note in run.notes:
        if note not in said:
            yield Text(note, "Note", "doubtful")


def other_candidate(record: RunRecord, step: NextStep) -> Blocks:
    """Where the run has two, the one that the advice is not about."""
    other = record.unadvised()
    if other is None:
        return
    if record.advice == "trade":
        yield Heading("A smaller change that breaks nothing")
    else:
        yield Heading("Another change, which gains more but breaks something")
    yield Diff(other.diff)
    yield from tasks.harm(other.tasks)
    if step.other_adoption:
        yield step.other_adoption


def scores(run: RunRecord) -> Blocks:
    if run.scores:
        yield Table(HEADINGS, [totals.cells for totals in run.scores])
    else:
        yield from tasks.scores_table(run, compared=bool(run.edits) or not run.searched)
    yield from tasks.excused(run.tasks)


def details(record: RunRecord, step: NextStep) -> Blocks:
    """What the advice leaves out: every score, the spend, the search, and the other ways to go on."""
    yield from figures(record)
    yield from _turned_down(record)
    if step.others:
        yield Heading("Other ways to go on")
        yield from step.others


def figures(record: RunRecord) -> Blocks:
    run = record.advised()
    about = run.metadata
    yield Heading("The scores of the trade" if run.diff != record.diff else "The scores")
    yield from scores(run)
    if run.searched and run.edits and run.held_in and not run.passages:
        yield Text("The search saw the held-in tasks, so their gain flatters.", tone="quiet")
    if run.edits:
        yield wording.tokens(run)
        yield Text(run.tokens_counted, tone="quiet")
    for change in run.triggering:
        yield Text(change.summary)
    yield Text(f"{record.verdict}. {record.summary}", "Verdict")
    yield Heading("The run")
    yield Text(_why_it_stopped(run))
    yield Text(about.model, "Evaluator" if run.scores else "Model")
    yield Text(about.proposer or "", "Proposer")
    if not run.scores:
        yield Text(about.tasks_file, "Tasks")
    yield Text(run.revised_from or "", "Revised from")
    phases = ", ".join(f"{phase} {count:,}" for phase, count in run.spend.rollouts.items() if count)
    calls = plural(run.spend.proposer.calls, "proposer call")
    if run.spend.judge.calls:
        calls += f", {plural(run.spend.judge.calls, 'judge call')}"
    yield _spent(run, f"{plural(run.total_rollouts, 'rollout')} ({phases or 'none new'}), {calls}")


def _spent(run: RunRecord, work: str) -> Text:
    spend = run.spend
    usage = spend.tasks + spend.proposer + spend.judge
    if spend.cost is not None:
        usage = replace(usage, cost=spend.cost)
    return wording.spent(
        work,
        usage,
        partly_priced=spend.cost is None,
        seconds=spend.seconds,
        reused=spend.cached_rollouts,
        cut_off=spend.cut_off,
    )


def _why_it_stopped(run: RunRecord) -> str:
    if not run.searched:
        return ""
    stopped = f"The search stopped because {run.stop_reason}."
    failing = sum(row.split == "held-in" and row.after.status == "failed" for row in run.tasks)
    if failing and run.edits:  # The search may have seen them pass.
        return f"{stopped} In the samples after it, the change still fails {plural(failing, 'held-in task')}."
    return stopped


def _turned_down(run: RunRecord) -> Blocks:
    """Those that the gate blocked come first, and then those that broke a task."""
    entries = [entry for entry in run.candidates if entry.fate in ("dropped", "rejected", "blocked")]
    entries.sort(key=lambda entry: (entry.fate != "blocked", not entry.broke))
    if rows := [[entry.fate, one_line(entry.change, 50), one_line(entry.reason, 200)] for entry in entries]:
        yield Heading(f"{plural(len(rows), 'candidate')} turned down")
        yield Table(["fate", "change", "why"], rows, states=0, most=40)
