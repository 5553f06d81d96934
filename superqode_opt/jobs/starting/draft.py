"""`tasks draft`: a model writes tasks in batches, and the sound ones are added to a task file."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import CapError, InputError, SuperqodeOptError, UsageError
from superqode_opt.core.files import digest, write_atomically
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import command_line, flag_of, one_line
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.budget import Budget, Caps
from superqode_opt.experiment.executor import ThreadExecutor
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.keeper import Keeper
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.jobs.options import DraftOptions
from superqode_opt.jobs.project import SCHEMA_FILE, harness_flags, name_or_path, tasks_path
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.starting.draft_plan import BATCH, DraftPlan, current_text, plan_draft, shown_tasks
from superqode_opt.jobs.starting.hunting import Try
from superqode_opt.models.base import Model
from superqode_opt.models.connect import connect
from superqode_opt.skill.links import show_folder
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.amending import as_yaml, with_tasks
from superqode_opt.tasks.drafts import Drafts, Dropped
from superqode_opt.tasks.exporting import as_entries
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.schema import hashed_split

STOPPED = "Stopped."
_ANGLES = (
    "everyday requests that between them touch each part of the skill",
    "edge cases: unusual, incomplete or conflicting input",
    "other voices: terse, rambling, informal or with typos",
    "cases where the obvious answer is the wrong one",
    "long, realistic input in which several rules meet",
)
_BATCH_TIMEOUT = 600
_SHOWN_EXISTING = 20
_SHOWN_DRAFTS = 60
_SHOWN_MISTAKES = 5


@dataclass(frozen=True, slots=True)
class Drafted:
    output: Path
    model: str
    asked: int
    added: tuple[str, ...]
    held_out: int
    dropped: tuple[Dropped, ...]
    usage: Usage
    errors: tuple[str, ...]
    """Why drafting ended early or empty-handed. What was drafted by then is in the file."""
    next_command: str | None

    @property
    def exit_code(self) -> int:
        return int(bool(self.errors))


@dataclass(frozen=True, slots=True)
class HarderDrafts(Drafted):
    tries: tuple[Try, ...]
    """Each draft that was run to an end."""
    total_rollouts: int
    stop_reason: str


def draft_tasks(options: DraftOptions, monitor: Monitor) -> Drafted | DraftPlan | Plan:
    _refuse_idle_flags(options)
    plan = plan_draft(options)
    if options.harder:
        from superqode_opt.jobs.starting.harder import draft_harder

        return draft_harder(plan, monitor)
    monitor.previewed(plan)
    if not options.live:
        return plan
    return draft(plan, monitor)


def _refuse_idle_flags(options: DraftOptions) -> None:
    if options.harder and (options.triggers or options.untested):
        raise UsageError("--harder tries the untested passages by itself, and drafts no queries. Give it alone.")
    if options.triggers and options.untested:
        raise InputError("--untested drafts tasks for the body, and --triggers for the description. Give one.")
    for name in ("tries", "max_rollouts", "max_workers", "judge_lm", "sandbox", "working_dir"):
        if not options.harder and getattr(options, name) != getattr(DraftOptions, name):
            raise UsageError(f"{flag_of(name)} is for running the drafts. Add --harder, or leave it out.")


def draft(plan: DraftPlan, monitor: Monitor, payer: Experiment | None = None) -> Drafted:
    """`payer` is a budget to draft under."""
    drafts = Drafts(plan.count, plan.existing, plan.file_checks, plan.kinds)

    def prompts() -> Iterator[str]:
        for number in range(plan.most_calls):
            if drafts.missing:
                yield _prompt(plan, drafts, number)

    return draft_from(prompts(), plan, drafts, monitor, payer)


def draft_from(
    prompts: Iterable[str],
    plan: DraftPlan,
    drafts: Drafts,
    monitor: Monitor,
    payer: Experiment | None = None,
) -> Drafted:
    """Ask each prompt under the caps, give its reply to `drafts`, and write what they keep."""
    options = plan.options
    errors = []
    hides_the_evals = not options.tasks and plan.output == tasks_path(
        plan.skill, options.root, triggers=options.triggers
    )
    copies = copies_for(plan) if hides_the_evals else []
    journal = Journal()
    keeper = Keeper(options.root, journal)
    if payer is None:
        caps = Caps(cost=plan.max_cost, kind="default" if options.max_cost is None else "firm")
        payer = Experiment(ThreadExecutor(0), Budget({}, options.firm_cap), journal, monitor, caps=caps, keeper=keeper)
    with keeper, metered(plan.model, "drafting model", payer, options) as model:
        try:
            for prompt in prompts:
                monitor.noted(f"drafting: {len(drafts.kept)} of {plan.count} so far")
                drafts.take(model.ask(prompt).reply)
        except CapError as error:
            errors.append(f"{error} To draft the rest, run the command again with --max-cost {error.enough:g}.")
        except (SuperqodeOptError, KeyboardInterrupt) as error:
            errors.append(str(error) or STOPPED)
    if not drafts.kept and not errors:
        errors.append(f"{plan.model} drafted no sound task. Give --reflection-lm a stronger model, or an agent CLI.")
    entries = drafts.entries(None if plan.splits_by_hash else plan.heldout_fraction)
    if entries:
        plan = add_entries(plan, entries, errors, copies)
    splits = [entry.get("split") or hashed_split(entry["id"], plan.heldout_fraction) for entry in entries]
    return Drafted(
        output=plan.output,
        model=str(plan.model),
        asked=plan.count,
        added=tuple(each.task.id for each in drafts.kept),
        held_out=splits.count("held-out"),
        dropped=tuple(drafts.dropped),
        usage=payer.journal.proposer_usage,
        errors=tuple(errors),
        next_command=_audit_command(plan) if drafts.kept else None,
    )


@contextmanager
def metered(model: Model, role: str, experiment: Experiment, options: DraftOptions) -> Iterator[MeteredModel]:
    with closing(connect(model, timeout=options.timeout or _BATCH_TIMEOUT, max_workers=1)) as backend:
        yield MeteredModel(model, backend, experiment, role=role)


def _prompt(plan: DraftPlan, drafts: Drafts, number: int) -> str:
    existing = shown_tasks(plan)
    sample = existing[:: max(1, len(existing) // _SHOWN_EXISTING)][:_SHOWN_EXISTING]
    tasks = [*sample, *(each.task for each in drafts.kept[-_SHOWN_DRAFTS:])]
    known = [f"- {one_line(task.prompt, 300)}" for task in tasks]
    # A duplicate's reason may name a held-out task.
    mistakes = dict.fromkeys(f"- {dropped.reason}" for dropped in drafts.dropped if dropped.kind != "duplicate")
    return render(
        "draft.md.j2",
        count=min(BATCH, drafts.missing),
        triggers=plan.options.triggers,
        skill=f"{plain(plan.skill.text).strip()}\n\n{show_folder(plan.skill.snapshot)}".strip(),
        focus=plan.options.focus,
        untested=_in_turn(plan.untested, number),
        known=known,
        file_checks="\n".join(json.dumps(check, ensure_ascii=False) for check in plan.written_checks),
        mistakes=list(mistakes)[-_SHOWN_MISTAKES:],
        angle=_ANGLES[number % len(_ANGLES)],
        kinds=plan.kinds,
        tag=digest(plan.skill.snapshot.digest, *known, *mistakes)[:6],
    )


def _in_turn(passages: tuple[str, ...], call: int) -> list[str]:
    """Each call takes up the next few."""
    return [passages[(call * BATCH + at) % len(passages)] for at in range(min(BATCH, len(passages)))]


def copies_for(plan: DraftPlan) -> list[dict[str, Any]]:
    """A command runs one task file. So a new one gets the skill's tasks too, or no gate would guard them any more."""
    if plan.only_tasks is None:
        return []
    file = load_tasks(plan.only_tasks, heldout_fraction=plan.heldout_fraction)
    checks, entries = as_entries(file, "all", lambda path: Path(os.path.relpath(path, plan.output.parent)).as_posix())
    return [entry | {"checks": [*checks, *entry.get("checks", ())]} for entry in entries]


