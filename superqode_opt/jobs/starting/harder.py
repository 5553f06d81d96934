"""`tasks draft --harder`: finds fair tasks that the skill fails, and adds them to its task file."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import BudgetError, CapError, SuperqodeOptError
from superqode_opt.core.files import STATE_FOLDER, make_ignored_folder, write_atomically
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import one_line, plural, trim
from superqode_opt.core.transcript import objects_with, text_of
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.plan import Design, PhaseClaim, plan_work, price_of_a_proposal
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.routing import assistant_model
from superqode_opt.jobs.measuring import open_experiment
from superqode_opt.jobs.starting.draft import BATCH, STOPPED, Drafted, DraftPlan, batch_from
from superqode_opt.search.shrinking.cuts import rules_of
from superqode_opt.skill.passages import Outline
from superqode_opt.tasks.amending import REMARK
from superqode_opt.tasks.drafts import TAG, Ground, HardDraft, HardDrafts, write_inputs
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.loading import withholding
from superqode_opt.tasks.schema import hashed_split
from superqode_opt.tasks.task import Split, Task
from superqode_opt.views.blocks import Action, Blocks, Heading, Items, Notice, Text
from superqode_opt.views.wording import spent

_SERIES = "harder"
"""No other command draws from this series, so the samples that chose a task are never evidence for an edit."""
_TYPICAL_DRAFT = Task("draft", "A request with its input. " * 40, (Judged("The reply follows the skill."),))
"""Stands in for the tasks that are not written yet, in the plan's price and in the choice of a judge."""
_IDLE_ROUNDS = 2
"""In a row, without one sound draft."""
_SHOWN_TRIES = 60
_MOST_REMARKS = 100

Fate = Literal["kept", "passed", "flaky", "unfair", "alike", "unloaded", "error"]
_NOT_KEPT: dict[Fate, str] = {
    "passed": "passed",
    "flaky": "did not fail alike twice",
    "unfair": "judged unfair",
    "alike": "too many of a kind",
    "unloaded": "did not load the skill",
    "error": "could not be measured",
}


@dataclass(frozen=True, slots=True)
class Try:
    """A draft that was run, and what became of it."""

    id: str
    prompt: str
    fate: Fate
    reason: str
    reply: str = ""
    split: Split | None = None
    """Of one that is kept."""


@dataclass(frozen=True, kw_only=True)
class HarderDrafts(Drafted):
    tries: tuple[Try, ...]
    """Each draft that was run to an end."""
    total_rollouts: int
    stop_reason: str

    def view(self) -> Blocks:
        fates = Counter(each.fate for each in self.tries)
        measured = len(self.tries) - fates["error"]
        tries = "1 try" if measured == 1 else f"{measured:,} tries"
        kept = [each for each in self.tries if each.fate == "kept"]
        if kept:
            yield Heading(f"In {tries}, the skill failed {plural(len(kept), 'fair task')} twice:")
            yield Items([f'"{one_line(each.prompt, 70)}": {one_line(each.reason, 160)}' for each in kept])
            yield Text(f"Added to {self.output}, with {self.held_out} held out.")
            yield self.copy_note
        elif measured and measured == fates["passed"]:
            yield Heading(f"Nothing failed in {tries}.", "good")
        elif measured:
            yield Heading(f"No fair task failed twice in {tries}.")
        others = [f"{fates[fate]} {words}" for fate, words in _NOT_KEPT.items() if fates[fate]]
        if self.dropped:
            others.append(f"{len(self.dropped)} unsound and never run")
        yield Text(", ".join(others), "Not kept")
        yield Text(f"It stopped because {self.stop_reason}.")
        yield spent(plural(self.total_rollouts, "rollout"), self.usage)
        for error in self.errors:
            yield Notice(error, "error")
        lead = "To look elsewhere, run this again with --focus. Otherwise, go on with"
        if kept:
            lead = "A model wrote these tasks. Read them and their grounds, then search for edits"
        if self.next_command:
            yield Action(lead, self.next_command)


