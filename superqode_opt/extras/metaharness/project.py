"""A project for superagentic-metaharness: the spec, the held-in tasks, and the commands that score a candidate."""

import shlex
import sys
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_text, shown_path
from superqode_opt.core.text import plural, safe_name
from superqode_opt.extras.options import OWN_BACKEND, OptimizeHarnessOptions, ScoreOptions
from superqode_opt.extras.printout import Printout
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.artifact import SpecArtifact, SpecRunner, load_spec_artifact
from superqode_opt.harness.spec.schema import MAX_SPEC_BYTES
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks import exporting
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import TaskFile, require_checks, tasks_in
from superqode_opt.views.blocks import Action, Text

SPEC = "harness.yaml"
EVIDENCE = "evidence.md"
_PROJECTS = Path(".superqode/metaharness")


@dataclass(frozen=True)
class _Scoring:
    """What a candidate is checked against and run with, when metaharness runs the project by itself."""

    spec: Path
    options: HarnessOptions
    bounds: Bounds


class MetaProject:
    def __init__(self, artifact: SpecArtifact, tasks: TaskFile, options: OptimizeHarnessOptions) -> None:
        """Raises where it could not be written."""
        self.artifact = artifact
        self.tasks = tasks
        self.options = options
        self.backend = "codex" if options.backend == OWN_BACKEND else options.backend
        self.folder = (options.project_dir or options.root / _PROJECTS / safe_name(artifact.name)).absolute()
        require_checks(tasks, tasks_in(tasks, "held-in"))
        is_ours = bool(options.resume) or not (options.project_dir or options.export_only)
        inputs = [artifact.path, tasks.path]
        exporting.check_export_folder(self.folder, "--project-dir", force=options.force or is_ours, inputs=inputs)

    def export_alone(self) -> Printout:
        """For metaharness to run by itself."""
        if self.options.live:
            self.export()
        words = ["metaharness", "run", shown_path(self.folder), "--backend", self.backend]
        if self.artifact.guidance:
            words += ["--trace-evidence", shown_path(self.folder / EVIDENCE)]
        held_in = len(self.tasks.in_split("held-in"))
        withheld = len(self.tasks.in_split("held-out"))
        wrote = Text(
            f"{'Wrote' if self.options.live else 'Would write'} a metaharness project to {shown_path(self.folder)}, "
            f"with {plural(held_in, 'held-in task')} and none of the {withheld:,} held out."
        )
        run = Action("To run it, with no cap on rollouts and no gate", shlex.join(words))
        facts = {"project_dir": self.folder, "exported": self.options.live, "held_in": held_in, "withheld": withheld}
        return Printout([wrote, run], facts | {"run_command": run.command})

    def export(self) -> None:
        with exporting.exporting(self.folder, {"kind": "harness", "scoring": self._scoring()}) as draft:
            (draft / "baseline").mkdir()
            (draft / "baseline" / SPEC).write_bytes(self.artifact.text.encode())
            exporting.export_held_in(self.tasks, draft, self.folder)
            exporting.write_json(draft / "metaharness.json", self._config())
            exporting.write_json(draft / "tasks.json", self._commands())
            if self.artifact.guidance:
                (draft / EVIDENCE).write_text(self.artifact.guidance + "\n", encoding="utf-8")

    def _config(self) -> dict[str, object]:
        options = self.options
        agent = {
            "model": options.model,
            "use_oss": options.oss,
            "local_provider": options.local_provider,
            "proposal_timeout_seconds": options.proposal_timeout,
        }
        return {
            "objective": options.objective or f"Edit {SPEC}, a harness spec, so that more of the tasks pass.",
            # No `allowed_write_paths`: codex reports absolute paths, which metaharness takes to be out of scope.
            "constraints": [f"Edit only {SPEC}.", *self.artifact.rules, "Never copy a task's id or wording."],
            "required_files": [SPEC],
            "backends": {self.backend: {key: value for key, value in agent.items() if value}},
            "default_budget": options.max_candidate_proposals,
            "search_mode": options.search_mode,
            "proposal_batch_size": options.proposal_batch_size,
            "selection_policy": options.selection_policy,
        }

    def _commands(self) -> list[dict[str, str]]:
        """metaharness scores by exit codes, so each task is a command. Its login shell may have another PATH."""
        score = [sys.executable, "-m", "superqode_opt", "harness", "optimize-score", str(self.folder)]
        return [
            {"id": task.id, "type": "command", "command": shlex.join([*score, str(number)])}
            for number, task in enumerate(self.tasks.in_split("held-in"), start=1)
        ]

    def _scoring(self) -> object:
        surfaces = self.artifact.surfaces
        values = {field.name: getattr(surfaces.options, field.name) for field in fields(HarnessOptions)}
        values |= {name: value.absolute() for name, value in values.items() if isinstance(value, Path)}
        scoring = _Scoring(self.artifact.path.absolute(), HarnessOptions(**values), self.artifact.bounds)
        return TypeAdapter(_Scoring).dump_python(scoring, mode="json")


def score_task(options: ScoreOptions) -> Printout:
    """One rollout of a task of the project, counted from 1, on the spec here, unless that is out of bounds."""
    folder = options.project
    try:
        scoring = TypeAdapter(_Scoring).validate_python((exporting.read_manifest(folder) or {}).get("scoring"))
    except ValidationError:
        raise InputError.at(folder, None, "is not a project that `harness optimize` exported.") from None
    # The project does not say where the held-out tasks lie, so no file of the root is safe to add.
    artifact = load_spec_artifact(scoring.spec, scoring.options, scoring.bounds, (scoring.options.root,))
    if artifact.text != read_text(folder / "baseline" / SPEC, MAX_SPEC_BYTES):
        raise InputError.at(scoring.spec, None, "has changed since the export. Export it again, with --force.")
    text = read_text(Path(SPEC), MAX_SPEC_BYTES)
    tasks = load_tasks(folder / exporting.TASKS).tasks
    if violations := artifact.violations(text):
        raise InputError(" ".join(violations))
    if options.number > len(tasks):
        raise InputError.at(folder, None, f"has no task {options.number}.")
    with closing(SpecRunner(artifact.path, artifact.text, scoring.options, tasks=tasks)) as runner:
        runner.open()
        outcome = runner.run(Snapshot(text), tasks[options.number - 1])
    said = Text(f"{outcome.status}: {outcome.reason}".removesuffix(": "))
    return Printout([said], {"status": outcome.status, "reason": outcome.reason}, exit_code=int(not outcome.passed))
