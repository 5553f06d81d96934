"""`skills comment`: a person's remark on the work becomes a lasting check in the task file."""

import re
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import CancelledError, InputError
from superqode_opt.core.files import MEGABYTE, read_plain, read_text, shown_path, write_atomically
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import fold, listing, one_line, plural
from superqode_opt.jobs.options import CommentOptions
from superqode_opt.runs.store import FinishedRun
from superqode_opt.skill.diff import unified_diff
from superqode_opt.tasks.amending import check_for, with_checks
from superqode_opt.tasks.formats import MAX_BYTES
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.views.blocks import Blocks, Notice, Text

MAX_REMARK_CHARACTERS = 2_000
_OF_SKILL_CREATOR = re.compile(r"(?P<folder>(?:eval-)?(?P<id>.+?))-(?:with|without|old|new)_skill(?:-run-\d+)?")
"""skill-creator names a review after its folders, as in `eval-2-with_skill`."""


@dataclass(frozen=True)
class Remark:
    task: str
    remark: str
    check: str
    """The statement that the judge rules on."""
    split: str


@dataclass(frozen=True)
class Commented:
    ok: bool
    tasks_file: str
    added: tuple[Remark, ...]
    """Empty where the file had every one of them already."""
    diff: str


def comment(options: CommentOptions, monitor: Monitor) -> Commented:
    _check_flags(options)
    path = _task_file(options)
    tasks = load_tasks(path)
    text = read_text(path, MAX_BYTES)
    additions: dict[str, list[Judged]] = {}
    added = []
    for task, remark in _remarks(options, tasks):
        check = check_for(remark)
        if check not in (*task.checks, *additions.get(task.id, ())):
            additions.setdefault(task.id, []).append(check)
            added.append(Remark(task.id, remark, check.statement, task.split))
    shown = shown_path(path)
    if not added:
        return Commented(True, shown, (), "")
    grown = with_checks(tasks, text, additions, at_the_top=options.all_tasks)
    diff = unified_diff(text, grown, shown)
    statements = listing(list(dict.fromkeys(remark.check for remark in added)), 3)
    if not monitor.confirm(diff, f"A judge will check this. {statements}\nAdd that to {shown}?"):
        raise CancelledError("Nothing changed.")
    if read_text(path, MAX_BYTES) != text:
        raise InputError.at(path, None, "has changed meanwhile, so nothing was added. Run the command again.")
    write_atomically(path, grown)
    return Commented(True, shown, tuple(added), diff)


def comment_view(result: Commented) -> Blocks:
    if not result.added:
        yield Text(f"{result.tasks_file} has that already, so nothing changed.")
        return
    task_count = len({remark.task for remark in result.added})
    remark_count = len({remark.remark for remark in result.added})
    yield Text(f"Added {plural(remark_count, 'remark')} to {plural(task_count, 'task')} in {result.tasks_file}.")
    yield Text(
        "A judge now checks the work against it, and the agent is never shown it. The next `skills optimize` looks "
        "for an edit that meets it, and after that a change that undoes the edit fails `skillopt check`."
    )
    if all(remark.split == "held-out" for remark in result.added):
        yield Notice(
            "The search never sees a held-out task, so this remark can judge an edit but cannot lead to one. "
            "Make it on a held-in task too, or give --all-tasks."
        )


def _check_flags(options: CommentOptions) -> None:
    if options.feedback:
        if options.task or options.say is not None or options.all_tasks:
            raise InputError("--from names the tasks and has the remarks. Leave out TASK, --say and --all-tasks.")
    elif options.say is None:
        raise InputError("Give your remark with --say, or a feedback.json with --from.")
    elif not options.say.strip():
        raise InputError("--say is empty. Say what the work should do, or what is wrong with it.")
    elif not (options.task or options.all_tasks):
        raise InputError("Name the task that the remark is on, or give --all-tasks.")


def _task_file(options: CommentOptions) -> Path:
    """A page that `harness eval` or `skillopt check` wrote has no run, so it names the task file itself."""
    given = Path(options.run)
    if given.is_file() and given.name != "report.json":
        return given
    run = FinishedRun.find(options.root, options.run)
    if run.record.scores:
        raise InputError.at(run.folder.path, None, "was scored by an evaluator script, so it has no checks to add to.")
    return run.tasks_path


def _remarks(options: CommentOptions, tasks: TaskFile) -> list[tuple[Task, str]]:
    if options.feedback:
        remarks = [(task_named(name, tasks), text) for name, text in _feedback(options.feedback)]
    else:
        named = [task_named(options.task, tasks)] if options.task else []
        remarks = [(task, (options.say or "").strip()) for task in (tasks.tasks if options.all_tasks else named)]
    for task, text in remarks:
        if len(text) > MAX_REMARK_CHARACTERS:
            limit = f"{MAX_REMARK_CHARACTERS:,} characters"
            raise InputError(
                f'The remark on "{one_line(task.id)}" is over {limit}. Make each point a remark of its own.'
            )
    return remarks


def task_named(name: str, tasks: TaskFile) -> Task:
    by_id = {task.id: task for task in tasks.tasks}
    names = [name]
    if review := _OF_SKILL_CREATOR.fullmatch(name):
        names += [review["folder"], review["id"]]
    for each in names:
        if each in by_id:
            return by_id[each]
    raise InputError.at(tasks.path, None, f'has no task "{one_line(name)}". Its tasks are {listing(list(by_id))}.')


def _feedback(path: Path) -> list[tuple[str, str]]:
    """The page and skill-creator both write `{"reviews": [{"run_id": ..., "feedback": ...}]}`."""
    reviews = _folded(parse_json(read_plain(path, MEGABYTE), path)).get("reviews")
    if not isinstance(reviews, list):
        raise InputError.at(path, None, 'has no list of "reviews". Give the feedback.json that a review page saved.')
    remarks = []
    for number, review in enumerate(map(_folded, reviews), start=1):
        name = review.get("run_id")
        text = review.get("feedback") or ""
        if not (isinstance(name, str) and isinstance(text, str)):
            raise InputError.at(path, f"review {number}", 'needs a "run_id" and a "feedback", both as text.')
        if text.strip():
            remarks.append((name.strip(), text.strip()))
    if not remarks:
        raise InputError.at(path, None, "has no remark: every feedback in it is empty.")
    return remarks


def _folded(data: object) -> dict[str, object]:
    return {fold(key): value for key, value in data.items()} if isinstance(data, dict) else {}