def add_entries(
    plan: DraftPlan, entries: list[dict[str, Any]], errors: list[str], copies: Sequence[dict[str, Any]] = ()
) -> DraftPlan:
    """`copies` are existing tasks that go in before the drafts. Gives the plan with the file that they went into."""
    try:
        _write(plan, entries, copies)
    except InputError as error:  # The file was edited meanwhile. The drafts are paid for, so they go beside it.
        spare = plan.output.with_stem(f"{plan.output.stem}-drafts-{time.strftime('%Y%m%d-%H%M%S')}")
        errors.append(f"{error} The drafts are in {spare}.")
        plan = replace(plan, output=spare)
        _write(plan, entries, copies)
    return plan


def _write(plan: DraftPlan, entries: list[dict[str, Any]], copies: Sequence[dict[str, Any]]) -> None:
    """The file is read anew, since its owner may have edited it meanwhile."""
    note = f"# Model-written by {one_line(str(plan.model))}. Read each task, and mend or delete the unfair ones.\n"
    schema = f"# yaml-language-server: $schema={SCHEMA_FILE}\n" if plan.output.with_name(SCHEMA_FILE).exists() else ""
    items = note + "\n".join(as_yaml([entry]) for entry in entries)
    if copies:
        items = f"# Copied from {one_line(str(plan.only_tasks), 200)}.\n{as_yaml(copies)}\n{items}"
    write_atomically(plan.output, with_tasks(current_text(plan.output) or schema, plan.output, items))


def _audit_command(plan: DraftPlan) -> str:
    options = plan.options
    if (options.model or "").strip().lower() == str(plan.model) == plan.model.provider:
        options = replace(options, model=None, runtime=plan.model.provider)
    skill = name_or_path(plan.skill, options.root)
    return command_line(
        "tasks",
        "audit",
        skill=skill,
        tasks=plan.output,
        **harness_flags(plan.spec_path, options),
        live=not plan.needs_agent,
    )
