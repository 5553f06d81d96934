"""`tasks import`: the moments where an agent's user corrected it, drafted into tasks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor
from superqode_opt.core.usage import Usage
from superqode_opt.extras.logs.drafts import LogDrafts
from superqode_opt.extras.logs.moments import Moment, shortlist
from superqode_opt.extras.logs.sources import Logs
from superqode_opt.jobs.options import ImportOptions
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.starting.draft import Drafted, DraftPlan, draft_from
from superqode_opt.jobs.table import load
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.drafts import Dropped

_BATCH = 5


@dataclass(frozen=True, slots=True)
class ImportReport:
    live: bool
    skill_name: str
    output: Path
    model: str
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
    added: tuple[str, ...] = ()
    held_out: int = 0
    dropped: tuple[Dropped, ...] = ()
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)
    errors: tuple[str, ...] = ()
    next_command: str | None = None

    @property
    def exit_code(self) -> int:
        return int(bool(self.errors))


def import_tasks(options: ImportOptions, monitor: Monitor) -> ImportReport:
    """The monitor sees what would be sent before any of it is."""
    plan = DraftPlan(options)
    logs = Logs([Path(log) for log in options.logs], options.agent, options.root)
    moments, found = shortlist(logs, plan.skill, options.count, [task.id for task in plan.existing])
    if not logs.conversations:
        problem = f"No log of {options.agent or 'Claude Code, Codex, OpenCode or pi'} was written in this project."
        advice = "Give a log's path or --root, or write tasks with `tasks draft`."
        raise InputError(" ".join([problem, advice, *logs.warnings]))
    report = ImportReport(
        live=options.live,
        skill_name=plan.skill.name,
        output=plan.output,
        model=str(plan.model),
        conversations=logs.conversations,
        unknown_lines=logs.unknown_lines,
        found=found,
        moments=tuple(moments),
        requests=tuple(_request(plan, moments[at : at + _BATCH]) for at in range(0, len(moments), _BATCH)),
        warnings=(*plan.warnings, *logs.warnings),
    )
    monitor.previewed(load("extras.logs.view:import_plan_view")(report))
    if not (options.live and moments):
        return report
    drafts = LogDrafts(moments, plan.existing, plan.file_checks, plan.kinds, plan.heldout_fraction)
    drafted = draft_from(report.requests, plan, drafts, monitor)
    return _with(report, drafted, drafts)


def _with(report: ImportReport, drafted: Drafted, drafts: LogDrafts) -> ImportReport:
    # Where every moment was answered and none was of use, the model did nothing wrong.
    settled = not drafts.unanswered and all(each.kind in ("skipped", "duplicate") for each in drafts.dropped)
    return replace(
        report,
        output=drafted.output,
        added=drafted.added,
        held_out=drafted.held_out,
        dropped=(*drafted.dropped, *drafts.unanswered),
        usage=drafted.usage,
        errors=() if settled and not drafted.added else drafted.errors,
        next_command=drafted.next_command,
    )


def as_sent(moment: Moment) -> str:
    lines = [f"{moment.id} ({moment.kind})"]
    for prompt, reply in moment.history:
        lines += [f"Earlier, user: {prompt}", f"Earlier, agent: {reply}"]
    lines += [f"Request: {moment.prompt}", *(f"Tool call: {call}" for call in moment.calls)]
    lines += [f"Reply: {moment.reply or '(none)'}", f"Next message: {moment.reaction or '(none)'}"]
    return "\n".join(lines)


def _request(plan: DraftPlan, moments: Sequence[Moment]) -> str:
    shown = list(map(as_sent, moments))
    return render(
        "import.md.j2",
        skill=plain(plan.skill.text).strip(),
        moments=shown,
        file_checks="\n".join(json.dumps(check, ensure_ascii=False) for check in plan.written_checks),
        kinds=plan.kinds,
        tag=digest(plan.skill.text, *shown)[:6],
    )
