"""How one parsed spec differs from another, key by key, and which differences are harmless."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from superqode_opt.core.policy import Policy
from superqode_opt.harness.runtimes.tools import granted_tools
from superqode_opt.harness.spec.schema import Agent, Spec
from superqode_opt.harness.spec.sections import Section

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


@dataclass(frozen=True)
class Difference:
    key: str
    """Dotted, and without the agent's id: `agents.tools`."""
    old: Any
    new: Any

    @property
    def harmless(self) -> bool:
        """It gives the harness nothing that it did not have. A key that is not listed here never is."""
        key, old, new = self.key, self.old, self.new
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
    return first_workspace and any(granted_tools(Policy(allow_write=True), each.tools) for each in running_agents(new))


def running_agents(spec: Spec) -> Sequence[Agent]:
    return spec.agents if spec.agents and spec.workflow.mode != "single" else (spec.lead_agent,)


def _of_section(old: Section, new: Section, prefix: str) -> Iterator[Difference]:
    before, after = dict(old), dict(new)
    for name in before | after:
        was, now = before.get(name), after.get(name)
        if isinstance(was, Section) and isinstance(now, Section):
            yield from _of_section(was, now, f"{prefix}{name}.")
        elif was != now and prefix + name != "agents":
            yield Difference(prefix + name, was, now)


def _of_agents(old: Spec, new: Spec) -> Iterator[Difference]:
    """An agent that is new, or that did not run before, is measured against the lead agent too."""
    if not old.agents and new.agents:  # Writing the default agent out, under any id, adds none.
        old = old.model_copy(update={"agents": (Agent(id=new.agents[0].id),)})
    before, after = _by_name(old.agents or (old.lead_agent,)), _by_name(new.agents or (new.lead_agent,))
    ran, runs = list(_by_name(running_agents(old))), list(_by_name(running_agents(new)))
    for was, now in ((list(before), list(after)), (ran, runs)):
        if was != now:
            yield Difference("workflow.agents", was, now)
    for name, agent in after.items():
        yield from _of_section(before.get(name, old.lead_agent.model_copy(update={"id": agent.id})), agent, "agents.")
        if name in runs and name not in ran and agent.tools != old.lead_agent.tools:
            yield Difference("agents.tools", old.lead_agent.tools, agent.tools)


def _by_name(agents: Sequence[Agent]) -> dict[tuple[str, int], Agent]:
    """Ids may repeat."""
    seen: Counter[str] = Counter()
    named = {}
    for agent in agents:
        named[agent.id, seen[agent.id]] = agent
        seen[agent.id] += 1
    return named