def draft_harder(plan: DraftPlan, monitor: Monitor) -> HarderDrafts | Plan:
    options = plan.options
    tasks = (*plan.existing, replace(_TYPICAL_DRAFT, setup=plan.setup))
    harness = build_harness(plan.spec, options, skill=plan.skill, bounded=options.firm_cap is not None, tasks=tasks)
    design = _design(plan, Arm(harness, plan.skill.snapshot, model=harness.label))
    monitor.planned(design.plan)
    if not options.live:
        return design.plan

    errors = []
    with TemporaryDirectory(prefix="superqode-opt-drafts-") as inputs:
        hunt = _Hunt(plan, design.arms[0], Path(inputs))
        try:
            with open_experiment(design, options, monitor) as experiment:
                judge = assistant_model("--judge-lm", options.judge_lm, harness)
                assert judge is not None  # A harness without a judge does not open.
                with (
                    plan.metered(plan.model, "drafting model", experiment) as drafter,
                    plan.metered(judge, "judge", experiment) as reader,
                ):
                    stop_reason = hunt.run(experiment, drafter, reader, monitor)
        except (BudgetError, CapError) as error:
            stop_reason = f"a cap was reached ({str(error).rstrip('.')})"
        except (SuperqodeOptError, KeyboardInterrupt) as error:
            if not hunt.drafts.kept:
                raise
            stop_reason = "it was cut short"
            errors.append(str(error) or STOPPED)

    if not errors and all(each.fate == "error" for each in hunt.tries):
        cause = hunt.tries[0].reason if hunt.tries else stop_reason
        errors.append(f"No draft was measured, so nothing is known of the skill: {cause}")
    if not errors:  # Otherwise the same prompts must be asked again, to take up what was paid for.
        hunt.remember()
    entries = [_entry(draft, plan) for draft in hunt.kept]
    next_command = None
    if entries:
        plan.add(entries, errors)
        next_command = plan.command("skills", "optimize", tasks=plan.output)
    elif not errors:
        next_command = _where_nothing_failed(plan)
    journal = experiment.journal
    return HarderDrafts(
        output=plan.output,
        model=str(plan.model),
        asked=plan.count,
        added=tuple(entry["id"] for entry in entries),
        held_out=sum(draft.task.split == "held-out" for draft in hunt.kept),
        dropped=tuple(hunt.drafts.dropped),
        copied_from=plan.copied_from,
        usage=journal.task_usage + journal.judge_usage + journal.proposer_usage,
        errors=tuple(errors),
        next_command=next_command,
        tries=tuple(hunt.tries),
        total_rollouts=journal.paid.total(),
        stop_reason=stop_reason,
    )


def _where_nothing_failed(plan: DraftPlan) -> str:
    if plan.existing:
        return plan.command("skills", "shrink", tasks=plan.options.tasks or plan.options.output)
    return plan.command("tasks", "draft", output=plan.output)


def _design(plan: DraftPlan, arm: Arm) -> Design:
    """Each try takes one rollout, and a second if it fails."""
    tries = plan.options.most_tries
    claim = PhaseClaim(needed=2, wanted=2 * tries - 2, usual=tries + min(tries, plan.count))
    wanted = f"{plural(plan.count, 'task')} that skill {plan.skill.name} fails"
    subject = f"finding {wanted}, among {plural(tries, 'draft')} at most"
    # The skill's own tasks have been billed, and an agent's rollout costs many times the guess from a prompt.
    alike = [*plan.existing, _TYPICAL_DRAFT]
    design = plan_work(subject, {arm: alike}, {"search": claim}, plan.options, "one try")
    draft = price_of_a_proposal(plan.model, arm)
    design = design.helped(None if draft is None else tries * draft)
    held_out = sum(task.split == "held-out" for task in plan.existing)
    warnings = list(plan.warnings)
    if plan.copied:
        warnings.append(f"{plan.output} will get a copy of the tasks of {plan.copied.path} too, for the gate to guard.")
    return design.showing(
        *warnings,
        proposer=str(plan.model),
        held_in=len(plan.shown),
        held_out=held_out,
        search_rollouts=None,
        judge_calls=design.plan.most_rollouts,
        found_files=tuple(str(path) for path in (plan.spec_path, plan.output) if path and path.exists()),
    )


