"""`tasks draft --harder`: finds fair tasks that the skill fails, and adds them to its task file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import BudgetError, CapError, InputError, SuperqodeOptError
from superqode_opt.core.files import make_ignored_folder, write_atomically
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import command_line, plural, safe_name
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.plan import Design, PhaseClaim, plan_work, price_of_a_proposal
from superqode_opt.harness.harness import Harness, build_harness
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.measuring import open_experiment
from superqode_opt.jobs.project import harness_flags, name_or_path
from superqode_opt.jobs.starting.draft import STOPPED, HarderDrafts, add_entries, copies_for, metered
from superqode_opt.jobs.starting.draft_plan import DraftPlan, shown_tasks
from superqode_opt.jobs.starting.hunting import Hunt, Try
from superqode_opt.jobs.starting.untested import untested_passages
from superqode_opt.search.shrinking.cuts import rules_of
from superqode_opt.skill.passages import Outline
from superqode_opt.tasks.amending import REMARK
from superqode_opt.tasks.drafts import TAG, Ground, HardDraft, HardDrafts, write_inputs
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.schema import hashed_split
from superqode_opt.tasks.task import Task

_TYPICAL_DRAFT = Task("draft", "A request with its input. " * 40, (Judged("The reply follows the skill."),))
"""Stands in for the tasks that are not written yet, in the plan's price and in the choice of a judge."""
_MOST_REMARKS = 100
_REMEMBERED_TRIES = 40


@dataclass(frozen=True)
class _Memory:
    """The tries that found nothing in this version of the skill, so that the next command looks elsewhere."""

    version: Literal[1]
    skill: str
    tries: tuple[Try, ...]


def draft_harder(plan: DraftPlan, monitor: Monitor) -> HarderDrafts | Plan:
    options = plan.options
    tasks = (*plan.existing, replace(_TYPICAL_DRAFT, setup=plan.setup))
    bounded = options.firm_cap is not None
    harness = build_harness(load_spec(plan.spec_path), options, skill=plan.skill, bounded=bounded, tasks=tasks)
    copies = copies_for(plan)
    design = _design(plan, harness)
    monitor.planned(design.plan)
    if not options.live:
        return design.plan

    remarks = _remarks(plan)
    earlier = _recalled(plan)
    errors = []
    with ExitStack() as stack:
        inputs = Path(stack.enter_context(TemporaryDirectory(prefix="superqode-opt-drafts-")))
        drafts = HardDrafts(0, plan.existing, plan.file_checks, plan.kinds, [*_passages(plan), *remarks], inputs)
        hunt = Hunt(plan, drafts, remarks, _untested(plan), earlier)
        try:
            with open_experiment(design, options, monitor) as experiment:
                judge = assistant_model("--judge-lm", options.judge_lm, harness)
                assert judge is not None  # A harness without a judge does not open.
                drafter = stack.enter_context(metered(plan.model, "drafting model", experiment, options))
                reader = stack.enter_context(metered(judge, "judge", experiment, options))
                stop_reason = hunt.run(experiment, design.arms[0], drafter, reader, monitor.noted)
        except (BudgetError, CapError) as error:
            stop_reason = f"a cap was reached ({str(error).rstrip('.')})"
        except (SuperqodeOptError, KeyboardInterrupt) as error:
            if not drafts.kept:
                raise
            stop_reason = "it was cut short"
            errors.append(str(error) or STOPPED)

    if not errors and all(each.fate == "error" for each in hunt.tries):
        cause = hunt.tries[0].reason if hunt.tries else stop_reason
        errors.append(f"No draft was measured, so nothing is known of the skill: {cause}")
    if not errors:  # Otherwise the same prompts must be asked again, to take up what was paid for.
        _remember(plan, [*earlier, *(each for each in hunt.shown_tries if each.fate in ("passed", "flaky", "unfair"))])
    entries = [_entry(draft, plan) for draft in hunt.kept]
    if entries:
        plan = add_entries(plan, entries, errors, copies)
    journal = experiment.journal
    return HarderDrafts(
        output=plan.output,
        model=str(plan.model),
        asked=plan.count,
        added=tuple(entry["id"] for entry in entries),
        held_out=sum(draft.task.split == "held-out" for draft in hunt.kept),
        dropped=tuple(drafts.dropped),
        usage=sum((journal.task_usage, journal.judge_usage, journal.proposer_usage), Usage()),
        errors=tuple(errors),
        next_command=_next_command(plan, found=bool(entries)) if entries or not errors else None,
        tries=tuple(hunt.tries),
        total_rollouts=journal.paid.total(),
        stop_reason=stop_reason,
    )


