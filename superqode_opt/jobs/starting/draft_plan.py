"""What `tasks draft` reads and checks before it calls a model."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_text
from superqode_opt.core.fitting import MisfitError, fit, locate
from superqode_opt.core.text import fold
from superqode_opt.experiment.budget import CAP_WITHOUT_AN_ESTIMATE
from superqode_opt.harness.harness import Harness, build_harness
from superqode_opt.harness.routing import assistant_model, environment_choice
from superqode_opt.harness.spec.schema import Spec, load_spec
from superqode_opt.jobs.options import DraftOptions
from superqode_opt.jobs.project import tasks_path, usual_harness
from superqode_opt.jobs.skills import read_skill
from superqode_opt.jobs.starting.untested import untested_passages
from superqode_opt.models.base import AGENT_CLIS, Model
from superqode_opt.models.prices import price_of
from superqode_opt.skill.discovery import ProjectEvals
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.amending import section, with_tasks
from superqode_opt.tasks.check_kinds import CheckBuilder
from superqode_opt.tasks.drafts import FILE_CHECKS, REPLY_CHECKS, STUB_CHECKS
from superqode_opt.tasks.formats import MAX_BYTES, too_many_tasks
from superqode_opt.tasks.loading import load_tasks, setup_steps
from superqode_opt.tasks.schema import MAX_TASKS, TaskFileEntry, task_file_entry
from superqode_opt.tasks.task import Check, SetupStep, Task, is_placeholder

BATCH = 10
_YAML = (".yaml", ".yml")


@dataclass(frozen=True, slots=True)
class DraftPlan:
    options: DraftOptions
    count: int
    skill: Skill
    spec_path: Path | None
    model: Model
    output: Path
    existing: tuple[Task, ...]
    written_checks: tuple[dict[str, Any], ...]
    """The output's checks for every task, as it has them."""
    file_checks: tuple[Check, ...]
    kinds: tuple[str, ...]
    heldout_fraction: float
    splits_by_hash: bool
    """The output's tasks name no split, and one that did would bring the held-out ones back in."""
    needs_agent: bool
    """The harness cannot run the drafts, which ask whether a skill is loaded."""
    warnings: tuple[str, ...]
    untested: tuple[str, ...] = ()
    """The passages to write tasks for."""
    setup: tuple[SetupStep, ...] = ()
    """What the output runs before every task."""
    only_tasks: Path | None = None
    """Where the skill's tasks are, if the output has none yet."""

    @property
    def max_cost(self) -> float | None:
        return CAP_WITHOUT_AN_ESTIMATE if self.options.max_cost is None else self.options.firm_cap

    @property
    def expected_calls(self) -> int:
        return math.ceil(self.count / BATCH)

    @property
    def most_calls(self) -> int:
        return 2 * self.expected_calls + 1

    def document(self) -> dict[str, object]:
        calls = {"expected_calls": self.expected_calls, "most_calls": self.most_calls}
        plan = {"count": self.count, "output": self.output, "model": str(self.model), **calls}
        return {"live": False, "status": "skipped", "plan": plan}


def plan_draft(options: DraftOptions, rivals: Sequence[Skill] | None = None) -> DraftPlan:
    skill = read_skill(options.skill, options.root, load_spec(options.harness).context.skills_dir)
    output = _output(skill, options)
    count = options.count or (8 if options.harder else 30)
    spec_path = options.harness or usual_harness([skill], options.root)
    spec = load_spec(spec_path)
    harness = build_harness(spec, options, skill=skill, rivals=rivals)
    text = current_text(output)
    data = parse_yaml(text, output) or []
    own = _tasks(output, spec) if section(data, "tasks") else ()
    checks = _file_checks(data, output, text)
    _require_room(output, text, len(own) + count)
    if options.triggers and checks:
        raise InputError.at(output, "checks", "would apply to the trigger queries too. Give --output a new file.")
    other = options.tasks or ProjectEvals(options.root).of(skill, triggers=options.triggers)
    others = _tasks(other, spec) if other and other.resolve() != output.resolve() else ()
    skill = _without_answers(skill, own, others)
    needs_agent = options.triggers and not _can_load_skills(harness)
    warnings = []
    if needs_agent and not harness.workspaces:
        warnings.append("Only an agent loads skills, so to run these queries give --runtime or a served model.")
    untested: tuple[str, ...] = ()
    if options.untested:
        untested, notes = untested_passages(skill, (*own, *others), options.root)
        warnings += notes
    return DraftPlan(
        options=options,
        count=count,
        skill=skill,
        spec_path=spec_path,
        model=_drafter(options, harness),
        output=output,
        existing=(*own, *others),
        written_checks=tuple(section(data, "checks")),
        file_checks=checks,
        kinds=("skill_used",) if options.triggers else _kinds(harness),
        heldout_fraction=spec.optimization.heldout_fraction,
        splits_by_hash=_splits_by_hash(own, data),
        needs_agent=needs_agent,
        untested=untested,
        setup=_file_setup(data),
        only_tasks=other if others and all(map(is_placeholder, own)) else None,
        warnings=(*skill.warnings, *warnings),
    )


