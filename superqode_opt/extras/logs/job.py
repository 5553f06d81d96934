"""`tasks import`: the moments where an agent's user corrected it, drafted into tasks."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import count
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import one_line, plural
from superqode_opt.core.transcript import Transcript, objects_with
from superqode_opt.extras.logs.agents import CUT
from superqode_opt.extras.logs.moments import Moment, conversation_of, shortlist
from superqode_opt.extras.logs.sources import ANY_AGENT, Logs
from superqode_opt.jobs.options import ImportOptions
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.starting.draft import Drafted, DraftPlan, added_view, draft_from
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.drafts import REPLY_CHECKS, TAG, Draft, Drafts, Dropped
from superqode_opt.tasks.schema import MIN_TASKS_TO_SPLIT, hashed_split
from superqode_opt.tasks.task import Attempt, Split
from superqode_opt.views.blocks import NOTHING_RAN, Action, Blocks, Fields, Heading, Notice, Quote

_BATCH = 5
_ON_THE_TEXT = set(REPLY_CHECKS) - {"judge"}


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportReport(Drafted):
    live: bool
    skill_name: str
    conversations: dict[str, int]
    """How many were read, by agent."""
    unknown_lines: int
    found: dict[str, int]
    """How many moments are no task yet, by kind."""
    moments: tuple[Moment, ...]
    """Those that are sent."""
    requests: tuple[str, ...]
    """All that goes to the model, word for word."""
    warnings: tuple[str, ...]


def import_tasks(options: ImportOptions, monitor: Monitor) -> ImportReport:
    """The monitor sees what would be sent before any of it is."""
    plan = DraftPlan(options)
    logs = Logs([Path(log) for log in options.logs], options.agent, options.root)
    moments, found = shortlist(logs, plan.skill, options.count, [task.id for task in plan.existing])
    if not logs.conversations:
        problem = f"No log of {options.agent or ANY_AGENT} was written in this project."
        advice = "Give a log's path or --root, or write tasks with `tasks draft`."
        raise InputError(" ".join([problem, advice, *logs.warnings]))
    report = ImportReport(
        output=plan.output,
        model=str(plan.model),
        asked=len(moments),
        live=options.live,
        skill_name=plan.skill.name,
        conversations=dict(logs.conversations),
        unknown_lines=logs.unknown_lines,
        found=found,
        moments=tuple(moments),
        requests=tuple(_request(plan, moments[at : at + _BATCH]) for at in range(0, len(moments), _BATCH)),
        warnings=(*plan.warnings, *logs.warnings),
    )
    monitor.previewed(_plan_view(report))
    if not (options.live and moments):
        return report
    drafts = LogDrafts(moments, plan)
    drafted = draft_from(report.requests, plan, drafts, monitor)
    report = replace(report, **{field.name: getattr(drafted, field.name) for field in fields(Drafted)})
    report = replace(report, dropped=(*drafted.dropped, *drafts.unanswered))
    # Where every moment was answered and none was of use, the model did nothing wrong.
    if not report.added and all(each.kind in ("skipped", "duplicate") for each in report.dropped):
        return replace(report, errors=())
    return report


def _request(plan: DraftPlan, moments: Sequence[Moment]) -> str:
    shown = [f"{moment.id} ({moment.kind})\n{moment.as_sent()}" for moment in moments]
    return render(
        "import.md.j2",
        skill=plain(plan.skill.text).strip(),
        moments=shown,
        file_checks="\n".join(json.dumps(check, ensure_ascii=False) for check in plan.written_checks),
        kinds=plan.kinds,
        tag=digest(plan.skill.text, *shown)[:6],
    )


def _plan_view(report: ImportReport) -> Blocks:
    yield Heading(f"Plan for importing tasks for skill {report.skill_name}")
    read = ", ".join(f"{plural(count, 'conversation')} of {agent}" for agent, count in report.conversations.items())
    rows = {
        "logs": f"{read}; {plural(report.unknown_lines, 'unknown line')} skipped",
        "found": ", ".join(f"{count:,} {kind}" for kind, count in sorted(report.found.items())) or "nothing new",
        "sends": f"the skill and {plural(len(report.moments), 'moment')}, in {plural(len(report.requests), 'call')}",
        "model": report.model,
        "output": f"{report.output} ({'added to' if report.output.exists() else 'new'})",
    }
    yield Fields(list(rows.items()))
    yield from map(Notice, report.warnings)


def imported_view(report: ImportReport) -> Blocks:
    if not report.moments:
        yield Notice("The logs hold no use of the skill that is not a task yet. `tasks draft` needs no log.", "remark")
    elif report.live:
        yield from added_view(report)
    else:
        for moment in report.moments:
            yield Quote(f"{moment.id} ({moment.kind}), from {moment.agent}", moment.as_sent())
        caution = "Keys and passwords are hidden where they can be recognised. Read the moments for others."
        yield Notice(caution, "remark")
        yield NOTHING_RAN
    for error in report.errors:
        yield Notice(error, "error")
    if report.next_command:
        lead = "These tasks quote your conversations, and a model wrote their checks. Read them, then audit them"
        yield Action(lead, report.next_command)


class LogDrafts(Drafts):
    """From a model's checks for some moments to tasks that the log itself bears out."""

    def __init__(self, moments: Sequence[Moment], plan: DraftPlan) -> None:
        super().__init__(len(moments), plan.existing, plan.file_checks, plan.kinds)
        self._moments = {moment.id: moment for moment in moments}
        self._answers: dict[str, dict[str, Any]] = {}
        self._fraction = plan.heldout_fraction
        self._earlier_tasks = len(plan.existing)
        self._sides = {conversation_of(task.id): task.split for task in plan.existing}

    @property
    def unanswered(self) -> list[Dropped]:
        left = (moment for moment in self._moments.values() if moment.id not in self._answers)
        return [Dropped("invalid", moment.prompt, "the model gave no answer for it") for moment in left]

    def take(self, reply: str) -> None:
        for answer in objects_with("moment", reply):
            moment = self._moments.get(str(answer["moment"]))
            if moment and self._answers.setdefault(moment.id, answer) is answer:
                self._take_answer(moment, answer)

    def entries(self, heldout_fraction: float | None) -> list[dict[str, Any]]:
        """The tasks of one conversation share a side, with those of earlier imports too."""
        sides = self._sides_by_conversation()
        entries = []
        for draft in self.kept:
            moment = self._moments[draft.task.id]
            side = sides[conversation_of(draft.task.id)]
            entry: dict[str, Any] = {"id": moment.id, "split": side}
            if heldout_fraction is None:  # The file splits by id, so the id is chosen to fall on that side.
                ids = (f"{moment.id}-{number}" for number in count(1))
                entry = {"id": next(each for each in ids if hashed_split(each, self._fraction) == side)}
            entries.append({**entry, **draft.entry, "tags": [TAG, "from-log", self._role(moment)]})
        return entries

    def _take_answer(self, moment: Moment, answer: dict[str, Any]) -> None:
        if answer.get("outcome") == "skip":
            why = one_line(str(answer.get("why") or "it tests nothing of the skill"), 200)
            self.dropped.append(Dropped("skipped", moment.prompt, why))
            return
        before = len(self.kept)
        task = {key: answer.get(key) for key in ("checks", "reference", "tools", "turns")}
        if answer.get("needs_history") is not False:
            history = task["history"] = []
            for prompt, reply in moment.history:
                history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        super().take(json.dumps({"id": moment.id, "prompt": answer.get("prompt") or moment.prompt, **task}))
        if len(self.kept) > before and (problem := self._against_the_log(self.kept[-1], moment)):
            self.dropped.append(Dropped("weak", self.kept.pop().task.prompt, problem))

    def _against_the_log(self, draft: Draft, moment: Moment) -> str | None:
        """A guard must pass on the reply that the user took, and any other task must fail on the one they did not."""
        if not moment.reply or moment.reply.endswith(CUT) or draft.task.turns:
            return None
        checks = [check for check in draft.task.checks if check.kind in _ON_THE_TEXT]
        try:
            passes = all(check.run(Attempt(Transcript(moment.reply))).passed for check in checks)
        except RolloutError as error:
            return str(error)
        if self._role(moment) == "guard":
            return None if passes else "the reply that the user accepted fails it"
        return "the reply that the user corrected passes it" if passes and checks == [*draft.task.checks] else None

    def _role(self, moment: Moment) -> str:
        outcome = self._answers[moment.id].get("outcome")
        if outcome == "good" or (moment.kind == "accepted" and outcome != "wrong"):
            return "guard"
        return "corrected" if moment.kind == "accepted" else moment.kind

    def _sides_by_conversation(self) -> dict[str | None, Split]:
        """Of a few tasks none is held out: it would prove little, and its correction could teach the search nothing."""
        are_enough = self._earlier_tasks + len(self.kept) >= MIN_TASKS_TO_SPLIT
        sides = dict(self._sides)
        total = 0
        held_out = 0
        for conversation, size in Counter(conversation_of(draft.task.id) for draft in self.kept).items():
            total += size
            has_room = are_enough and total > size and held_out + size <= round(total * self._fraction)
            if sides.setdefault(conversation, "held-out" if has_room else "held-in") == "held-out":
                held_out += size
        return sides
