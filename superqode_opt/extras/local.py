"""`local optimize`: measure a server's models for each role, rank them, and write a harness that routes so."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from urllib.parse import urlsplit

import yaml
from pydantic import BaseModel

from superqode_opt.core.errors import FatalError, InputError, UnavailableError
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import command_line, duration, fold, listing, one_line, plural
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import on_threads
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.options import RunOptions
from superqode_opt.extras.options import LocalOptions
from superqode_opt.extras.printout import Printout
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.models.apis import OpenAIChat
from superqode_opt.models.base import Model
from superqode_opt.models.clients import NO_KEY
from superqode_opt.models.failures import Refusal
from superqode_opt.models.providers import endpoint, require_url
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task, require_checks, tasks_in
from superqode_opt.views.blocks import Action, Blocks, Notice, Table, Text

PROBES = Path(__file__).parents[1] / "data" / "probes.yaml"
ROLES = {
    "planner": "You plan. Work out the few steps that the task needs, and what its answer must satisfy.",
    "implementer": "You implement. Carry out the task in full, following the plan if there is one.",
    "reviewer": "You review. Check the work against the task, and correct what is wrong.",
    "utility": "You format. Put the result in the form that the task asks for, without changing its substance.",
}
_LAST_DUTY = " Reply with the final answer to the task, and nothing else."
_PROVIDER = "openai-compatible"
_KEY_VARIABLE = "OPENAI_COMPATIBLE_API_KEY"
_URL_VARIABLE = "OPENAI_COMPATIBLE_BASE_URL"
_VLLM_AND_LLAMA_CPP = ("http://127.0.0.1:8000/v1", "http://127.0.0.1:8080/v1")
_LISTING_SECONDS = 20.0
_WARM_UP = Task("", "Reply with the word OK.")
"""It loads the model, so that loading is not timed, and finds out whether the model can chat at all."""


@dataclass(frozen=True, slots=True)
class Standing:
    """One model in one role."""

    model: str
    score: float
    """The share of all the role's tasks that passed, so that errors cannot lift a model."""
    passed: int
    failed: int
    errors: int
    seconds_per_task: float
    tokens_per_second: float
    """Output tokens over the whole wait, the reading of the prompt included."""
    misses: list[dict[str, str]]


def optimize_local(options: LocalOptions, monitor: Monitor) -> Printout:
    if options.name and not options.generate:
        raise InputError("--name names the harness that --generate writes. Add --generate PATH.")
    if options.generate and os.path.lexists(options.generate):
        raise InputError.at(options.generate, None, "already exists. Give --generate a new path, or remove the file.")
    tasks, by_role, warnings = _read_tasks(options)
    url, models = _find_models(options)
    most = len(models) * (len(tasks) + 1)
    subject = f"{', '.join(by_role)} at {_shown_url(url)}"
    plan = Plan(subject, ", ".join(models), len(tasks), 0, most, most, warnings=tuple(warnings))

    started = time.monotonic()
    measured = {}
    skipped = {}
    with _using_server(url, options.api_key):
        arms = {model: _arm(model, url, options) for model in models}
        monitor.planned(plan)
        # One request at a time keeps the speeds fair.
        with on_threads([arm.runner for arm in arms.values()], 1) as executor:
            experiment = Experiment(executor, Budget({"baseline": most}), Journal(), monitor, tolerated_outages=3)
            for model, arm in arms.items():
                experiment.announce(f"Running {model}")
                try:
                    measured[model] = _measure(experiment, arm, tasks)
                except (FatalError, UnavailableError) as error:
                    skipped[model] = str(error)
    seconds = time.monotonic() - started
    spent = experiment.journal.paid.total()

    roles = {role: _ranking(measured, own) for role, own in by_role.items()}
    routes = {role: rows[0].model for role, rows in roles.items() if rows}
    errors = _conclude(list(roles), routes, url, options)
    generated = None if errors else options.generate
    shown = [*_ranking_view(roles), Text(f"{plural(spent, 'rollout')}, {duration(seconds)}.")]
    if generated:
        command = command_line("harness", "eval", spec=generated, tasks="TASKS", live=True)
        shown.append(Action(f"Wrote {generated}. To score it on your tasks", command))
    shown += [Notice(f"Skipped {model}: {reason}") for model, reason in skipped.items()]
    shown += [Notice(problem, "error") for problem in errors]
    facts = {
        "schema_version": 1,
        "endpoint": _shown_url(url),
        "plan": plan,
        "roles": roles,
        "routes": routes,
        "skipped": skipped,
        "generated": generated,
        "errors": errors,
        "total_rollouts": spent,
        "duration_seconds": seconds,
    }
    return Printout(shown, facts, exit_code=int(bool(errors)))