def _design(plan: DraftPlan, harness: Harness) -> Design:
    """Each try takes one rollout, and a second if it fails."""
    tries = plan.options.most_tries
    claim = PhaseClaim(needed=2, wanted=2 * tries - 2, usual=tries + min(tries, plan.count))
    wanted = f"{plural(plan.count, 'task')} that skill {plan.skill.name} fails"
    subject = f"finding {wanted}, among {plural(tries, 'draft')} at most"
    arm = Arm(harness, plan.skill.snapshot, model=harness.label)
    # The skill's own tasks have been billed, and an agent's rollout costs many times the guess from a prompt.
    alike = [*plan.existing, _TYPICAL_DRAFT]
    design = plan_work(subject, {arm: alike}, {"search": claim}, plan.options, "one try")
    draft = price_of_a_proposal(plan.model, arm)
    design = design.helped(None if draft is None else tries * draft)
    held_out = sum(task.split == "held-out" for task in plan.existing)
    warnings = list(plan.warnings)
    if plan.only_tasks:
        warnings.append(f"{plan.output} will get a copy of the tasks of {plan.only_tasks} too, for the gate to guard.")
    return design.showing(
        *warnings,
        proposer=str(plan.model),
        held_in=len(shown_tasks(plan)),
        held_out=held_out,
        search_rollouts=None,
        judge_calls=design.plan.most_rollouts,
        found_files=tuple(str(path) for path in (plan.spec_path, plan.output) if path and path.exists()),
    )


def _passages(plan: DraftPlan) -> Iterator[Ground]:
    """The skill's passages, and then its whole files, for a quote from a heading or across two passages."""
    snapshot = plan.skill.snapshot
    outline = Outline(snapshot)
    for passage in outline.passages:
        yield Ground(f"{passage.file or plan.skill.file_name}:{passage.start + 1}", passage.text)
    for path in outline.files:
        yield Ground(path or plan.skill.file_name, snapshot.text_of(path))


def _remarks(plan: DraftPlan) -> list[Ground]:
    """What a person has asked for outside the skill. An earlier draft's check is only a model's word."""
    places = {}
    if plan.options.focus:
        places[plan.options.focus] = "--focus"
    for rule in rules_of(Task("", "", plan.file_checks)):
        places.setdefault(rule, "a check of every task")
    for task in shown_tasks(plan):
        drafted = TAG in task.tags and "from-log" not in task.tags
        for rule in rules_of(task):
            if not drafted or rule.startswith(REMARK):
                places.setdefault(rule, f"task {task.id}")
    return [Ground(place, text) for text, place in places.items()][:_MOST_REMARKS]


def _untested(plan: DraftPlan) -> Sequence[str]:
    with suppress(InputError):
        return untested_passages(plan.skill, shown_tasks(plan), plan.options.root)[0]
    return ()


def _entry(draft: HardDraft, plan: DraftPlan) -> dict[str, Any]:
    """As it goes into the task file. Its input files are written beside that."""
    task = draft.task
    entry: dict[str, Any] = {"id": task.id, "split": task.split}
    if plan.splits_by_hash:  # The file splits by id, so the id is chosen to fall on that side.
        taken = {each.id for each in plan.existing}
        ids = (name for number in count(1) if (name := f"{task.id}.{number}") not in taken)
        entry = {"id": next(each for each in ids if hashed_split(each, plan.heldout_fraction) == task.split)}
    entry |= draft.entry
    if draft.files:
        beside = plan.output.with_name(f"{plan.output.stem}-files")
        folders = (beside / (task.id if number == 1 else f"{task.id}-{number}") for number in count(1))
        written = write_inputs(draft.files, next(each for each in folders if not each.exists()))
        entry["files"] = {name: path.relative_to(plan.output.parent).as_posix() for name, path in written.items()}
    grounds = [{"from": ground.place, "quote": ground.text} for ground in draft.grounds]
    return entry | {"tags": [TAG, "harder"], "metadata": {"grounds": grounds}}


def _next_command(plan: DraftPlan, *, found: bool) -> str:
    options = plan.options
    skill = name_or_path(plan.skill, options.root)
    flags = {**harness_flags(plan.spec_path, options), "judge_lm": options.judge_lm, "live": True}
    if found:
        return command_line("skills", "optimize", skill, tasks=plan.output, **flags)
    if plan.existing:
        return command_line("skills", "shrink", skill, tasks=options.tasks or options.output, **flags)
    return command_line(
        "tasks", "draft", skill, output=plan.output, **harness_flags(plan.spec_path, options), live=True
    )


def _memory_path(plan: DraftPlan) -> Path:
    return plan.options.root / ".superqode" / "harder" / f"{safe_name(plan.skill.name)}.json"


def _recalled(plan: DraftPlan) -> Sequence[Try]:
    with suppress(OSError, ValidationError):  # It only saves the drafter from repeating itself.
        memory = TypeAdapter(_Memory).validate_json(_memory_path(plan).read_bytes())
        if memory.skill == plan.skill.snapshot.digest:
            return memory.tries
    return ()


def _remember(plan: DraftPlan, tries: Sequence[Try]) -> None:
    memory = _Memory(1, plan.skill.snapshot.digest, tuple(tries[-_REMEMBERED_TRIES:]))
    with suppress(OSError):
        make_ignored_folder(_memory_path(plan).parent)
        write_atomically(_memory_path(plan), TypeAdapter(_Memory).dump_json(memory))
