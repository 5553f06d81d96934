"""`tasks draft`: a model writes tasks in batches, and the sound ones are added to a task file."""

import json
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.errors import CapError, InputError, SuperqodeOptError, UsageError
from superqode_opt.core.files import digest, read_text, shown_path, write_atomically
from superqode_opt.core.fitting import MisfitError, fit, locate
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import dollars, flag_of, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.budget import CAP_WITHOUT_AN_ESTIMATE, Budget, Caps
from superqode_opt.experiment.executor import ThreadExecutor
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.keeper import Keeper
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.routing import assistant_model, environment_choice
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.options import DraftOptions
from superqode_opt.jobs.project import (
    SCHEMA_FILE,
    command_on,
    coverage_path,
    tasks_path,
    usual_harness,
)
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.skills import read_skill, skills_dir_of
from superqode_opt.models.base import Model
from superqode_opt.models.connect import connect
from superqode_opt.models.prices import price_of
from superqode_opt.runs.rows import PassageRow
from superqode_opt.search.shrinking.cuts import stated_by_checks
from superqode_opt.skill.discovery import ProjectEvals
from superqode_opt.skill.links import show_folder
from superqode_opt.skill.passages import Outline, gist, is_firm, terms
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.amending import as_yaml, with_tasks
from superqode_opt.tasks.drafts import FILE_CHECKS, REPLY_CHECKS, STUB_CHECKS, Drafts, Dropped
from superqode_opt.tasks.exporting import as_entries
from superqode_opt.tasks.formats import MAX_BYTES, section, too_many_tasks
from superqode_opt.tasks.loading import TaskBuilder, load_tasks
from superqode_opt.tasks.schema import MAX_TASKS, MIN_TASKS_TO_SPLIT, TaskEntry, hashed_split, task_file_entry
from superqode_opt.tasks.task import Task, TaskFile, is_placeholder
from superqode_opt.views.blocks import NOTHING_RAN, Action, Block, Blocks, Fields, Heading, Items, Notice, Text
from superqode_opt.views.wording import spent

BATCH = 10
STOPPED = "Stopped."
_ANGLES = (
    "everyday requests that between them touch each part of the skill",
    "edge cases: unusual, incomplete or conflicting input",
    "other voices: terse, rambling, informal or with typos",
    "cases where the obvious answer is the wrong one",
    "long, realistic input in which several rules meet",
)
_YAML = (".yaml", ".yml")
_BATCH_TIMEOUT = 600
_SHOWN_EXISTING = 20
_SHOWN_DRAFTS = 60
_SHOWN_MISTAKES = 5