def _read_tasks(options: LocalOptions) -> tuple[list[Task], dict[str, list[Task]], list[str]]:
    """The tasks to run, those of each role, and warnings. Held-out tasks choose nothing, so they stay fit to test."""
    file = load_tasks(options.tasks or PROBES)
    held_in = tasks_in(file, "held-in")
    warnings = list(file.warnings)
    roles_of = {task.id: ROLES.keys() & map(fold, task.tags) for task in held_in}
    if not any(roles_of.values()):
        roles_of = {task.id: set(ROLES) for task in held_in}
        warnings.append(f"No task is tagged with a role ({', '.join(ROLES)}), so each counts for every role.")
    if untagged := [task.id for task in held_in if not roles_of[task.id]]:
        warnings.append(f"Left out, with no role among their tags: {listing(untagged)}.")
    if held_out := len(file.tasks) - len(held_in):
        warnings.append(f"Left out, to test the result with `harness eval`: {plural(held_out, 'held-out task')}.")
    by_role = {}
    for role in ROLES:
        if options.role and role not in options.role:
            continue
        if own := [task for task in held_in if role in roles_of[task.id]]:
            by_role[role] = own
        elif options.role:
            raise InputError.at(file.path, None, f"has no held-in task for {role}. Add `tags: [{role}]` to one.")
        else:
            warnings.append(f"The role {role} is not measured, as no held-in task has that tag.")
    tasks = [task for task in held_in if roles_of[task.id] & by_role.keys()]
    require_checks(file, tuple(tasks))
    if judged := [task.id for task in tasks if needs_a_judge(task)]:
        problem = "has a judge check, and no model that is being ranked can judge fairly."
        raise InputError.at(file.path, f"task {listing(judged)}", f"{problem} Use `harness eval --judge-lm`.")
    return tasks, by_role, warnings


# The server


def _find_models(options: LocalOptions) -> tuple[str, list[str]]:
    """The server's base URL, and the models to measure."""
    asked = list(dict.fromkeys(name.strip() for name in options.model))
    if "" in asked:
        raise InputError("--model is empty. Give a name that the server knows.")
    if named := (options.endpoint or os.environ.get(_URL_VARIABLE, "")).strip():
        url = _base_url(named)
        if models := asked or _list_models(url, options.api_key):
            return url, models
        raise InputError(f"The server at {_shown_url(url)} lists no model. Load or pull one, or name it with --model.")
    for url in usual_urls():
        with suppress(FatalError, UnavailableError):
            if offered := _list_models(url, options.api_key):
                return url, asked or offered
    raise InputError(f"No server lists a model at {', '.join(map(_shown_url, usual_urls()))}. Give --endpoint URL.")


def usual_urls() -> list[str]:
    return [require_url(Model("ollama", "")), require_url(Model("lmstudio", "")), *_VLLM_AND_LLAMA_CPP]


def _base_url(named: str) -> str:
    """A bare host and port is enough."""
    try:
        parts = urlsplit(require_url(Model(_PROVIDER, "", named if "://" in named else f"http://{named}")))
    except InputError:
        raise InputError("--endpoint is not an HTTP URL. Write it like http://127.0.0.1:8000/v1.") from None
    return parts._replace(path=parts.path or "/v1").geturl()


def _shown_url(url: str) -> str:
    return endpoint(Model(_PROVIDER, "", url)) or ""


@contextmanager
def _using_server(url: str, key: str | None) -> Iterator[None]:
    """Backends take a key, and the server that may have it, from the environment alone. So no record holds a key."""
    if key and not (key.isascii() and key.strip().isprintable()):
        raise InputError("--api-key holds a character that no key has. Copy the key again.")
    before = dict(os.environ)
    os.environ[_URL_VARIABLE] = url
    os.environ[_KEY_VARIABLE] = key or before.get(_KEY_VARIABLE) or NO_KEY
    try:
        yield
    finally:
        del os.environ[_URL_VARIABLE], os.environ[_KEY_VARIABLE]
        os.environ.update(before)


def _list_models(url: str, key: str | None) -> list[str]:
    model = Model(_PROVIDER, "models", url)
    with _using_server(url, key), closing(_Catalog(model, timeout=_LISTING_SECONDS, max_workers=1)) as catalog:
        return catalog.names()


class _ListedModel(BaseModel):
    id: str


class _ModelList(BaseModel):
    data: list[_ListedModel] | None
    """Ollama sends null where it has no model."""


class _Catalog(OpenAIChat):
    def names(self) -> list[str]:
        try:
            listed = _ModelList.model_validate_json(self._client.models.with_raw_response.list().content)
        except self._sdk.APIStatusError as error:
            said = self._say(f"answered {error.status_code}", Refusal.read(0, error.response.text, {}).message)
            fix = "Check --api-key." if error.status_code in (401, 403) else "Check --endpoint, or name each --model."
            raise FatalError(f"{said}. {fix}") from None
        except self._sdk.APIConnectionError as error:
            said = self._say("could not be reached", str(error.__cause__ or error))
            raise UnavailableError(f"{said}. Start the server, or check --endpoint.") from None
        except ValueError:
            raise FatalError(self._say("sent no list of models", "check --endpoint, which often ends in /v1")) from None
        return list(dict.fromkeys(model.id for model in listed.data or () if model.id.strip()))

    def _say(self, what: str, detail: str) -> str:
        return "The server" + super()._say(what, detail).removeprefix(str(self._model))


