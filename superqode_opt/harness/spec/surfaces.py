"""What an optimizer may change in a spec. Anything that is not known to be harmless must be named editable."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from superqode_opt.core.errors import InputError
from superqode_opt.core.policy import Policy
from superqode_opt.core.text import fold, suggestion
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.routing import choose_model, environment_choice
from superqode_opt.harness.runtimes.tools import granted_tools
from superqode_opt.harness.spec.schema import Agent, Section, Spec, as_list
from superqode_opt.models.base import Model
from superqode_opt.skill.discovery import SKILL_FOLDERS, find_skill
from superqode_opt.skill.private import is_run

_ALWAYS_HARMLESS = (
    "description",
    "agents.system_prompt",
    "agents.role",
    "model_policy.temperature",
    "model_policy.reasoning",
    "workflow.mode",
)
MODEL_KEYS = ("model_policy.primary", "agents.model")
"""Judged by the model and the endpoint that they lead to."""
_LIMITS = ("agents.max_iterations", "model_policy.config.max_iterations", "model_policy.config.max_tokens")
_LISTS_THAT_MAY_SHRINK = ("agents.skills", "context.instruction_files")

_ALIASES = {
    "sandbox": "execution_policy.sandbox",
    "approvals": "execution_policy.approval_profile",
    "permissions": "execution_policy",
    "tools": "agents.tools",
    "skills": "agents.skills",
    "system_prompt": "agents.system_prompt",
}
_NEVER = ("optimization", "inherits", "extends", "name", "version", "metadata", "model_policy.config.price")
_ENDPOINT_KEYS = ("model_policy.config.base_url", "model_policy.config.provider")
_PATH_KEYS = ("context.instruction_files", "context.skills_dir", "agents.skills")


class Difference(NamedTuple):
    key: str
    """Dotted, and without the agent's id: `agents.tools`."""
    old: Any
    new: Any

    @property
    def harmless(self) -> bool:
        """It gives the harness nothing that it did not have. A key that is not listed here never is."""
        key, old, new = self
        if key in _ALWAYS_HARMLESS or key in MODEL_KEYS:
            return True
        if key in _LIMITS:
            return old is not None and new is not None and new <= old
        if key in _LISTS_THAT_MAY_SHRINK:
            return set(new) <= set(old)
        if key == "agents.tools":  # None stands for the runtime's own choice of tools.
            return new == () or (old is not None and new is not None and set(new) <= set(old))
        if key == "execution_policy.allowed_commands":  # An empty list allows every command.
            return bool(new) and (not old or set(new) <= set(old))
        if key == "workflow.agents":
            return set(old) <= set(new)
        return key.startswith("execution_policy.allow_") and new is False


def differences(old: Spec, new: Spec) -> list[Difference]:
    found = [*_of_section(old, new, ""), *_of_agents(old, new)]
    if _gains_writing_by_default(old, new):
        found.append(Difference("execution_policy.allow_write", False, True))
    return found


def _gains_writing_by_default(old: Spec, new: Spec) -> bool:
    """An agent may write where a spec states no policy, though the parsed values are the same."""
    if "execution_policy" in new.model_fields_set:
        return False
    if "execution_policy" in old.model_fields_set:
        return not old.execution_policy.allow_write
    first_workspace = (old.runtime.backend, old.flavor, new.flavor) == ("builtin", "no_tool", "coding")
    return first_workspace and any(granted_tools(Policy(allow_write=True), each.tools) for each in new.running_agents)


def _of_section(old: Section, new: Section, prefix: str) -> Iterator[Difference]:
    before = dict(old)
    after = dict(new)
    for name in before | after:
        was = before.get(name)
        now = after.get(name)
        if isinstance(was, Section) and isinstance(now, Section):
            yield from _of_section(was, now, f"{prefix}{name}.")
        elif was != now and prefix + name != "agents":
            yield Difference(prefix + name, was, now)