@dataclass(frozen=True, slots=True)
class _Failure:
    draft: HardDraft
    outcome: Outcome
    checks: frozenset[int]
    """The places of the checks that it has failed in each sample."""

    @property
    def rule(self) -> str:
        """What it fails, for telling kinds of failure apart."""
        first = min(self.checks)
        if first < len(self.draft.grounds):
            return self.draft.grounds[first].place
        return self.outcome.checks[first].id

    def as_shown(self) -> str:
        case = {
            "task": self.draft.task.id,
            **self.draft.entry,
            "files": self.draft.files,
            "grounds": [ground.text for ground in self.draft.grounds],
            "reply": trim(self.outcome.shown, 8_000),
            "steps": trim(self.outcome.trace, 2_000),
            "failed": trim(self.outcome.reason, 2_000),
        }
        return json.dumps({key: value for key, value in case.items() if value}, ensure_ascii=False, indent=1)


class _Hunt:
    """The rounds: draft, run, have each failure read for fairness, and run it again."""

    def __init__(self, plan: DraftPlan, arm: Arm, inputs: Path) -> None:
        self._plan = plan
        self._arm = arm
        self._remarks = _remarks(plan)
        self._untested = plan.untested_passages(plan.shown)
        self._kept_for: Counter[str] = Counter()
        grounds = [*_passages(plan), *self._remarks]
        self.drafts = HardDrafts(0, plan.existing, plan.file_checks, plan.kinds, grounds, inputs)
        self.tries: list[Try] = []
        self.kept: list[HardDraft] = []
        self._memory = plan.options.root / STATE_FOLDER / "harder-v1" / f"{plan.skill.snapshot.digest}.json"
        self._earlier: list[Try] = []
        with suppress(OSError, ValidationError):  # It only saves the drafter from repeating itself.
            self._earlier = TypeAdapter(list[Try]).validate_json(self._memory.read_bytes())

    def remember(self) -> None:
        """Keeps the tries that found nothing in this version of the skill, so that the next command looks elsewhere."""
        in_vain = [each for each in self._shown_tries() if each.fate in ("passed", "flaky", "unfair")]
        with suppress(OSError):
            make_ignored_folder(self._memory.parent)
            write_atomically(self._memory, TypeAdapter(list[Try]).dump_json(in_vain))

    def run(self, experiment: Experiment, drafter: MeteredModel, reader: MeteredModel, monitor: Monitor) -> str:
        """Gives the reason why it stopped. What it has found by then stays, whatever is raised."""
        idle = 0
        while len(self.kept) < self._plan.count:
            # Half of the rollouts that are left are kept back, for the second sample of each failure.
            affordable = experiment.budget.left("search") // 2
            tries_left = self._plan.options.most_tries - len(self.tries)
            if not tries_left:
                return "the tries were used up"
            if not affordable:
                return "--max-rollouts was reached"
            if idle == _IDLE_ROUNDS:
                return "the model drafted no more sound tasks"
            monitor.noted(f"drafting: {len(self.kept)} kept of {len(self.tries)} tried")
            size = min(BATCH, tries_left, affordable)
            shown = {"tries": self._shown_tries(), "untested": batch_from(self._untested, len(self.tries))}
            prompt = self._plan.prompt("harder.md.j2", self.drafts, count=size, remarks=self._remarks, **shown)
            batch = self.drafts.take_at_most(size, drafter.ask(prompt).reply)
            idle = 0 if batch else idle + 1
            fair = {each.draft.task.id: each for each in self._fair(self._failures(experiment, batch, 0), reader)}
            for again in self._failures(experiment, [each.draft for each in fair.values()], 1):
                self._keep(replace(again, checks=again.checks & fair[again.draft.task.id].checks))
        return "it found as many as were asked for"

    def _failures(self, experiment: Experiment, drafts: Sequence[HardDraft], sample: int) -> list[_Failure]:
        """Runs each draft, and notes why where its sample shows no fault of the skill's text."""
        new = [replace(draft.task, setup=self._plan.setup) for draft in drafts]
        tasks = withholding([*self._plan.existing, *new], self._plan.output)[len(self._plan.existing) :]
        outcomes = experiment.run([Order(self._arm, task, sample, _SERIES) for task in tasks], "search")
        failures = []
        for draft, outcome in zip(drafts, outcomes, strict=True):
            if outcome.status == "error":
                self._note(draft, outcome, "error", outcome.reason)
            elif outcome.passed and sample:
                self._note(draft, outcome, "flaky", "it passed on a second sample")
            elif outcome.passed:
                self._note(draft, outcome, "passed", "it met: " + "; ".join(each.text for each in draft.grounds))
            elif outcome.skill_loaded is False:
                self._note(draft, outcome, "unloaded", "the agent did not load the skill")
            else:
                failed = frozenset(place for place, check in enumerate(outcome.checks) if not check.passed)
                failures.append(_Failure(draft, outcome, failed))
        return failures

    def _note(self, draft: HardDraft, outcome: Outcome, fate: Fate, reason: str, split: Split | None = None) -> None:
        reply = trim(" ".join(outcome.output.split()), 400)
        self.tries.append(Try(draft.task.id, draft.task.prompt, fate, one_line(reason, 400), reply, split))

    def _fair(self, failures: Sequence[_Failure], reader: MeteredModel) -> list[_Failure]:
        """One call reads them all. It is a call of its own, so that no writer marks its own work."""
        if not failures:
            return []
        cases = [each.as_shown() for each in failures]
        reply = reader.ask(self._plan.prompt("fairness.md.j2", self.drafts, cases=cases, remarks=self._remarks)).reply
        rulings = {text_of(each.get("task")): each for each in objects_with("fair", reply)}
        fair = []
        for failure in failures:
            ruling = rulings.get(failure.draft.task.id)
            if ruling is None:
                self._note(failure.draft, failure.outcome, "error", "the reading for fairness gave no ruling on it")
            elif text_of(ruling["fair"]).lower() in ("true", "yes"):
                fair.append(failure)
            else:
                self._note(failure.draft, failure.outcome, "unfair", text_of(ruling.get("reason")))
        return fair

    def _keep(self, failure: _Failure) -> None:
        draft = failure.draft
        known = [*self._plan.existing, *(each.task for each in self.kept)]
        sides = {task.split for task in known if draft.is_related_to(task)}
        sides |= {each.task.split for each in self.kept if each.varies and each.varies in (draft.varies, draft.task.id)}
        if not failure.checks:
            self._note(draft, failure.outcome, "flaky", "its two samples failed different checks")
        elif len(self.kept) == self._plan.count:
            self._note(draft, failure.outcome, "alike", "enough tasks were kept by then")
        elif self._kept_for[failure.rule] >= max(2, self._plan.count // 3):
            self._note(draft, failure.outcome, "alike", f"enough tasks fail on {failure.rule}")
        elif len(sides) > 1:
            self._note(draft, failure.outcome, "alike", "it is like a task on each side of the split")
        else:
            split = sides.pop() if sides else self._side_with_room()
            self._kept_for[failure.rule] += 1
            self.kept.append(replace(draft, task=replace(draft.task, split=split)))
            self._note(draft, failure.outcome, "kept", failure.outcome.reason, split)

    def _side_with_room(self) -> Split:
        """The first failures are held in, since the search learns only from those."""
        held_out = sum(each.task.split == "held-out" for each in self.kept)
        if held_out + 1 <= (len(self.kept) + 1) * self._plan.heldout_fraction:
            return "held-out"
        return "held-in"

    def _shown_tries(self) -> list[Try]:
        """The latest that a drafter may see: no task that is held out, and no version of one."""
        held_out = [each.task for each in self.kept if each.task.split == "held-out"]
        hidden = set()
        for draft in self.drafts.kept:
            if isinstance(draft, HardDraft) and any(map(draft.is_related_to, held_out)):
                hidden.add(draft.task.id)
        own = [each for each in self.tries if each.id not in hidden and each.fate != "error"]
        return [*self._earlier, *own][-_SHOWN_TRIES:]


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
    for task in plan.shown:
        drafted = TAG in task.tags and "from-log" not in task.tags
        for rule in rules_of(task):
            if not drafted or rule.startswith(REMARK):
                places.setdefault(rule, f"task {task.id}")
    return [Ground(place, text) for text, place in places.items()][:_MOST_REMARKS]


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
