"""What an audit can find in a task file, and what to do about each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.text import one_line, plural
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN as FEWEST
from superqode_opt.harness.obstacles import Obstacle
from superqode_opt.tasks.flaws import duplicate_pairs, flaws_of
from superqode_opt.tasks.judge_check import Judged, criteria_of, statements_of
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.workspace_checks import SkillUsed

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
