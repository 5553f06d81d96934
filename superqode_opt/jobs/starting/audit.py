"""`tasks audit`: whether a task file can be trusted, before an optimization is spent on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from superqode_opt.core.errors import InputError, UsageError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import command_line, listing, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN as FEWEST
from superqode_opt.harness.needs import Obstacle
from superqode_opt.harness.spec.schema import Spec, load_spec
from superqode_opt.jobs.evaluate import measure_lift
from superqode_opt.jobs.measuring import schedule
from superqode_opt.jobs.options import AuditOptions
from superqode_opt.jobs.project import harness_flags, load_project, name_or_path
from superqode_opt.jobs.skills import read_skill
from superqode_opt.runs.rulings import read_rulings
from superqode_opt.runs.run_folder import all_runs
from superqode_opt.skill.discovery import SkillNotFoundError
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.flaws import duplicate_pairs, flaws_of
from superqode_opt.tasks.judge_check import Judged, criteria_of, statements_of
from superqode_opt.tasks.task import Task, TaskFile, is_placeholder
from superqode_opt.tasks.workspace_checks import SkillUsed
from superqode_opt.views.documents import Lift

Severity = Literal["fault", "note"]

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


def static_findings(tasks: Sequence[Task], obstacles: Iterable[Obstacle]) -> list[Finding]:
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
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
    return _findings(found)


def live_findings(tasks: Sequence[Task], card: Scorecard, without: Scorecard | None) -> list[Finding]:
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for task in tasks:
        for kind, detail in _measured(task, card, without):
            found[kind][task.id] = one_line(detail, 400)
    unsolved = [task.split for task in tasks if card.pass_rate(task.id) < 1 or criteria_of(task)]
    splits = [task.split for task in tasks]
    if "held-in" in splits and "held-in" not in unsolved:
        found["nothing_to_fix"] = {}
    if splits.count("held-out") >= FEWEST > unsolved.count("held-out"):
        found["little_room"] = {}
    return _findings(found)


def lax_statements(experiment: Experiment, arm: Arm, tasks: Sequence[Task]) -> list[Finding]:
    """It asks the judge alone, and runs no task."""
    judged = [task for task in tasks if statements_of(task)]
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, reply in _WORTHLESS_ANSWERS.items():
        for task, outcome in zip(judged, experiment.judging.rulings_on(arm, judged, reply), strict=True):
            passed = [result.id for result in outcome.checks if result.kind == Judged.kind and result.passed]
            if len(passed) == len(task.checks):
                found["any_answer_passes"].setdefault(task.id, name)
            elif passed:
                found["lax_statement"].setdefault(task.id, one_line(f"{name} passes {', '.join(passed)}", 400))
    return _findings(found)


def is_about_loading(task: Task) -> bool:
    return any(isinstance(check, SkillUsed) for check in task.checks)


def _measured(task: Task, card: Scorecard, without: Scorecard | None) -> Iterator[tuple[str, str]]:
    samples = card.samples[task.id]
    if broken := next((each for each in (card, without) if each and each.status(task.id) == "error"), None):
        yield "error", broken.typical(task.id).reason
        return
    passes, failure = card.passes(task.id), next((outcome for outcome in samples if not outcome.passed), None)
    if failure and passes:
        yield "flaky", f"passed {passes} of {plural(len(samples), 'time')}; {_why(failure)}"
    elif failure:
        yield "never_passes", _why(failure)
    if without and without.pass_rate(task.id) == 1 and not is_about_loading(task):
        yield "passes_without_skill", "" if passes else "and fails with it"


def _why(failure: Outcome) -> str:
    """With the reply, so that the author can tell a wrong answer from an unfair check."""
    return f'{one_line(failure.reason, 200)}, got "{one_line(failure.output, 100)}"'


def _findings(found: dict[str, dict[str, str]]) -> list[Finding]:
    return [Finding(kind, *wording, found[kind]) for kind, wording in _KINDS.items() if kind in found]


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


def judge_agreement(root: Path, tasks: Sequence[Task]) -> tuple[JudgeAgreement, ...]:
    """For each judge, over the project's runs. A ruling on a statement that has been reworded no longer counts."""
    statements = {(task.id, check.statement) for task in tasks for check in task.checks if isinstance(check, Judged)}
    by_judge: defaultdict[str | None, list[Ruling]] = defaultdict(list)
    distinct = {}  # A revised run repeats the rulings of the run that it revises.
    for run in all_runs(root) if statements else ():
        for ruling in read_rulings(run):
            distinct[ruling.task, ruling.statement, ruling.side, ruling.created] = ruling
    for ruling in distinct.values():
        if (ruling.task, ruling.statement) in statements:
            by_judge[ruling.judge].append(ruling)
    return tuple(_agreement(judge, rulings) for judge, rulings in by_judge.items())