def _of_agents(old: Spec, new: Spec) -> Iterator[Difference]:
    """An agent that is new, or that did not run before, is measured against the lead agent too."""
    if not old.agents and new.agents:  # Writing the default agent out, under any id, adds none.
        old = old.model_copy(update={"agents": (Agent(id=new.agents[0].id),)})
    before = _by_name(old.agents or (old.lead_agent,))
    after = _by_name(new.agents or (new.lead_agent,))
    ran = list(_by_name(old.running_agents))
    runs = list(_by_name(new.running_agents))
    for was, now in ((list(before), list(after)), (ran, runs)):
        if was != now:
            yield Difference("workflow.agents", was, now)
    for name, agent in after.items():
        yield from _of_section(before.get(name, old.lead_agent.model_copy(update={"id": agent.id})), agent, "agents.")
        if name in runs and name not in ran and agent.tools != old.lead_agent.tools:
            yield Difference("agents.tools", old.lead_agent.tools, agent.tools)


def _by_name(agents: Sequence[Agent]) -> dict[tuple[str, int], Agent]:
    """Ids may repeat, so each comes with the count of those before it."""
    ids = [agent.id for agent in agents]
    return {(agent.id, ids[:index].count(agent.id)): agent for index, agent in enumerate(agents)}


@dataclass(frozen=True)
class Surfaces:
    baseline: Spec
    options: HarnessOptions
    editable: tuple[str, ...]
    protected: tuple[str, ...]
    unreadable: tuple[Path, ...] = ()
    """Files that no candidate may show to its model, such as the task file."""

    @classmethod
    def of(cls, spec: Spec, path: Path, options: HarnessOptions, unreadable: tuple[Path, ...] = ()) -> "Surfaces":
        """Raises on a name that is no surface: a misspelt one would protect nothing."""
        editable, protected = (
            tuple(_surface(name, path, key) for name in getattr(spec.optimization, key))
            for key in ("editable_surfaces", "protected_surfaces")
        )
        return cls(spec, options, editable, protected, unreadable)

    @cached_property
    def models(self) -> tuple[Model, ...]:
        """The spec's own: its primary, its fallbacks and its agents'."""
        found = (self._resolved(self.baseline, Agent(model=name)) for name in self._own_names)
        return tuple(filter(None, dict.fromkeys(found)))

    @property
    def _own_names(self) -> tuple[str | None, ...]:
        return (None, *self.baseline.model_policy.fallbacks, *(agent.model for agent in self.baseline.agents))

    @property
    def opens_files(self) -> bool:
        """Whether a candidate may read a file that the baseline does not."""
        return any(_covering(key, self.editable) and not _covering(key, self.protected) for key in _PATH_KEYS)

    def objections(self, candidate: Spec) -> Iterator[str]:
        changed = differences(self.baseline, candidate)
        unused = {*self.baseline.unused_keys(), *candidate.unused_keys()}
        for difference in changed:
            if objection := self._objection(difference, unused):
                yield f"The candidate changes {difference.key}, {objection}."
        if any(difference.key in (*MODEL_KEYS, *_ENDPOINT_KEYS, "workflow.agents") for difference in changed):
            yield from self._routing_objections(candidate)

    def _objection(self, difference: Difference, unused: set[str]) -> str | None:
        key = difference.key
        if guard := _covering(key, self.protected):
            return f"which optimization.protected_surfaces protects ({guard})"
        if _covering(key, _NEVER):
            return "which only a person may change"
        if fold(key) in unused:
            return "which has no effect here, so no task can measure it"
        if flag := self._overridden(key):
            return f"which {flag} overrides, so no task can measure it"
        if not difference.harmless and not self._is_named(difference):
            return f"which needs `{key}` in optimization.editable_surfaces"
        return self._path_objection(difference) if key in _PATH_KEYS else None

    def _is_named(self, difference: Difference) -> bool:
        if difference.key in _ENDPOINT_KEYS:
            return self._endpoint_is_editable(difference.key)
        if difference.key == "flavor" and difference.new == "coding" and _covering("agents.tools", self.editable):
            return not _covering("agents.tools", self.protected)  # A first tool brings a workspace with it.
        return bool(_covering(difference.key, self.editable))

    def _endpoint_is_editable(self, key: str) -> bool:
        """`model_policy` alone is not enough: people name it for the routing, and keys are sent to an endpoint."""
        return bool(_covering(key, tuple(name for name in self.editable if name != "model_policy")))

    def _overridden(self, key: str) -> str | None:
        options = self.options
        provider, model = environment_choice()
        if key in MODEL_KEYS and (options.model or model):
            return "--model" if options.model else "SUPERQODE_MODEL"
        if key == "model_policy.config.provider" and (options.provider or provider):
            return "--provider" if options.provider else "SUPERQODE_PROVIDER"
        if key == "runtime.backend" and options.runtime:
            return "--runtime"
        return "--sandbox" if key == "execution_policy.sandbox" and options.sandbox else None

    def _routing_objections(self, candidate: Spec) -> Iterator[str]:
        """Names are not enough: the spec's URL and price follow its primary model, to whatever provider it has."""
        any_name = any(key in self.editable for key in MODEL_KEYS)
        any_server = any(map(self._endpoint_is_editable, _ENDPOINT_KEYS))
        servers = {(own.provider, own.base_url) for own in self.models}
        for agent in (Agent(), *candidate.agents):
            name = agent.model or candidate.model_policy.primary
            model = self._resolved(candidate, agent)
            is_own = model in self.models and not self._overridden("agents.model")
            if not (any_name or is_own or name in (*self._own_names, self.baseline.model_policy.primary)):
                yield f"The candidate uses {name}, which is not one of the spec's models. List it under `fallbacks`."
            elif model and model not in self.models:
                if model.price and all((own.name, own.price) != (model.name, model.price) for own in self.models):
                    yield f"The candidate gives {model} another model's price. Set the agent's `model` instead."
                if (model.provider, model.base_url) not in servers and not any_server:
                    yield f"The candidate sends {model} to an endpoint that the spec does not use for it."

    def _resolved(self, spec: Spec, agent: Agent) -> Model | None:
        with suppress(InputError):
            return choose_model(spec, agent, self.options)
        return None

    def _path_objection(self, difference: Difference) -> str | None:
        """Even where the key is editable, a new file must be one of the project's plain files."""
        for name in (str(name) for name in as_list(difference.new) if name not in as_list(difference.old)):
            place = name
            if difference.key == "agents.skills" and self._may_read(name):  # A name can lead to the home folder.
                with suppress(InputError):  # A missing skill is a warning.
                    place = str(find_skill(name, self.options.root, self.baseline.context.skills_dir).absolute())
            if not self._may_read(place):
                return f"to read {name}, which is hidden, is outside the project or holds tasks"
        return None

    def _may_read(self, name: str) -> bool:
        root = self.options.root.resolve()
        if "\0" in name or name.startswith("~"):
            return False
        path = Path(os.path.realpath(root / name))
        if not path.is_relative_to(root) or any(path.is_relative_to(other.resolve()) for other in self.unreadable):
            return False
        with suppress(OSError):
            if any(map(is_run, path.parents)):  # Its report lists the held-out tasks.
                return False
        parts = path.relative_to(root).parts
        if "/".join(parts[:2]) in SKILL_FOLDERS:
            parts = parts[2:]
        return not any(part.startswith(".") or part == "evals" for part in parts)


def _covering(key: str, surfaces: tuple[str, ...]) -> str | None:
    """The surface that is this key or holds it. The set of agents belongs to both `agents` and `workflow`."""
    keys = (key, "agents") if key == "workflow.agents" else (key,)
    return next((name for name in surfaces for each in keys if f"{each}.".startswith(f"{name}.")), None)


def _surface(written: str, path: Path, key: str) -> str:
    name = _ALIASES.get(fold(written), fold(written))
    known = [*_keys_of(Spec, ""), "workflow.agents"]
    if name not in known:
        raise InputError.at(
            path, f"optimization.{key}", f'"{written}" is not a key of a spec. {suggestion(name, known)}'
        )
    return name


def _keys_of(section: type[Section], prefix: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, Agent if name == "agents" else None):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys_of(kind, f"{prefix}{name}.")
