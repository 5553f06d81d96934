"""An audit on the terminal."""

from superqode_opt.cli.output import print_json, prose, say
from superqode_opt.cli.views.starting import show_next, spent
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.jobs.starting.audit import Audit
from superqode_opt.jobs.starting.audit_findings import Finding

_DETAILED_TASKS = 8


def show_audit(report: Audit, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    counts = report.split_counts
    if report.plan:
        say()
    say(f"{report.tasks_file}: {counts['held-in']:,} held-in, {counts['held-out']:,} held-out", bold=True)
    for finding in report.findings:
        _show_finding(finding)
    say()
    if report.lift:
        prose(report.lift.summary)
    elif report.score is not None:
        say(f"{report.score:.0%} of the measured rollouts pass.")
    if report.smallest_gain:
        prose(
            f"The smallest gain that the held-out tasks can show is {100 * report.smallest_gain:.3g} points: "
            f"{FEWEST_TASKS_FOR_A_GAIN} fixed, and none lost."
        )
    for agreement in report.judge_agreement:
        prose(agreement.summary)
    if report.usage:
        say(spent(plural(report.total_rollouts, "rollout"), report.usage))
    faults = sum(finding.severity == "fault" for finding in report.findings)
    say(f"{plural(faults, 'fault')} to mend." if faults else "No fault found.", colour="red" if faults else "green")
    if not report.live and report.ok:
        needed = "--live" if report.plan else "--live, with --skill and a harness or a model,"
        prose(f"No model was called. Add {needed} to find tasks that are flaky, never pass, or pass without the skill.")
    elif not report.live:
        say("No model was called.")
    if report.next_command:
        show_next("Next, search for edits:", report.next_command)


def _show_finding(finding: Finding) -> None:
    count = f" ({plural(len(finding.tasks), 'task')})" if finding.tasks else ""
    say()
    colour = "red" if finding.severity == "fault" else "yellow"
    prose(finding.problem + count, indent=f"{finding.severity}: ", colour=colour)
    detailed = [(task, detail) for task, detail in finding.tasks.items() if detail]
    for task, detail in detailed[:_DETAILED_TASKS]:
        prose(detail, indent=f"  {one_line(task, 40)}: ")
    if len(detailed) > _DETAILED_TASKS:
        say(f"  ... and {len(detailed) - _DETAILED_TASKS:,} more. --json lists them all.")
    if bare := [task for task, detail in finding.tasks.items() if not detail]:
        prose(listing(bare, 20), indent="  ")
    prose(finding.fix, indent="  -> ")