def _agreement(judge: str | None, rulings: Sequence[Ruling]) -> JudgeAgreement:
    disputed = [ruling for ruling in rulings if ruling.judge_passed != ruling.passed]

    def where_it_said(passed: bool | None) -> tuple[str, ...]:
        return tuple(ruling.task for ruling in disputed if ruling.judge_passed is passed)

    agreed = len(rulings) - len(disputed)
    return JudgeAgreement(judge, len(rulings), agreed, where_it_said(True), where_it_said(False), where_it_said(None))


@dataclass(frozen=True, kw_only=True)
class Audit:
    schema_version: int = 1
    ok: bool
    """No finding is a fault."""
    tasks_file: str
    split_counts: dict[str, int]
    smallest_gain: float | None
    """The least share of the held-out tasks whose fixing is significant. None where they are too few."""
    findings: tuple[Finding, ...]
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
    options = replace(options, skill=_named_skill(options))
    skill = _skill(load_spec(options.harness), options)
    if not options.tasks and not skill:
        raise InputError("Say what to audit: --skill SKILL for that skill's tasks, or --tasks FILE.")
    project = load_project(options, options.harness, *([skill] if skill else []))
    file = project.task_file
    spec_path = project.spec_path
    tasks = [task for task in file.tasks if task.checks and not is_placeholder(task)]
    project = replace(project, tasks=tuple(tasks))
    report = replace(
        _static(file, project.harness.obstacles), judge_agreement=judge_agreement(options.root, file.tasks)
    )
    if not tasks or not (options.live or spec_path or options.model or options.runtime):
        return report

    arms = project.arms(project.snapshot)
    if skill and not all(map(is_about_loading, tasks)):
        arms.append(arms[0].running(Snapshot()))
    subject = f"the audit of {file.path}" + (", with and without the skill" if len(arms) > 1 else "")
    notes = _notes(skill, tasks, options)
    planned = schedule(subject, options, [project], scored=dict.fromkeys(arms, tasks), warnings=notes)
    monitor.planned(planned.plan)
    if not options.live:
        return replace(report, plan=planned.plan)

    lax: list[Finding] = []
    measured = planned.run(monitor, lambda experiment: lax.extend(lax_statements(experiment, arms[0], tasks)))
    card, *bare = measured.cards.values()
    found = [*report.findings, *lax, *live_findings(tasks, card, bare[0] if bare else None)]
    ok = all(finding.severity != "fault" for finding in found)
    return replace(
        report,
        ok=ok,
        findings=tuple(sorted(found, key=lambda finding: finding.severity)),
        plan=planned.plan,
        live=True,
        score=card.score,
        lift=measure_lift(card, bare[0], tasks) if bare else None,
        total_rollouts=measured.total.rollouts,
        usage=measured.total.usage,
        next_command=_optimize_command(skill, spec_path, file, tasks, options) if ok and skill else None,
    )


def _named_skill(options: AuditOptions) -> str | None:
    if options.named and options.skill not in (None, options.named):
        raise UsageError("Name the skill once: as SKILL, or with --skill.")
    return options.named or options.skill


def _notes(skill: Skill | None, tasks: Sequence[Task], options: AuditOptions) -> list[str]:
    """What the plan says of the live part."""
    notes = []
    if not skill:
        notes.append("With no --skill, the audit cannot tell which tasks pass without it.")
    if any(map(statements_of, tasks)):
        notes.append("The judge also grades an empty and an off-topic answer to each task that has statements.")
    if options.repeats == 1:
        notes.append("With --repeats 1, the audit cannot tell which tasks are flaky.")
    return notes


def _skill(spec: Spec, options: AuditOptions) -> Skill | None:
    """`--skill`, or the one skill that the harness lists."""
    listed = {name for agent in spec.agents for name in agent.skills}
    if options.skill:
        return read_skill(options.skill, options.root, spec.context.skills_dir)
    with suppress(SkillNotFoundError):  # The harness warns of that.
        return read_skill(listed.pop(), options.root, spec.context.skills_dir) if len(listed) == 1 else None
    return None


def _static(file: TaskFile, obstacles: Sequence[Obstacle]) -> Audit:
    findings, held_out = static_findings(file.tasks, obstacles), len(file.in_split("held-out"))
    return Audit(
        ok=all(finding.severity != "fault" for finding in findings),
        tasks_file=str(file.path),
        split_counts={"all": len(file.tasks), "held-in": len(file.tasks) - held_out, "held-out": held_out},
        smallest_gain=FEWEST_TASKS_FOR_A_GAIN / held_out if held_out >= FEWEST_TASKS_FOR_A_GAIN else None,
        findings=tuple(findings),
    )


def _optimize_command(skill: Skill, spec: Path | None, file: TaskFile, tasks: list[Task], options: AuditOptions) -> str:
    words = ("skills", "optimize", name_or_path(skill, options.root))
    target = "description" if all(map(is_about_loading, tasks)) else None
    return command_line(*words, tasks=file.path, **harness_flags(spec, options), target=target, live=True)
