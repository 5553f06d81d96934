"""Views of `init`, `tasks draft` and `tasks audit`."""

from collections import Counter
from typing import TYPE_CHECKING

from superqode_opt.core.text import dollars, listing, one_line, plural
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.views.blocks import NOTHING_RAN, Action, Blocks, Fields, Heading, Items, Notice, Text
from superqode_opt.views.spending import spent

if TYPE_CHECKING:
    from superqode_opt.core.progress import Plan
    from superqode_opt.jobs.starting.audit import Audit, Finding
    from superqode_opt.jobs.starting.draft import Drafted, HarderDrafts
    from superqode_opt.jobs.starting.draft_plan import DraftPlan
    from superqode_opt.jobs.starting.hunting import Fate
    from superqode_opt.jobs.starting.init import Initialized

_NOT_KEPT: dict["Fate", str] = {
    "passed": "passed",
    "flaky": "did not fail alike twice",
    "unfair": "judged unfair",
    "alike": "too many of a kind",
    "unloaded": "did not load the skill",
    "error": "could not be measured",
}


def init_view(result: "Initialized") -> Blocks:
    for path in result.written:
        yield Text(f"Wrote {path}")
    for path in result.kept:
        yield Text(f"Kept {path}, which was there already")
    for warning in result.warnings:
        yield Notice(warning)
    focus = "If the skill gets something wrong today, add --focus 'what a good answer looks like'."
    yield Action(f"Next, write tasks in {result.tasks}, or have the model draft 30", result.next_command, focus)
    if result.import_command:
        yield Action("Or turn the times that you corrected your agent into tasks", result.import_command)
    if result.evals_command:
        yield Action("The skill has evals of its own, which work as tasks too. To audit them", result.evals_command)


def draft_plan_view(plan: "DraftPlan") -> Blocks:
    options = plan.options
    what = f"{plan.count} trigger queries" if options.triggers else plural(plan.count, "task")
    yield Heading(f"Plan for drafting {what} for skill {plan.skill.name}")
    calls = f"about {plan.expected_calls}, at most {plan.most_calls}"
    if plan.max_cost is not None:
        calls += f", for at most {dollars(plan.max_cost)}"
    rows = [
        ("output", f"{plan.output} ({'added to' if plan.output.exists() else 'new'})"),
        ("model", str(plan.model)),
        ("calls", calls),
    ]
    if plan.spec_path and not options.harness:
        rows.insert(0, ("using", str(plan.spec_path)))
    yield Fields(rows)
    for warning in plan.warnings:
        yield Notice(warning)


def drafted_view(result: "Drafted | DraftPlan | Plan") -> Blocks:
    from superqode_opt.jobs.starting.draft import Drafted, HarderDrafts

    if not isinstance(result, Drafted):
        yield NOTHING_RAN
        return
    if isinstance(result, HarderDrafts):
        yield from _harder_view(result)
        return
    yield from added_view(result)
    if 0 < len(result.added) < result.asked:
        yield Notice(f"That is {result.asked - len(result.added)} short. Run the command again to add more.")
    for error in result.errors:
        yield Notice(error, "error")
    if result.next_command:
        lead = "A model wrote these tasks, and the skill will be bent to fit them. Read them, then audit them"
        yield Action(lead, result.next_command)


def _harder_view(result: "HarderDrafts") -> Blocks:
    fates = Counter(each.fate for each in result.tries)
    measured = len(result.tries) - fates["error"]
    tries = "1 try" if measured == 1 else f"{measured:,} tries"
    kept = [each for each in result.tries if each.fate == "kept"]
    if kept:
        yield Heading(f"In {tries}, the skill failed {plural(len(kept), 'fair task')} twice:")
        yield Items([f'"{one_line(each.prompt, 70)}": {one_line(each.reason, 160)}' for each in kept])
        splits = f"{len(kept) - result.held_out} held-in, {result.held_out} held-out"
        yield Text(f"Added to {result.output}: {splits}.")
    elif measured and measured == fates["passed"]:
        yield Heading(f"Nothing failed in {tries}.", "good")
    elif measured:
        yield Heading(f"No fair task failed twice in {tries}.")
    others = [f"{fates[fate]} {words}" for fate, words in _NOT_KEPT.items() if fates[fate]]
    if result.dropped:
        others.append(f"{len(result.dropped)} unsound and never run")
    yield Text(", ".join(others), "Not kept")
    yield Text(f"It stopped because {result.stop_reason}.")
    yield spent(plural(result.total_rollouts, "rollout"), result.usage)
    for error in result.errors:
        yield Notice(error, "error")
    if result.next_command and kept:
        yield Action(
            "A model wrote these tasks. Read them and their grounds, then search for edits", result.next_command
        )
    elif result.next_command:
        yield Action("To look elsewhere, run this again with --focus. Otherwise, go on with", result.next_command)


def added_view(result: "Drafted") -> Blocks:
    """What a model's drafts added to a task file, and which of them were dropped."""
    lines = []
    for each in result.dropped:
        prompt = f' "{one_line(each.prompt, 50)}"' if each.prompt else ""
        lines.append(f"{each.kind}{prompt}: {each.reason}")
    if lines:
        yield Heading(f"Dropped {plural(len(lines), 'draft')}:")
        yield Items(list(dict.fromkeys(lines)), most=15)
    if added := len(result.added):
        splits = f"{added - result.held_out} held-in, {result.held_out} held-out"
        yield Text(f"Added {plural(added, 'task')} to {result.output}: {splits}.")
    yield spent(plural(result.usage.calls, "call"), result.usage)


def audit_view(report: "Audit") -> Blocks:
    counts = report.split_counts
    yield Heading(f"{report.tasks_file}: {counts['held-in']:,} held-in, {counts['held-out']:,} held-out")
    for finding in report.findings:
        yield from _finding(finding)
    if faults := sum(finding.severity == "fault" for finding in report.findings):
        yield Heading(f"{plural(faults, 'fault')} to mend.", "bad")
    else:
        yield Heading("No fault found.", "good")
    yield from _measures(report)
    if not report.live and report.ok:
        needed = "--live" if report.plan else "--live, with --skill and a harness or a model,"
        yield Text(
            f"No model was called. Add {needed} to find tasks that are flaky, never pass, or pass without the skill."
        )
    elif not report.live:
        yield Text("No model was called.")
    if report.next_command:
        yield Action("Next, search for edits", report.next_command)


def _measures(report: "Audit") -> Blocks:
    if report.lift:
        yield Text(report.lift.summary)
        yield Text(report.lift.caveat)
    elif report.score is not None:
        yield Text(f"{report.score:.0%} of the measured rollouts pass.")
    if report.smallest_gain:
        yield Text(
            f"The smallest gain that the held-out tasks can show is {100 * report.smallest_gain:.3g} points: "
            f"{FEWEST_TASKS_FOR_A_GAIN} fixed, and none lost."
        )
    for agreement in report.judge_agreement:
        yield Text(agreement.summary)
    if report.usage:
        yield spent(plural(report.total_rollouts, "rollout"), report.usage)


def _finding(finding: "Finding") -> Blocks:
    problem = f"{finding.severity}: {finding.problem}"
    if finding.tasks:
        problem += f" ({plural(len(finding.tasks), 'task')})"
    yield Heading(problem, "bad" if finding.severity == "fault" else "doubtful")
    yield Items([f"{one_line(task, 40)}: {detail}" for task, detail in finding.tasks.items() if detail], most=8)
    yield Text(listing([task for task, detail in finding.tasks.items() if not detail], 20), "Tasks")
    yield Text(finding.fix, "To mend it")