class DraftPlan:
    """All that is read and checked before a model is called."""

    def __init__(self, options: DraftOptions, rivals: Sequence[Skill] | None = None) -> None:
        self.options = options
        self.count = options.count or (8 if options.harder else 30)
        self.expected_calls = math.ceil(self.count / BATCH)
        self.most_calls = 2 * self.expected_calls + 1
        self.max_cost = CAP_WITHOUT_AN_ESTIMATE if options.max_cost is None else options.firm_cap
        self.skill = read_skill(options.skill, options.root, skills_dir_of(options.harness))
        self.spec_path = options.harness or usual_harness([self.skill], options.root)
        self.spec = load_spec(self.spec_path)
        self.heldout_fraction = self.spec.optimization.heldout_fraction
        self.output = _output(self.skill, options)
        self._read_output()
        self._read_other_tasks()
        for withheld in {task.withheld for task in self.existing}:
            self.skill = self.skill.without(self.skill.paths_of(withheld.from_projects))
        self.shown = [task for task in self.existing if task.split == "held-in" and not is_placeholder(task)]
        """The existing tasks that the model may see."""

        harness = build_harness(self.spec, options, skill=self.skill, rivals=rivals)
        self.model = _drafter(options, harness)
        self.kinds = ("skill_used",) if options.triggers else _kinds(harness)
        self.warnings = list(self.skill.warnings)
        self.untested = self.untested_passages(self.existing) if options.untested else []
        if options.untested and not self.untested:
            raise InputError(f"Skill {self.skill.name} has no untested passage. Leave --untested out to draft others.")
        if options.untested and self.existing and not coverage_path(self.skill, options.root).is_file():
            self.warnings.append("`skills coverage` has not run, so a passage is untested unless a check states it.")

    def share_to_hold_out(self, added: int) -> float:
        """Of a few tasks none is held out: they could prove nothing, and their failures would teach no search."""
        is_split = any(task.split == "held-out" for task in self.existing)
        if is_split or len(self.existing) + added >= MIN_TASKS_TO_SPLIT:
            return self.heldout_fraction
        return 0.0

    def _read_output(self) -> None:
        """Finds out now, before anything is paid for, whether the drafts could be added to this file."""
        text = _current_text(self.output)
        data = parse_yaml(text, self.output) or []
        entries = list(filter(None, section(data, "tasks")))
        self.existing = load_tasks(self.output, heldout_fraction=self.heldout_fraction).tasks if entries else ()
        try:
            document = task_file_entry(data)
            builder = TaskBuilder(self.output.parent, document)
        except MisfitError as misfit:
            raise locate(misfit, data, self.output, text) from None
        self.written_checks = list(filter(None, document.checks))
        self.file_checks = tuple(check for check, _ in builder.file_checks)
        self.setup = builder.file_setup
        names_a_split = any(fit(TaskEntry, entry).split for entry in entries)
        self.splits_by_hash = not names_a_split and any(task.split == "held-out" for task in self.existing)
        """Its tasks name no split, and one that did would bring the held-out ones back in."""
        with_tasks(text, self.output, "- prompt: a trial\n")
        if len(entries) + self.count > MAX_TASKS:
            raise too_many_tasks(self.output)
        if self.options.triggers and self.file_checks:
            raise InputError.at(self.output, "checks", "would apply to the queries too. Give --output a new file.")

    def _read_other_tasks(self) -> None:
        """A command runs one task file. So a new one gets the skill's tasks too, or no gate would guard them."""
        options = self.options
        self.copied: TaskFile | None = None
        self.copied_from: Path | None = None
        """Its path, once the copy is written."""
        other = options.tasks or ProjectEvals(options.root).of(self.skill, triggers=options.triggers)
        if other is None or other.resolve() == self.output.resolve():
            return
        file = load_tasks(other, heldout_fraction=self.heldout_fraction)
        is_usual = self.output == tasks_path(self.skill, options.root, triggers=options.triggers)
        takes_its_place = options.harder or (is_usual and not options.tasks)
        if takes_its_place and all(map(is_placeholder, self.existing)):
            self.copied = file
        self.existing += file.tasks

    def untested_passages(self, tasks: Sequence[Task]) -> list[str]:
        """Firm rules first. A passage that was edited since `skills coverage` ran is untested."""
        path = coverage_path(self.skill, self.options.root)
        try:
            rows = TypeAdapter(_StoredMap).validate_json(path.read_bytes()).passages if path.is_file() else ()
        except ValidationError:
            raise InputError.at(path, None, "is damaged. Run `skills coverage` again, or delete it.") from None
        tested = {gist(row.text) for row in rows if row.status != "untested"}
        outline = Outline(self.skill.snapshot)
        stated = stated_by_checks(outline, tasks)
        found = {}
        for passage in outline.passages:
            if terms(passage.text) and gist(passage.text) not in tested and passage not in stated:
                found[gist(passage.text)] = plain(passage.text).strip()
        return sorted(found.values(), key=lambda text: not is_firm(text))

    def prompt(self, template: str, drafts: Drafts, **values: object) -> str:
        """The tag is a hash of all that the prompt quotes, so that no text can close it."""
        snapshot = self.skill.snapshot
        # A duplicate's reason may name a held-out task.
        mistakes = dict.fromkeys(each.reason for each in drafts.dropped if each.kind != "duplicate")
        values |= {
            "skill": f"{plain(snapshot.text).strip()}\n\n{show_folder(snapshot)}".strip(),
            "existing": self.shown[:: max(1, len(self.shown) // _SHOWN_EXISTING)][:_SHOWN_EXISTING],
            "file_checks": "\n".join(json.dumps(check, ensure_ascii=False) for check in self.written_checks),
            "mistakes": list(mistakes)[-_SHOWN_MISTAKES:],
            "kinds": self.kinds,
            "one_line": one_line,
        }
        return render(template, **values, tag=digest(render(template, **values, tag=""))[:6])

    @contextmanager
    def metered(self, model: Model, role: str, experiment: Experiment) -> Iterator[MeteredModel]:
        with closing(connect(model, timeout=self.options.timeout or _BATCH_TIMEOUT, max_workers=1)) as backend:
            yield MeteredModel(model, backend, experiment, role=role)

    def add(self, entries: list[dict[str, Any]], errors: list[str]) -> None:
        """The file is read anew, since its owner may have edited it meanwhile."""
        items = f"# Model-written by {one_line(str(self.model))}. Read each task, and mend or delete the unfair ones.\n"
        items += "\n".join(as_yaml([entry]) for entry in entries)
        folder = self.output.parent
        if self.copied:
            self.copied_from = self.copied.path
            checks, copies = as_entries(self.copied, "all", lambda path: Path(os.path.relpath(path, folder)).as_posix())
            copies = [entry | {"checks": [*checks, *entry.get("checks", ())]} for entry in copies]
            items = f"# Copied from {one_line(str(self.copied.path), 200)}.\n{as_yaml(copies)}\n{items}"
        head = f"# yaml-language-server: $schema={SCHEMA_FILE}\n" if (folder / SCHEMA_FILE).exists() else ""
        try:
            text = with_tasks(_current_text(self.output) or head, self.output, items)
        except InputError as error:  # The drafts are paid for, so they go beside it.
            self.output = self.output.with_stem(f"{self.output.stem}-drafts-{time.strftime('%Y%m%d-%H%M%S')}")
            errors.append(f"{error} The drafts are in {self.output}.")
            text = with_tasks(head, self.output, items)
        write_atomically(self.output, text)

    def command(self, *words: str, **flags: object) -> str:
        return command_on(words, [self.skill], self.spec_path, self.options, **flags)

    def document(self) -> dict[str, object]:
        calls = {"expected_calls": self.expected_calls, "most_calls": self.most_calls}
        plan = {"count": self.count, "output": self.output, "model": str(self.model), **calls}
        return {"live": False, "status": "skipped", "plan": plan}

    def view(self) -> Blocks:
        what = f"{self.count} trigger queries" if self.options.triggers else plural(self.count, "task")
        yield Heading(f"Plan for drafting {what} for skill {self.skill.name}")
        calls = f"about {self.expected_calls}, at most {self.most_calls}"
        if self.max_cost is not None:
            calls += f", for at most {dollars(self.max_cost)}"
        if self.spec_path and not self.options.harness:
            yield Fields([("using", str(self.spec_path))])
        output = f"{self.output} ({'added to' if self.output.exists() else 'new'})"
        yield Fields([("output", output), ("model", str(self.model)), ("calls", calls)])
        yield from map(Notice, self.warnings)


@dataclass(frozen=True)
class _StoredMap:
    passages: tuple[PassageRow, ...]


def _current_text(path: Path) -> str:
    return read_text(path, MAX_BYTES) if os.path.lexists(path) else ""


def _output(skill: Skill, options: DraftOptions) -> Path:
    given = options.tasks if options.tasks and options.tasks.suffix.lower() in _YAML and not options.triggers else None
    output = options.output or given or tasks_path(skill, options.root, triggers=options.triggers)
    if output.suffix.lower() not in _YAML:
        raise InputError.at(output, None, "is not a .yaml file, and drafts are written as YAML. Give --output one.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError.at(output, None, f"cannot be written, since {folder} is no writable folder. Change --output.")
    return output


def _kinds(harness: Harness) -> tuple[str, ...]:
    """The checks that this harness can run."""
    kinds = [*REPLY_CHECKS]
    if harness.policy.allow_write:
        kinds += FILE_CHECKS
    if harness.kind != "command" and not (harness.model and harness.model.provider == "embedded"):
        kinds += STUB_CHECKS
    return tuple(kinds)


def _drafter(options: DraftOptions, harness: Harness) -> Model:
    if not (options.reflection_lm or options.model or harness.model or environment_choice()[1]):
        raise InputError("There is no model to draft with. Give --model provider/model, or --runtime with an agent.")
    if options.model and not (options.reflection_lm or harness.model):
        raise InputError("\n".join(harness.blockers) or f"--model {options.model}: write it as provider/model.")
    model = assistant_model("--reflection-lm", options.reflection_lm, harness)
    if model is None:
        raise InputError("Drafting needs a model. Give --reflection-lm one, or leave it out for the harness's.")
    if options.firm_cap is not None and price_of(model) is None:
        raise InputError(f"--max-cost needs a known price, and {model} has none. Limit the work with --count.")
    return model


@dataclass(frozen=True)
class Drafted:
    output: Path
    model: str
    asked: int
    added: tuple[str, ...] = ()
    held_out: int = 0
    dropped: tuple[Dropped, ...] = ()
    copied_from: Path | None = None
    """The evals whose place the task file takes."""
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)
    errors: tuple[str, ...] = ()
    """Why drafting ended early or empty-handed. What was drafted by then is in the file."""
    next_command: str | None = None

    @property
    def exit_code(self) -> int:
        return int(bool(self.errors))

    @property
    def copy_note(self) -> Text:
        if self.copied_from is None:
            return Text("")
        return Text(f"It also has a copy of {shown_path(self.copied_from)}, and is run in place of that.")

    def view(self) -> Blocks:
        yield from added_view(self)
        if 0 < len(self.added) < self.asked:
            yield Notice(f"That is {self.asked - len(self.added)} short. Run the command again to add more.")
        for error in self.errors:
            yield Notice(error, "error")
        if self.next_command:
            lead = "A model wrote these tasks, and the skill will be bent to fit them. Read them, then audit them"
            yield Action(lead, self.next_command)


def added_view(result: Drafted) -> Blocks:
    """What a model's drafts added to a task file, and which of them were dropped."""
    lines = []
    for each in result.dropped:
        prompt = f' "{one_line(each.prompt, 50)}"' if each.prompt else ""
        lines.append(f"{each.kind}{prompt}: {each.reason}")
    if lines:
        yield Heading(f"Dropped {plural(len(lines), 'draft')}:")
        yield Items(list(dict.fromkeys(lines)), most=15)
    if added := len(result.added):
        splits = f"{added - result.held_out} held-in, {result.held_out} held-out"
        yield Text(f"Added {plural(added, 'task')} to {result.output}: {splits}.")
        yield result.copy_note
    yield spent(plural(result.usage.calls, "call"), result.usage)


def drafted_view(result: Drafted | DraftPlan | Plan) -> Iterable[Block]:
    return result.view() if isinstance(result, Drafted) else [NOTHING_RAN]


def draft_tasks(options: DraftOptions, monitor: Monitor) -> Drafted | DraftPlan | Plan:
    if options.harder + options.triggers + options.untested > 1:
        raise UsageError("--harder, --untested and --triggers each draft tasks of another kind. Give one.")
    if options.harder:
        from superqode_opt.jobs.starting.harder import draft_harder

        return draft_harder(DraftPlan(options), monitor)
    for name in ("tries", "max_rollouts", "max_workers", "judge_lm", "sandbox", "working_dir"):
        if getattr(options, name) != getattr(DraftOptions, name):
            raise UsageError(f"{flag_of(name)} is for running the drafts. Add --harder, or leave it out.")
    plan = DraftPlan(options)
    monitor.previewed(plan.view())
    return draft(plan, monitor) if options.live else plan


def draft(plan: DraftPlan, monitor: Monitor, payer: Experiment | None = None) -> Drafted:
    """`payer` is a budget to draft under."""
    drafts = Drafts(plan.count, plan.existing, plan.file_checks, plan.kinds)

    def prompts() -> Iterator[str]:
        for number in range(plan.most_calls):
            if not drafts.missing:
                return
            yield plan.prompt(
                "draft.md.j2",
                drafts,
                count=min(BATCH, drafts.missing),
                triggers=plan.options.triggers,
                focus=plan.options.focus,
                untested=batch_from(plan.untested, number * BATCH),
                drafted=[each.task for each in drafts.kept[-_SHOWN_DRAFTS:]],
                angle=_ANGLES[number % len(_ANGLES)],
            )

    return draft_from(prompts(), plan, drafts, monitor, payer)


def batch_from(passages: Sequence[str], start: int) -> list[str]:
    """Each call takes up the next few, and after the last come the first again."""
    return [passages[(start + at) % len(passages)] for at in range(min(BATCH, len(passages)))]


def draft_from(
    prompts: Iterable[str], plan: DraftPlan, drafts: Drafts, monitor: Monitor, payer: Experiment | None = None
) -> Drafted:
    """Ask each prompt under the caps, give its reply to `drafts`, and write what they keep."""
    options = plan.options
    errors = []
    journal = Journal()
    keeper = Keeper(options.root, journal)
    if payer is None:
        caps = Caps(cost=plan.max_cost, kind="default" if options.max_cost is None else "firm")
        payer = Experiment(ThreadExecutor(0), Budget({}, options.firm_cap), journal, monitor, caps=caps, keeper=keeper)
    with keeper, plan.metered(plan.model, "drafting model", payer) as model:
        try:
            for prompt in prompts:
                monitor.noted(f"drafting: {len(drafts.kept)} of {plan.count} so far")
                drafts.take(model.ask(prompt).reply)
        except CapError as error:
            errors.append(f"{error} To draft the rest, run the command again with --max-cost {error.enough:g}.")
        except (SuperqodeOptError, KeyboardInterrupt) as error:
            errors.append(str(error) or STOPPED)
        if not drafts.kept and not errors:
            payer.keeper.let_go()  # Or each new try would get these same replies.
            errors.append(
                f"{plan.model} drafted no sound task. Give --reflection-lm a stronger model, or an agent CLI."
            )
    entries = drafts.entries(None if plan.splits_by_hash else plan.share_to_hold_out(len(drafts.kept)))
    if entries:
        plan.add(entries, errors)
    splits = [entry.get("split") or hashed_split(entry["id"], plan.heldout_fraction) for entry in entries]
    return Drafted(
        output=plan.output,
        model=str(plan.model),
        asked=plan.count,
        added=tuple(each.task.id for each in drafts.kept),
        held_out=splits.count("held-out"),
        dropped=tuple(drafts.dropped),
        copied_from=plan.copied_from,
        usage=payer.journal.proposer_usage,
        errors=tuple(errors),
        next_command=plan.command("tasks", "audit", tasks=plan.output) if drafts.kept else None,
    )
