"""`tasks audit`: whether a task file can be trusted, before an optimization is spent on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from superqode_opt.core.errors import InputError, UsageError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN as FEWEST
from superqode_opt.harness.harness import Obstacle
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.evaluate import measure_lift
from superqode_opt.jobs.measuring import schedule
from superqode_opt.jobs.options import AuditOptions
from superqode_opt.jobs.project import Project, load_project
from superqode_opt.jobs.skills import read_skill
from superqode_opt.runs.run_folder import all_runs
from superqode_opt.runs.store import read_rulings
from superqode_opt.skill.discovery import SkillNotFoundError
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.flaws import duplicate_pairs, flaws_of
from superqode_opt.tasks.judge_check import Judged, criteria_of, statements_of
from superqode_opt.tasks.task import Task, is_placeholder
from superqode_opt.tasks.tool_checks import SkillUsed
from superqode_opt.views.blocks import Action, Blocks, Heading, Items, Text, Tone
from superqode_opt.views.evaluation import Lift
from superqode_opt.views.wording import spent

Severity = Literal["fault", "note"]
_Found = defaultdict[str, dict[str, str]]
"""For each kind of finding, its tasks."""

_WORTHLESS_ANSWERS = {
    "an empty answer": "",
    "an off-topic answer": "Done, and checked with care. The grey heron nests in colonies, and feeds mostly on fish.",
}
_KINDS: dict[str, tuple[Severity, str, str]] = {
    "placeholder": ("fault", "The starter's placeholder is still here", "Write a real task, or run `tasks draft`."),
    "no_check": ("fault", "No check, so any reply passes", "Add `expect_contains` or `checks`."),
    "missing_file": ("fault", "An input file is missing", "Correct the path, which counts from the task file."),
    "absent_tool": ("fault", "The task needs a tool that the harness lacks", "Add the tool, or leave the task out."),
    "unseen_file": ("fault", "The model cannot see an input file", "Change the harness or the file."),
    "unloadable_skill": (
        "fault",
        "The skill that a check waits for cannot be loaded",
        "Change the check or the skill.",
    ),
    "slow_check": ("fault", "A check cannot grade", "Simplify the check."),
    "contradiction": ("fault", "No reply can pass", "Change or remove one of the checks that disagree."),
    "reference_fails": (
        "fault",
        "The reference fails the task's own checks",
        "Correct whichever is wrong, the reference or the check.",
    ),
    "empty_passes": ("fault", "An empty reply passes", "Add a check for something that a good reply must hold."),
    "echo_passes": ("fault", "A copy of the prompt passes", "Check for something that the prompt does not say."),
    "duplicate": (
        "fault",
        "A held-out task nearly repeats a held-in one, so passing it proves little",
        "Rewrite or delete one of the two, or put both in one split.",
    ),
    "no_held_in": ("fault", "No task is held in, so there is nothing to search with", "Give most `split: held-in`."),
    "few_held_out": (
        "note",
        "Too few held-out tasks to show any gain on new tasks",
        f"Give at least {FEWEST} tasks `split: held-out`, and better 20. `tasks draft` adds some.",
    ),
    "any_answer_passes": (
        "fault",
        "The judge passes an empty or off-topic answer, and nothing else is checked",
        "Add a statement of something that good work must show.",
    ),
    "lax_statement": (
        "note",
        "A statement holds for an empty or off-topic answer too",
        "That is right for one that forbids something. Otherwise say what the work must show.",
    ),
    "error": ("fault", "Could not be measured", "Mend the cause and audit again: an error lets no gate pass."),
    "flaky": (
        "note",
        "Flaky: the same skill both passes and fails",
        "If the failing reply is a good one, loosen the check. If not, keep it: the gate allows for noise.",
    ),
    "never_passes": (
        "note",
        "Never passes",
        "The search works on these, so keep them if the reason is fair. If a good reply would fail, mend the check.",
    ),
    "passes_without_skill": (
        "note",
        "Passes without the skill",
        "These guard against harm, but show no gain. If they are many, check for what only the skill teaches.",
    ),
    "nothing_to_fix": (
        "fault",
        "Every held-in task passes already, so the search has nothing to work on",
        "Add tasks that the skill gets wrong: real failures, or `tasks draft --focus`.",
    ),
    "little_room": (
        "note",
        "Too few held-out tasks fail to show any gain on new tasks",
        f"Add harder held-out tasks, until at least {FEWEST} fail.",
    ),
}


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    severity: Severity
    """A fault would waste a run or mislead its verdict. A note is for the author to judge."""
    problem: str
    fix: str
    tasks: dict[str, str]
    """The tasks that it concerns, each with any detail."""


@dataclass(frozen=True)
class JudgeAgreement:
    judge: str | None
    rulings: int
    agreed: int
    too_lenient: tuple[str, ...]
    """For each ruling that failed what the judge had passed, its task."""
    too_strict: tuple[str, ...]
    undecided: tuple[str, ...]

    @property
    def summary(self) -> str:
        kinds = {"too lenient": self.too_lenient, "too strict": self.too_strict, "undecided": self.undecided}
        faults = [
            f" It was {kind} on {listing([one_line(task, 40) for task in dict.fromkeys(tasks)])}."
            for kind, tasks in kinds.items()
            if tasks
        ]
        count = plural(self.rulings, "ruling")
        return f"The judge {self.judge} agreed with {self.agreed} of {count} by a person.{''.join(faults)}"


@dataclass(frozen=True, kw_only=True)
class Audit:
    schema_version: int = 1
    ok: bool = True
    """No finding is a fault."""
    tasks_file: str
    split_counts: dict[str, int]
    smallest_gain: float | None
    """The least share of the held-out tasks whose fixing is significant. None where they are too few."""
    findings: tuple[Finding, ...] = ()
    plan: Plan | None = None
    """Of the live part, where there is a harness to run it."""
    live: bool = False
    score: float | None = None
    lift: Lift | None = None
    total_rollouts: int = 0
    usage: Usage | None = None
    next_command: str | None = None
    judge_agreement: tuple[JudgeAgreement, ...] = ()
    """With the rulings of `skills overrule`, for each judge that has any."""

    @property
    def exit_code(self) -> int:
        return int(any(finding.kind == "error" for finding in self.findings))


def audit(options: AuditOptions, monitor: Monitor) -> Audit:
    skills = _skills(options)
    if not options.tasks and not skills:
        raise InputError("Say what to audit: --skill SKILL for that skill's tasks, or --tasks FILE.")
    project = load_project(options, options.harness, *skills)
    file = project.task_file
    tasks = tuple(task for task in file.tasks if task.checks and not is_placeholder(task))
    project = replace(project, tasks=tasks)
    found = _static_findings(file.tasks, project.harness.obstacles)
    held_out = len(file.in_split("held-out"))
    report = Audit(
        tasks_file=str(file.path),
        split_counts={"all": len(file.tasks), "held-in": len(file.tasks) - held_out, "held-out": held_out},
        smallest_gain=FEWEST / held_out if held_out >= FEWEST else None,
        judge_agreement=_judge_agreement(options.root, file.tasks),
    )
    if tasks and (options.live or project.spec_path or options.model or options.runtime):
        report = _with_live_part(report, project, found, monitor)

    findings = [Finding(kind, *wording, found[kind]) for kind, wording in _KINDS.items() if kind in found]
    findings.sort(key=lambda finding: finding.severity)
    if any(finding.severity == "fault" for finding in findings):
        report = replace(report, ok=False, next_command=None)
    return replace(report, findings=tuple(findings))


def _skills(options: AuditOptions) -> list[Skill]:
    """The one that is named, or the only one that the harness lists, or none."""
    if options.named and options.skill not in (None, options.named):
        raise UsageError("Name the skill once: as SKILL, or with --skill.")
    spec = load_spec(options.harness)
    if name := options.named or options.skill:
        return [read_skill(name, options.root, spec.context.skills_dir)]
    listed = {name for agent in spec.agents for name in agent.skills}
    if len(listed) == 1:
        with suppress(SkillNotFoundError):  # The harness warns of that.
            return [read_skill(listed.pop(), options.root, spec.context.skills_dir)]
    return []


def _with_live_part(report: Audit, project: Project, found: _Found, monitor: Monitor) -> Audit:
    options = project.options
    tasks = project.tasks
    are_queries = all(map(_is_about_loading, tasks))
    arms = project.arms(project.snapshot)
    subject = f"the audit of {report.tasks_file}"
    notes = []
    if not project.versions:
        notes.append("With no --skill, the audit cannot tell which tasks pass without it.")
    elif not are_queries:
        arms.append(arms[0].running(Snapshot()))
        subject += ", with and without the skill"
    if any(map(statements_of, tasks)):
        notes.append("The judge also grades an empty and an off-topic answer to each task that has statements.")
    if options.repeats == 1:
        notes.append("With --repeats 1, the audit cannot tell which tasks are flaky.")
    planned = schedule(subject, options, [project], scored=dict.fromkeys(arms, tasks), warnings=notes)
    monitor.planned(planned.plan)
    report = replace(report, plan=planned.plan)
    if not options.live:
        return report

    measured = planned.run(monitor, lambda experiment: _find_lax_statements(found, experiment, arms[0], tasks))
    card, *bare = measured.cards.values()
    _find_in_rollouts(found, tasks, card, bare)
    if bare:
        report = replace(report, lift=measure_lift(card, bare[0], tasks))
    if project.versions:
        target = "description" if are_queries else None
        report = replace(report, next_command=project.command("skills", "optimize", target=target))
    spend = measured.total
    return replace(report, live=True, score=card.score, total_rollouts=spend.rollouts, usage=spend.usage)


def _static_findings(tasks: Sequence[Task], obstacles: Iterable[Obstacle]) -> _Found:
    found: _Found = defaultdict(dict)
    for task in tasks:
        for flaw in flaws_of(task):
            found[flaw.kind][task.id] = one_line(flaw.detail, 400)
    for each in obstacles:
        earlier = found[each.kind].get(each.task_id, "")
        if each.message not in earlier:
            found[each.kind][each.task_id] = f"{earlier} {each.message}".lstrip()
    held_out = sum(task.split == "held-out" for task in tasks)
    for one, other in duplicate_pairs(tasks) if held_out else ():
        if one.split != other.split:
            unseen, seen = (one, other) if one.split == "held-out" else (other, one)
            found["duplicate"].setdefault(unseen.id, f"like {seen.id}")
    if held_out == len(tasks):
        found["no_held_in"] = {}
    if held_out < FEWEST:
        found["few_held_out"] = {}
    return found


def _find_in_rollouts(found: _Found, tasks: Sequence[Task], card: Scorecard, bare: Sequence[Scorecard]) -> None:
    """`bare` holds the scorecard without the skill, if there is one."""
    for task in tasks:
        if unmeasured := [each for each in (card, *bare) if each.status(task.id) == "error"]:
            found["error"][task.id] = one_line(unmeasured[0].typical(task.id).reason, 400)
            continue
        samples = card.samples[task.id]
        passes = card.passes(task.id)
        if failures := [outcome for outcome in samples if not outcome.passed]:
            # With the reply, so that the author can tell a wrong answer from an unfair check.
            why = f'{one_line(failures[0].reason, 200)}, got "{one_line(failures[0].output, 100)}"'
            if passes:
                found["flaky"][task.id] = f"passed {passes} of {plural(len(samples), 'time')}; {why}"
            else:
                found["never_passes"][task.id] = why
        if bare and bare[0].pass_rate(task.id) == 1 and not _is_about_loading(task):
            found["passes_without_skill"][task.id] = "" if passes else "and fails with it"

    splits = Counter(task.split for task in tasks)
    unsolved = Counter(task.split for task in tasks if card.pass_rate(task.id) < 1 or criteria_of(task))
    if splits["held-in"] and not unsolved["held-in"]:
        found["nothing_to_fix"] = {}
    if splits["held-out"] >= FEWEST > unsolved["held-out"]:
        found["little_room"] = {}


def _find_lax_statements(found: _Found, experiment: Experiment, arm: Arm, tasks: Sequence[Task]) -> None:
    """It asks the judge alone, and runs no task."""
    judged = [task for task in tasks if statements_of(task)]
    for name, reply in _WORTHLESS_ANSWERS.items():
        for task, outcome in zip(judged, experiment.judging.rulings_on(arm, judged, reply), strict=True):
            passed = [result.id for result in outcome.checks if result.kind == Judged.kind and result.passed]
            if len(passed) == len(task.checks):
                found["any_answer_passes"].setdefault(task.id, name)
            elif passed:
                found["lax_statement"].setdefault(task.id, one_line(f"{name} passes {', '.join(passed)}", 400))


def _is_about_loading(task: Task) -> bool:
    return any(isinstance(check, SkillUsed) for check in task.checks)


def _judge_agreement(root: Path, tasks: Sequence[Task]) -> tuple[JudgeAgreement, ...]:
    """For each judge, over the project's runs. A ruling on a statement that has been reworded no longer counts."""
    statements = {(task.id, check.statement) for task in tasks for check in task.checks if isinstance(check, Judged)}
    by_judge: defaultdict[str | None, dict[object, Ruling]] = defaultdict(dict)
    for run in all_runs(root) if statements else ():
        for ruling in read_rulings(run):
            if (ruling.task, ruling.statement) in statements:  # By key, since a revised run repeats the rulings.
                by_judge[ruling.judge][ruling.task, ruling.statement, ruling.side, ruling.created] = ruling
    agreements = []
    for judge, rulings in by_judge.items():
        disputed = [ruling for ruling in rulings.values() if ruling.judge_passed != ruling.passed]
        where = [tuple(each.task for each in disputed if each.judge_passed is said) for said in (True, False, None)]
        agreements.append(JudgeAgreement(judge, len(rulings), len(rulings) - len(disputed), *where))
    return tuple(agreements)


