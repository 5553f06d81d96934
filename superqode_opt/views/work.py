"""The work on one task: its checks with their reasons, the replies, the files and the steps, side by side."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.rollout import Rollout, WorkFile
from superqode_opt.core.text import command_line, listing, one_line, plural, trim
from superqode_opt.core.transcript import ToolCall, labelled
from superqode_opt.experiment.store import Store
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.rows import CheckRow, Side, TaskRow
from superqode_opt.sandbox.viewing import UnreadableError, text_of
from superqode_opt.skill.diff import unified_diff
from superqode_opt.tasks.task import original_id
from superqode_opt.views.blocks import (
    Action,
    Block,
    Blocks,
    Columns,
    Details,
    Diff,
    Fields,
    Heading,
    Items,
    Made,
    Quote,
    Text,
    tone_of,
)
from superqode_opt.views.tasks import MEANINGS, from_the_difference, preference, reruns_of

SHOWN_CHARACTERS = 20_000
"""Of one reply, one file or one diff. The page has the whole of a longer file beside it."""
_SHOWN_FILES = 30
_SHOWN_STEPS = 100
_STEP_CHARACTERS = 2_000
_READ_AT_A_GLANCE = 400
"""Two replies that are longer get a diff, since nobody would find where they differ."""


@dataclass(frozen=True)
class Reviewing:
    """What a task's view needs to know besides the task."""

    titles: Sequence[str] = ("Before", "After")
    """Of the baseline's side and the candidate's. With one title, there is only the baseline."""
    project: Path | None = None
    """The folder whose store has the rollouts. Without it, only the replies and the grades are shown."""
    comment_on: Sequence[str] = ()
    """The arguments that name the run, or the task file, to `skills comment`."""
    overrule_on: Sequence[str] = ()
    """Those that name the run to `skills overrule`, where that would rule on these sides."""


def reviewing_of(record: RunRecord, reference: Sequence[str], project: Path) -> Reviewing:
    """For the tasks of the candidate that the advice is about. `reference` names the run in a command."""
    run = record.advised()
    titles = ("Before", "After") if run.edits or not run.searched else ("As it is",)
    if run.scores or run.kind == "descriptions":
        return Reviewing(titles, project)
    # A ruling is on the staged candidate, which a trade beside a winner is not.
    takes_rulings = run.kind == "skill" and (run.diff == record.diff or not record.edits)
    return Reviewing(titles, project, reference, reference if takes_rulings else ())


@dataclass(frozen=True)
class _Version:
    """What one version of the skill did."""

    title: str
    side: Side
    rollout: Rollout | None

    def file(self, path: str) -> WorkFile | None:
        files = self.rollout.files if self.rollout else ()
        return next((file for file in files if file.path == path), None)

    @property
    def reply(self) -> str:
        return self.rollout.transcript.reply if self.rollout else self.side.last_words

    @property
    def calls(self) -> Sequence[ToolCall]:
        if self.rollout:
            return self.rollout.transcript.tool_calls
        return [call for said in self.side.conversation for call in said.tool_calls]


def task_view(row: TaskRow, reviewing: Reviewing) -> Blocks:
    if row.prompt and not row.before.conversation:
        yield Quote("Prompt", row.prompt)
    if row.preference and len(reviewing.titles) > 1:
        yield Text(f"{preference(row.preference)} {row.preference.reason}", "Preference", tone_of(row.change))
    yield from work_view(row, (row.before, row.after), reviewing)
    yield Text(f"{MEANINGS.get(row.change, '')} {reruns_of(row)}".strip(), tone=tone_of(row.change))
    if row.reruns:
        columns = [list(_reruns(row, "baseline", "The old version")), list(_reruns(row, "candidate", "The new one"))]
        yield Details("The re-runs", [Columns(columns)])
    if reviewing.comment_on:
        command = command_line("skills", "comment", *reviewing.comment_on, original_id(row.id, row.model))
        effect = "This spends nothing. It shows the new line of the task file, and asks."
        yield Action("To turn a remark on this work into a check", command, effect, blank="--say")


