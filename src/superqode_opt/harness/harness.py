"""A spec and the user's flags, made into something that runs tasks."""

from dataclasses import dataclass, replace

from superqode_opt.artifacts.skill import Skill
from superqode_opt.backends.base import Message, Model, Request
from superqode_opt.backends.models import endpoint
from superqode_opt.backends.prices import quote
from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.policy import Policy
from superqode_opt.core.usage import Quote
from superqode_opt.harness.connection import Connection
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.prompts import Briefing, read_briefing, user_message
from superqode_opt.harness.routing import choose_model
from superqode_opt.harness.spec import Spec
from superqode_opt.tasks.grading import grade
from superqode_opt.tasks.task import Attempt, Task

BOUNDED_OUTPUT_TOKENS = 4096
AGENT_CLIS = ("claude", "codex", "opencode", "pi")
AGENT_RUNTIMES = (*AGENT_CLIS, "command")

_USE_COMMAND = "To measure it, wrap it in a script and use the `command` runtime."


@dataclass(frozen=True, eq=False)
class Harness:
    """A Runner whose `text` is the skill under test; an empty text runs without that skill."""

    name: str
    model: Model | None
    label: str
    """The model or the agent, for the plan."""
    warnings: tuple[str, ...]
    blockers: tuple[str, ...]
    """Why it cannot run live."""
    policy: Policy
    briefing: Briefing
    tests_a_skill: bool
    sampling: Request
    """What every request shares, with no messages."""
    connection: Connection | None
    """None where there are blockers."""

    @property
    def fingerprint(self) -> str:
        served_by = f"{self.model} {endpoint(self.model)}" if self.model and not self.blockers else ""
        return digest(served_by, repr(self.sampling), self.briefing.system_message(), str(self.tests_a_skill))

    def open(self) -> None:
        """Raises on a blocker or a missing key, and spends nothing."""
        self._connection().open()

    def close(self) -> None:
        if self.connection:
            self.connection.close()

    def run(self, text: str, task: Task) -> Outcome:
        backend = self._connection().backend()
        try:
            transcript = backend.complete(self.request(text, task))
        except RolloutError as error:
            return Outcome(task.id, "error", 0.0, str(error))
        return grade(task, Attempt(transcript))

    def quote(self, text: str, task: Task) -> Quote | None:
        if self.model is None:
            return None
        try:
            return quote(self.model, self.request(text, task))
        except RolloutError:
            return Quote()  # That rollout ends as an error before any call.

    def request(self, text: str, task: Task) -> Request:
        system = self.briefing.system_message(text if self.tests_a_skill else "")
        return replace(self.sampling, system=system, messages=(Message("user", user_message(task)),))

    def _connection(self) -> Connection:
        if self.connection is None:
            raise InputError("\n".join(self.blockers))
        return self.connection


def build_harness(spec: Spec, options: HarnessOptions, *, skill: Skill | None = None, bounded: bool = False) -> Harness:
    """Calls no model and needs no key. `bounded` limits each reply, so that a cost cap can hold."""
    runtime = (options.runtime or spec.runtime.backend).strip().lower()
    flavor = "coding" if runtime in AGENT_RUNTIMES else spec.flavor
    blockers = _unsupported(spec, runtime, flavor)
    model = None
    try:
        model = choose_model(spec, spec.lead_agent, options)
    except InputError as error:
        if runtime == "builtin":
            blockers.append(str(error))
    briefing = read_briefing(spec.lead_agent, spec.context, options.root, skill)
    return Harness(
        name=spec.name,
        model=model,
        label=str(model or "no model") if runtime == "builtin" else runtime,
        warnings=(*spec.warnings, *briefing.warnings, *_without_effect(spec, options, flavor)),
        blockers=tuple(blockers),
        policy=_policy(spec, options) if flavor == "coding" else Policy(),
        briefing=briefing,
        tests_a_skill=skill is not None,
        sampling=_sampling(spec, bounded),
        connection=Connection(model, options.model_timeout, options.max_workers) if model and not blockers else None,
    )


def _sampling(spec: Spec, bounded: bool) -> Request:
    policy = spec.model_policy
    max_tokens = policy.config.max_tokens or (BOUNDED_OUTPUT_TOKENS if bounded else None)
    return Request("", (), temperature=policy.temperature, max_tokens=max_tokens, reasoning=policy.reasoning)


def _policy(spec: Spec, options: HarnessOptions) -> Policy:
    given = spec.execution_policy
    return Policy(
        sandbox=options.sandbox.lower() if options.sandbox else given.sandbox,
        allow_read=given.allow_read,
        allow_write=given.allow_write,
        allow_shell=given.allow_shell,
        allow_network=given.allow_network,
        allowed_commands=given.allowed_commands,
    )


def _unsupported(spec: Spec, runtime: str, flavor: str) -> list[str]:
    parts = []
    if runtime != "builtin":
        parts.append(f"the {runtime} runtime")
    elif flavor != "no_tool":
        parts.append(f"the {flavor} flavor")
    if spec.workflow.mode != "single":
        parts.append(f"the {spec.workflow.mode} workflow")
    return [f"Harness {spec.name} uses {part}, which superqode-opt cannot run. {_USE_COMMAND}" for part in parts]


def _without_effect(spec: Spec, options: HarnessOptions, flavor: str) -> list[str]:
    warnings = []
    if spec.workflow.mode == "single" and len(spec.agents) > 1:
        warnings.append(f"Harness {spec.name}: a single workflow runs only its first agent, {spec.lead_agent.id}.")
    need_a_workspace = {
        "agents.tools": spec.lead_agent.tools,
        "checks.custom_steps": spec.checks.active_steps,
        "--working-dir": options.working_dir,
        "--sandbox": options.sandbox,
    }
    if flavor == "no_tool" and (given := [name for name, value in need_a_workspace.items() if value]):
        warnings.append(f"Harness {spec.name} is no_tool and has no workspace, so it does not use {', '.join(given)}.")
    return warnings