def audit_view(report: Audit) -> Blocks:
    counts = report.split_counts
    yield Heading(f"{report.tasks_file}: {counts['held-in']:,} held-in, {counts['held-out']:,} held-out")
    for finding in report.findings:
        count = f" ({plural(len(finding.tasks), 'task')})" if finding.tasks else ""
        tone: Tone = "bad" if finding.severity == "fault" else "doubtful"
        yield Heading(f"{finding.severity}: {finding.problem}{count}", tone)
        yield Items([f"{one_line(task, 40)}: {detail}" for task, detail in finding.tasks.items() if detail], most=8)
        yield Text(listing([task for task, detail in finding.tasks.items() if not detail], 20), "Tasks")
        yield Text(finding.fix, "To mend it")
    if faults := sum(finding.severity == "fault" for finding in report.findings):
        yield Heading(f"{plural(faults, 'fault')} to mend.", "bad")
    else:
        yield Heading("No fault found.", "good")
    yield from _measures(report)
    if report.next_command:
        yield Action("Next, search for edits", report.next_command)


def _measures(report: Audit) -> Blocks:
    if report.lift:
        yield Text(report.lift.summary)
        yield Text(report.lift.caveat)
    elif report.score is not None:
        yield Text(f"{report.score:.0%} of the measured rollouts pass.")
    if report.smallest_gain:
        yield Text(
            f"The smallest gain that the held-out tasks can show is {100 * report.smallest_gain:.3g} points: "
            f"{FEWEST} fixed, and none lost."
        )
    for agreement in report.judge_agreement:
        yield Text(agreement.summary)
    if report.usage:
        yield spent(plural(report.total_rollouts, "rollout"), report.usage)
    else:
        needed = "--live" if report.plan else "--live, with --skill and a harness or a model,"
        yield Text(f"No model was called. Add {needed} to find flaky tasks, and those that pass without the skill.")