def brief_view(row: TaskRow, name: str, titles: Sequence[str]) -> Fields:
    """For a page that has no room for more. `name` is what the task's row has said already."""
    facts = []
    if name != row.prompt:
        facts.append(("Prompt", row.prompt))
    for title, side in zip(titles, (row.before, row.after), strict=False):
        facts.append((f"{title}: {side.standing}", side.output))
        if side.reason:
            facts.append(("Reason", side.reason))
    return Fields(facts)


def saving_remarks(reviewing: Reviewing) -> Action | None:
    """For a page, which gathers the remarks on its tasks into one file."""
    if not reviewing.comment_on:
        return None
    command = command_line("skills", "comment", *reviewing.comment_on, "--from", "feedback.json")
    return Action("Then turn them all into checks", command, "Give --from the place where your browser saved the file.")


def work_view(row: TaskRow, sides: Sequence[Side], reviewing: Reviewing) -> Blocks:
    versions = []
    with closing(Store(reviewing.project)) as store:
        for title, side in zip(reviewing.titles, sides, strict=False):
            versions.append(_Version(title, side, store.rollout(side.rollout) if side.rollout else None))
    yield from _replies(versions)
    yield from _files(versions)
    yield from _checks(row, versions, reviewing)
    yield from _steps(versions)
    if reviewing.project and any(each.side.rollout and not each.rollout for each in versions):
        yield Text("The steps and the files of this work are no longer kept.", tone="quiet")


def _replies(versions: Sequence[_Version]) -> Blocks:
    yield Columns([list(_said(version)) for version in versions])
    replies = [version.reply for version in versions]
    if len(set(replies)) == 2 and min(map(len, replies)) > _READ_AT_A_GLANCE:
        yield from _difference("Where the replies differ", *replies)


def _said(version: _Version) -> Blocks:
    side = version.side
    title = f"{version.title}: {side.standing}"
    if 0 < side.pass_rate < 1:
        title += f" here, and passed {round(side.pass_rate * side.samples):,} of {side.samples:,} tries"
    if side.conversation:
        yield Text(title, tone=tone_of(side.standing))
        for speaker, said in labelled(side.conversation):
            yield Quote(speaker, said.content)
    else:
        yield Quote(title, trim(version.reply, SHOWN_CHARACTERS), tone_of(side.standing))
    if side.status == "error" or not side.checks:
        yield Text(side.reason, "Reason")