def _require_room(output: Path, text: str, tasks: int) -> None:
    """Finds out now, before anything is paid for, whether the drafts could be added to this file."""
    with_tasks(text, output, "- prompt: a trial\n")
    if tasks > MAX_TASKS:
        raise too_many_tasks(output)


def _without_answers(skill: Skill, *files: Sequence[Task]) -> Skill:
    answers: set[Path] = set()
    for tasks in filter(None, files):
        answers |= tasks[0].withheld.from_projects
    return skill.without(skill.paths_of(answers))


def _can_load_skills(harness: Harness) -> bool:
    return harness.model is not None and harness.model.provider != "embedded"


def _splits_by_hash(tasks: Sequence[Task], data: object) -> bool:
    return any(task.split == "held-out" for task in tasks) and not _names_a_split(data)


def _kinds(harness: Harness) -> tuple[str, ...]:
    """The checks that this harness can run."""
    kinds = [*REPLY_CHECKS]
    if harness.policy.allow_write:
        kinds += FILE_CHECKS
    if harness.kind != "command" and not (harness.model and harness.model.provider == "embedded"):
        kinds += STUB_CHECKS
    return tuple(kinds)


def current_text(path: Path) -> str:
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


def _tasks(path: Path, spec: Spec) -> tuple[Task, ...]:
    return load_tasks(path, heldout_fraction=spec.optimization.heldout_fraction).tasks


def _file_checks(data: object, path: Path, text: str) -> tuple[Check, ...]:
    try:
        document = task_file_entry(data)
        builder = CheckBuilder(path.parent.absolute())
        return tuple(check for entry in document.checks if entry for check in builder.build_all(entry))
    except MisfitError as misfit:
        raise locate(MisfitError((), misfit.problem), data, path, text) from None


def _file_setup(data: object) -> tuple[SetupStep, ...]:
    if not isinstance(data, dict):
        return ()
    return setup_steps(fit(TaskFileEntry, data).setup)


def _names_a_split(data: object) -> bool:
    entries = filter(None, section(data, "tasks"))
    return any(fold(key) == "split" and (value or "").strip() for entry in entries for key, value in entry.items())


def _drafter(options: DraftOptions, harness: Harness) -> Model:
    name = options.reflection_lm
    if not name and harness.model is None:
        if (options.model or "").strip().lower() in AGENT_CLIS:
            name = options.model
        elif options.model:
            raise InputError("\n".join(harness.blockers) or f"--model {options.model}: write it as provider/model.")
        elif not environment_choice()[1]:
            raise InputError(
                "There is no model to draft with. Give --model provider/model, or --runtime with an agent."
            )
    model = assistant_model("--reflection-lm", name, harness)
    if model is None:
        raise InputError("Drafting needs a model. Give --reflection-lm one, or leave it out for the harness's.")
    if options.firm_cap is not None and price_of(model) is None:
        raise InputError(f"--max-cost needs a known price, and {model} has none. Limit the work with --count.")
    return model


def shown_tasks(plan: DraftPlan) -> list[Task]:
    """The existing tasks that the model may see."""
    return [task for task in plan.existing if task.split == "held-in" and not is_placeholder(task)]
