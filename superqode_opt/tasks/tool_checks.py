"""Checks on the tools that an agent called."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.policy import tool_kind
from superqode_opt.core.text import plural
from superqode_opt.core.transcript import ToolCall
from superqode_opt.tasks.task import Attempt
from superqode_opt.tasks.text_checks import compile_pattern, occurs, result, show_pattern

_INPUT_MATCH = {"description": "Count only the calls whose input, as JSON, matches this regular expression."}


def same_tool(wanted: str, called: str) -> bool:
    """A tool of an MCP server is called as `mcp__SERVER__TOOL`, and may be named without that prefix."""
    wanted = tool_kind(wanted).replace("-", "_")  # As some agents do.
    called = tool_kind(called).replace("-", "_")
    return wanted == called or (called.startswith("mcp__") and called.endswith(f"__{wanted}"))


class Wanted(BaseModel):
    """The calls of one tool, or those of them whose input matches a regular expression."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    tool: str
    input_match: str | None = None

    def __str__(self) -> str:
        return self.tool + (f" with input matching {show_pattern(self.input_match)}" if self.input_match else "")

    def verified(self) -> "Wanted":
        if not self.tool.strip():
            raise ValueError("is empty, so the check tests nothing. Give it a value, or remove it.")
        if self.input_match:
            compile_pattern(self.input_match)
        return self

    def matches(self, call: ToolCall) -> bool:
        if not same_tool(self.tool, call.name):
            return False
        return not self.input_match or any(occurs(self.input_match, text) for text in _spellings(call.arguments))


def _calls(attempt: Attempt) -> list[ToolCall]:
    """Agents load a skill in different ways, and a check on the `Skill` tool must see each load once."""
    transcript = attempt.transcript
    loads = [call.arguments for call in transcript.tool_calls if same_tool("load_skill", call.name)]
    unseen = [name for name in transcript.skills_used if not any(f'{name}"' in each for each in loads)]
    return [*transcript.tool_calls, *(ToolCall("load_skill", json.dumps({"skill": name})) for name in unseen)]


def _spellings(arguments: str) -> list[str]:
    """Agents space and escape their JSON differently, and that must not decide a check."""
    with suppress(ValueError, RecursionError):
        data = json.loads(arguments)
        return [json.dumps(data, ensure_ascii=False, separators=marks) for marks in ((",", ":"), (", ", ": "))]
    return [arguments]


@dataclass(frozen=True, slots=True)
class ToolUsed:
    """The agent called this tool. Agents' names for one tool, such as bash and shell, are taken alike."""

    kind: ClassVar[str] = "tool_used"
    name: str
    hint: str | None = None
    input_match: str | None = field(default=None, metadata=_INPUT_MATCH)
    min: int = field(default=1, metadata={"description": "The fewest calls. A refused call does not count."})
    max: int | None = field(default=None, metadata={"description": "The most calls. A refused call counts."})

    def __post_init__(self) -> None:
        self._wanted.verified()
        if self.min < 0 or (self.max is not None and self.max < self.min):
            raise ValueError(f"needs 0 <= min <= max, and min is {self.min}. For no call at all, use tool_not_used.")
        if self.min == 0 and self.max is None:
            raise ValueError("has min 0 and no max, so the check tests nothing. Add a max, or raise min.")

    def __repr__(self) -> str:
        """Stored fingerprints hold the form without the options."""
        options = (self.input_match, self.min, self.max)
        return f"ToolUsed(name={self.name!r}, hint={self.hint!r})" + (
            "" if options == (None, 1, None) else f"{options}"
        )

    @property
    def _wanted(self) -> Wanted:
        return Wanted(tool=self.name, input_match=self.input_match)

    @property
    def tools_named(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def needs_a_call(self) -> bool:
        return self.min > 0

    def run(self, attempt: Attempt) -> CheckResult:
        wanted = self._wanted
        calls = list(filter(wanted.matches, _calls(attempt)))
        if self.max is not None and len(calls) > self.max:
            return result(self, False, f"expected the agent to call {wanted} at most {plural(self.max, 'time')}")
        often = f" at least {self.min} times" if self.min > 1 else ""
        enough = sum(not call.refused for call in calls) >= self.min
        return result(self, enough, f"expected the agent to call {wanted}{often}")


@dataclass(frozen=True, slots=True)
class ToolNotUsed:
    """The agent did not call this tool, or try to."""

    kind: ClassVar[str] = "tool_not_used"
    needs_a_call: ClassVar[bool] = False
    name: str
    hint: str | None = None
    input_match: str | None = field(default=None, metadata=_INPUT_MATCH)

    def __post_init__(self) -> None:
        Wanted(tool=self.name, input_match=self.input_match).verified()

    @property
    def tools_named(self) -> tuple[str, ...]:
        return (self.name,)

    def run(self, attempt: Attempt) -> CheckResult:
        wanted = Wanted(tool=self.name, input_match=self.input_match)
        called = any(map(wanted.matches, _calls(attempt)))
        return result(self, not called, f"expected the agent not to call {wanted}")


@dataclass(frozen=True, slots=True)
class ToolOrder:
    """The agent called all these tools, and the first calls came in this order."""

    kind: ClassVar[str] = "tool_order"
    needs_a_call: ClassVar[bool] = True
    tools: tuple[str | Wanted, ...]
    hint: str | None = None

    def __post_init__(self) -> None:
        if len(self.tools) < 2:
            raise ValueError("needs two tools or more, as in `[read_file, edit_file]`.")
        if len({step.verified() for step in self._steps}) < len(self.tools):
            raise ValueError("names a tool twice, and only first calls count. Tell the two apart with input_match.")

    @property
    def _steps(self) -> list[Wanted]:
        return [Wanted(tool=step) if isinstance(step, str) else step for step in self.tools]

    @property
    def tools_named(self) -> tuple[str, ...]:
        return tuple(step.tool for step in self._steps)

    def run(self, attempt: Attempt) -> CheckResult:
        calls = [call for call in attempt.transcript.tool_calls if not call.refused]
        firsts = [next((at for at, call in enumerate(calls) if step.matches(call)), -1) for step in self._steps]
        in_order = all(0 <= earlier < later for earlier, later in pairwise(firsts))
        return result(self, in_order, f"expected the agent to call {', then '.join(map(str, self._steps))}")


TOOL_CHECKS = (ToolUsed, ToolNotUsed, ToolOrder)