# Measuring and ranking


def _model_policy(model: str, url: str, options: LocalOptions) -> dict[str, object]:
    config: dict[str, object] = {"provider": _PROVIDER, "base_url": url}
    if options.max_tokens:
        config["max_tokens"] = options.max_tokens
    return {"primary": f"{_PROVIDER}/{model}", "temperature": 0, "config": config}


def _arm(model: str, url: str, options: LocalOptions) -> Arm:
    spec = Spec.model_validate({"name": model, "model_policy": _model_policy(model, url, options)})
    # The model is given as a flag too, which outranks SUPERQODE_MODEL.
    running = RunOptions(max_workers=1, timeout=options.timeout, provider=_PROVIDER, model=spec.model_policy.primary)
    return Arm(build_harness(spec, running), Snapshot(), model)


def _measure(experiment: Experiment, arm: Arm, tasks: Sequence[Task]) -> dict[str, Outcome]:
    (warm_up,) = experiment.run([Order(arm, _WARM_UP)], "baseline")
    if warm_up.status == "error" and not warm_up.usage.calls:
        raise FatalError(warm_up.reason)
    outcomes = experiment.run([Order(arm, task) for task in tasks], "baseline")
    if all(outcome.status == "error" for outcome in outcomes):
        raise FatalError(outcomes[0].reason)
    return {outcome.task_id: outcome for outcome in outcomes}


def _ranking(measured: Mapping[str, Mapping[str, Outcome]], tasks: Sequence[Task]) -> list[Standing]:
    """The best first: by score, then speed. A model that answered none of the tasks has no place."""
    rows = []
    for model, by_task in measured.items():
        outcomes = [by_task[task.id] for task in tasks]
        answered = [outcome for outcome in outcomes if outcome.status != "error"]
        if not answered:
            continue
        missed = [outcome for outcome in outcomes if not outcome.passed]
        passed = len(outcomes) - len(missed)
        seconds = fmean(outcome.seconds for outcome in answered)
        row = Standing(
            model=model,
            score=passed / len(outcomes),
            passed=passed,
            failed=len(answered) - passed,
            errors=len(outcomes) - len(answered),
            seconds_per_task=seconds,
            tokens_per_second=fmean(outcome.usage.output_tokens for outcome in answered) / seconds,
            misses=[{"id": miss.task_id, "status": miss.status, "reason": miss.reason} for miss in missed],
        )
        rows.append(row)
    return sorted(rows, key=lambda row: (-row.score, row.errors, row.seconds_per_task))


def _ranking_view(roles: Mapping[str, Sequence[Standing]]) -> Blocks:
    table = []
    for role, rows in roles.items():
        if rows and not rows[0].passed:
            hint = "A reasoning model may need more --max-tokens."
            yield Notice(f"No model passed a {role} task, so speed alone chose. {hint}")
        for place, row in enumerate(rows, 1):
            passed = f"{row.passed}/{row.passed + row.failed + row.errors}"
            speeds = [f"{row.seconds_per_task:.2f}", f"{row.tokens_per_second:.1f}"]
            table.append([role, str(place), passed, str(row.errors), *speeds, one_line(row.model, 200)])
            if row.errors:
                first = next(miss for miss in row.misses if miss["status"] == "error")
                count = plural(row.errors, "error")
                yield Notice(f"{row.model} had {count} as {role}. {first['id']}: {first['reason']}")
    yield Table(["role", "rank", "passed", "errors", "s/task", "tokens/s", "model"], table, most=len(table))


def _conclude(roles: Sequence[str], routes: Mapping[str, str], url: str, options: LocalOptions) -> list[str]:
    """Writes the harness of `--generate`. What goes wrong is given back, since the measurements took long to make."""
    if unrouted := [role for role in roles if role not in routes]:
        return [f"No model could be measured for {', '.join(unrouted)}."]
    if path := options.generate:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(_routing_harness(options.name or path.stem, routes, _shown_url(url), options))
        except OSError as error:
            return [f"{path} was not written ({error.strerror})."]
    return []


def _routing_harness(name: str, routes: Mapping[str, str], url: str, options: LocalOptions) -> str:
    """A chain with one agent for each role, on that role's best model."""
    agents = [
        {"id": role, "role": role, "model": f"{_PROVIDER}/{model}", "system_prompt": ROLES[role]}
        for role, model in routes.items()
    ]
    agents[-1]["system_prompt"] += _LAST_DUTY
    spec = {
        "version": 1,
        "name": name,
        "flavor": "no_tool",
        "model_policy": _model_policy(routes.get("implementer", routes[agents[-1]["role"]]), url, options),
        "workflow": {"mode": "chain" if len(agents) > 1 else "single"},
        "agents": agents,
    }
    header = "# Written by `superqode-opt local optimize`.\n"
    header += f"# If the server needs a key, set {_KEY_VARIABLE}, and {_URL_VARIABLE} to its URL.\n"
    return header + yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, width=120)
