"""`local optimize`: measure a server's models for each role, rank them, and write a harness that routes so."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import FatalError, InputError, UnavailableError
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import on_threads
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.options import RunOptions
from superqode_opt.extras.local.catalog import PROVIDER, list_models, named_url, shown_url, using_server, usual_urls
from superqode_opt.extras.local.options import LocalOptions
from superqode_opt.extras.local.ranking import LocalReport, Timed, rank
from superqode_opt.extras.local.roles import RoleTasks, model_policy, read_role_tasks, routing_harness
from superqode_opt.harness.harness import build_harness
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

# Loads the model, so that loading is not timed, and finds out whether it can chat at all.
_WARM_UP = Task("", "Reply with the word OK.")


def optimize_local(options: LocalOptions, monitor: Monitor) -> LocalReport:
    _check_destination(options)
    chosen = read_role_tasks(options.tasks, options.role)
    url, models = _find_models(options)
    with using_server(url, options.api_key):
        report = _measure(url, models, chosen, options, monitor)
    if unrouted := [role for role in report.roles if role not in report.routes]:
        return replace(report, errors=(f"No model could be measured for {', '.join(unrouted)}.",))
    return _generated(report, options.generate, options) if options.generate else report


def _check_destination(options: LocalOptions) -> None:
    if options.name and not options.generate:
        raise InputError("--name names the harness that --generate writes. Add --generate PATH.")
    if options.generate and os.path.lexists(options.generate):
        raise InputError.at(options.generate, None, "already exists. Give --generate a new path, or remove the file.")


def _find_models(options: LocalOptions) -> tuple[str, list[str]]:
    asked = list(dict.fromkeys(name.strip() for name in options.model))
    if "" in asked:
        raise InputError("--model is empty. Give a name that the server knows.")
    if url := named_url(options.endpoint):
        if models := asked or list_models(url, options.api_key):
            return url, models
        raise InputError(f"The server at {shown_url(url)} lists no model. Load or pull one, or name it with --model.")
    for url in usual_urls():
        with suppress(FatalError, UnavailableError):
            if offered := list_models(url, options.api_key):
                return url, asked or offered
    raise InputError(f"No server lists a model at {', '.join(map(shown_url, usual_urls()))}. Give --endpoint URL.")


def _measure(
    url: str, models: Sequence[str], chosen: RoleTasks, options: LocalOptions, monitor: Monitor
) -> LocalReport:
    started, tasks = time.monotonic(), chosen.tasks
    running = RunOptions(max_workers=1, timeout=options.timeout)  # One request at a time keeps the speeds fair.
    arms = {model: _arm(model, url, options.max_tokens, running) for model in models}
    rollouts = len(models) * (len(tasks) + 1)
    subject = f"{', '.join(chosen.by_role)} at {shown_url(url)}"
    plan = Plan(subject, ", ".join(models), len(tasks), 0, rollouts, rollouts, warnings=chosen.warnings)
    monitor.planned(plan)

    measured, skipped = {}, {}
    with on_threads([arm.runner for arm in arms.values()], 1) as executor:
        experiment = Experiment(executor, Budget({"baseline": rollouts}), Journal(), monitor, tolerated_outages=3)
        for model in models:
            experiment.announce(f"Running {model}")
            try:
                measured[model] = _run_model(experiment, arms[model], tasks)
            except (FatalError, UnavailableError) as error:
                skipped[model] = str(error)
        spent = experiment.journal.paid.total()
    roles = {role: rank(measured, own) for role, own in chosen.by_role.items()}
    return LocalReport(
        endpoint=shown_url(url),
        plan=plan,
        roles=roles,
        routes={role: rows[0].model for role, rows in roles.items() if rows},
        skipped=skipped,
        total_rollouts=spent,
        duration_seconds=time.monotonic() - started,
    )


def _arm(model: str, url: str, max_tokens: int | None, running: RunOptions) -> Arm:
    spec = Spec.model_validate({"name": model, "model_policy": model_policy(model, url, max_tokens)})
    # Given as flags too, which outrank SUPERQODE_MODEL.
    return Arm(
        build_harness(spec, replace(running, provider=PROVIDER, model=spec.model_policy.primary)), Snapshot(), model
    )


def _run_model(experiment: Experiment, arm: Arm, tasks: Sequence[Task]) -> dict[str, Timed]:
    warm_up = _run_task(experiment, arm, _WARM_UP).outcome
    if warm_up.status == "error" and not warm_up.usage.calls:
        raise FatalError(warm_up.reason)
    runs = {task.id: _run_task(experiment, arm, task) for task in tasks}
    if all(run.outcome.status == "error" for run in runs.values()):
        raise FatalError(runs[tasks[0].id].outcome.reason)
    return runs


def _run_task(experiment: Experiment, arm: Arm, task: Task) -> Timed:
    started = time.perf_counter()
    (outcome,) = experiment.run([Order(arm, task)], "baseline")
    return Timed(outcome, time.perf_counter() - started)


def _generated(report: LocalReport, path: Path, options: LocalOptions) -> LocalReport:
    """A failure to write is reported beside the measurements, which took long to make."""
    text = routing_harness(options.name or path.stem, report.routes, report.endpoint, options.max_tokens)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        return replace(report, errors=(f"{path} was not written ({error.strerror}).",))
    return replace(report, generated=str(path))