def _difference(title: str, old: str, new: str) -> Blocks:
    hunks = _hunks(old, new)
    if len(hunks) > SHOWN_CHARACTERS:  # A cut must not take the very place where two long lines differ.
        hunks = _hunks(*from_the_difference(old, new, SHOWN_CHARACTERS // 3))
    if hunks:
        yield Text(f"{title}:")
        yield Diff(trim(hunks, SHOWN_CHARACTERS))


def _hunks(old: str, new: str) -> str:
    """A diff without its two lines of file names."""
    return unified_diff(old.rstrip("\n") + "\n", new.rstrip("\n") + "\n", "").split("\n", 2)[-1]


def _files(versions: Sequence[_Version]) -> Blocks:
    paths = sorted({file.path for each in versions if each.rollout for file in each.rollout.files})
    for path in paths[:_SHOWN_FILES]:
        yield Heading(f"File {path}")
        yield from _file(path, versions)
    yield Text(listing(paths[_SHOWN_FILES:], 50), "More files")


def _file(path: str, versions: Sequence[_Version]) -> Blocks:
    yield Columns([list(_made(path, version)) for version in versions])
    texts = {}
    start = None
    for version in versions:
        if (file := version.file(path)) and (text := _text(path, file.data)) is not None:
            texts[version.title] = text
            start = file.before
    if not texts:
        return
    first, *others = texts.values()
    if others and others[0] != first:
        yield from _difference("Where the two differ", first, others[0])
    elif (old := _text(path, start)) is not None:
        yield from _difference("What the agent changed", old, first)
    else:
        yield Quote(" and ".join(texts), trim(first, SHOWN_CHARACTERS))
        return
    whole = [[Quote(title, trim(text, SHOWN_CHARACTERS))] for title, text in texts.items()]
    yield Details("The whole file", [Columns(whole)])


def _text(path: str, data: bytes | None) -> str | None:
    """A document is read as the judge reads it."""
    try:
        return None if data is None else text_of(path, data)
    except (UnreadableError, RolloutError) as error:
        return f"(It cannot be read: {error})"


def _made(path: str, version: _Version) -> Blocks:
    file = version.file(path)
    if version.rollout is None:
        return
    if file is None:
        yield Text("not written", version.title, "quiet")
    elif file.status == "deleted":
        yield Text("deleted", version.title)
    elif file.data is None:
        yield Text(f"{file.status}, {plural(file.size, 'byte')}, and not kept", version.title)
    else:
        yield Text(f"{file.status}, {plural(file.size, 'byte')}", version.title)
        yield Made(path, {each.path: each.data for each in version.rollout.files if each.data is not None})


def _checks(row: TaskRow, versions: Sequence[_Version], reviewing: Reviewing) -> Blocks:
    if row.checks:
        yield Heading("Checks")
    for number, check in enumerate(row.checks, start=1):
        words = check.statement or check.id
        yield Text(words + " (lost)" * check.lost, f"Check {number}", "bad" if check.lost else "")
        if any(each.id == check.id and each.kind == "prefer" for each in row.before.checks):
            continue  # It grades no side alone.
        columns = []
        for side, version in zip(("baseline", "candidate"), versions, strict=False):
            result = next((each for each in version.side.checks if each.id == check.id), None)
            column: list[Block] = [_grade(version.title, result, check, side)]
            if result and check.statement and reviewing.overrule_on:
                column.append(_disagreeing(reviewing, row, number, side, passed=result.passed))
            columns.append(column)
        yield Columns(columns)


def _grade(title: str, result: CheckResult | None, check: CheckRow, side: str) -> Text:
    if result is None:  # An older record, which has only each check's share of passes.
        share = check.before if side == "baseline" else check.after
        return Text("not graded" if share is None else f"passed in {share:.0%} of tries", title, "quiet")
    status = "passed" if result.passed else "failed"
    reasons = [result.detail] if check.statement and result.detail else [result.reason, result.detail]
    said = "not passed, since the judge could not tell" if result.unsure else status
    if result.votes > 1:
        said += f", after {result.votes} votes"
    return Text(". ".join(filter(None, (said, *reasons))), title, tone_of(status))


def _disagreeing(reviewing: Reviewing, row: TaskRow, number: int, side: str, *, passed: bool) -> Details:
    ruling = {"check": number, "side": side, "fail" if passed else "pass": True}
    command = command_line("skills", "overrule", *reviewing.overrule_on, row.id, **ruling)
    label = f"To rule that it {'fails' if passed else 'passes'}, say why"
    return Details(
        "Disagree", [Action(label, command, "This spends nothing, and works the advice out again.", "--why")]
    )


def _steps(versions: Sequence[_Version]) -> Blocks:
    if any(version.calls for version in versions):
        yield Heading("Steps")
        yield Columns([list(_steps_of(version)) for version in versions])


def _steps_of(version: _Version) -> Blocks:
    lines = []
    for call in version.calls:
        said = f'"{one_line(call.said, 120)}" Then ' if call.said.strip() else ""
        lines.append(f"{said}{call.name} {one_line(call.arguments, 120)} -> {one_line(call.result, 120)}")
    in_full: list[Block] = []
    for number, call in enumerate(version.calls[:_SHOWN_STEPS], start=1):
        in_full.append(Text(trim(call.said, _STEP_CHARACTERS)))
        in_full.append(Quote(f"{number}. {call.name}", trim(call.arguments, _STEP_CHARACTERS)))
        in_full.append(Quote("Refused" if call.refused else "Its result", trim(call.result, _STEP_CHARACTERS)))
    yield Text(plural(len(lines), "tool call"), version.title)
    yield Items(lines, most=_SHOWN_STEPS)
    yield Details("Each step in full", in_full)


def _reruns(row: TaskRow, side: str, version: str) -> Blocks:
    for run, count in Counter(run for run in row.reruns if run.side == side).items():
        yield Quote(f"{version}, {plural(count, 'time')}: {run.status}", run.output, tone_of(run.status))
        yield Text(run.reason, "Reason")
