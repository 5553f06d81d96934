"""Checks on the tools that an agent called, and on the skills that it loaded."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import ClassVar

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.fitting import Form
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.policy import tool_kind
from superqode_opt.core.text import listing, plural, same_skill
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.tasks.task import Attempt, Task
from superqode_opt.tasks.text_checks import compile_pattern, occurs, required, result, show_pattern

_WORDS = {"true": True, "yes": True, "false": False, "no": False}


def same_tool(wanted: str, called: str) -> bool:
    """A tool of an MCP server is called as `mcp__SERVER__TOOL`, and may be named without that prefix."""
    wanted = tool_kind(wanted).replace("-", "_")  # As some agents do.
    called = tool_kind(called).replace("-", "_")
    return wanted == called or (called.startswith("mcp__") and called.endswith(f"__{wanted}"))


class Wanted(Form):
    """The calls of one tool, or those of them whose input matches a regular expression."""

    tool: str
    input_match: str | None = None

    def __str__(self) -> str:
        return self.tool + (f" with input matching {show_pattern(self.input_match)}" if self.input_match else "")

    def verified(self) -> "Wanted":
        required(self.tool)
        if self.input_match:
            compile_pattern(self.input_match)
        return self

    def matches(self, call: ToolCall) -> bool:
        if not same_tool(self.tool, call.name):
            return False
        return not self.input_match or any(occurs(self.input_match, text) for text in _spellings(call.arguments))


def _spellings(arguments: str) -> list[str]:
    """Agents space and escape their JSON differently, and that must not decide a check."""
    with suppress(ValueError, RecursionError):
        data = json.loads(arguments)
        return [json.dumps(data, ensure_ascii=False, separators=marks) for marks in ((",", ":"), (", ", ": "))]
    return [arguments]


@dataclass(frozen=True)
class _OnOneTool:
    name: str
    hint: str | None = None
    input_match: str | None = field(
        default=None, metadata={"description": "Count only the calls whose input, as JSON, matches this regex."}
    )

    def __post_init__(self) -> None:
        self._wanted.verified()

    @property
    def _wanted(self) -> Wanted:
        return Wanted(tool=self.name, input_match=self.input_match)

    @property
    def tools_named(self) -> tuple[str, ...]:
        return (self.name,)

    def _calls(self, transcript: Transcript) -> list[ToolCall]:
        """Agents load a skill in different ways, and a check on the `Skill` tool must see each load once."""
        calls = list(transcript.tool_calls)
        loads = " ".join(call.arguments for call in calls if same_tool("load_skill", call.name))
        for name in transcript.skills_used:
            if f'{name}"' not in loads:
                calls.append(ToolCall("load_skill", json.dumps({"skill": name})))
        return list(filter(self._wanted.matches, calls))


@dataclass(frozen=True)
class ToolUsed(_OnOneTool):
    """The agent called this tool. Agents' names for one tool, such as bash and shell, are taken alike."""

    kind: ClassVar[str] = "tool_used"
    min: int = field(default=1, metadata={"description": "The fewest calls. A refused call does not count."})
    max: int | None = field(default=None, metadata={"description": "The most calls. A refused call counts."})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min < 0 or (self.max is not None and self.max < self.min):
            raise ValueError(f"needs 0 <= min <= max, and min is {self.min}. For no call at all, use tool_not_used.")
        if self.min == 0 and self.max is None:
            raise ValueError("has min 0 and no max, so the check tests nothing. Add a max, or raise min.")

    def __repr__(self) -> str:
        """Stored fingerprints hold the form without the options."""
        plain = f"ToolUsed(name={self.name!r}, hint={self.hint!r})"
        options = (self.input_match, self.min, self.max)
        return plain if options == (None, 1, None) else f"{plain}{options}"

    @property
    def needs_a_call(self) -> bool:
        return self.min > 0

    def run(self, attempt: Attempt) -> CheckResult:
        calls = self._calls(attempt.transcript)
        expected = f"expected the agent to call {self._wanted}"
        if self.max is not None and len(calls) > self.max:
            return result(self, False, f"{expected} at most {plural(self.max, 'time')}")
        if self.min > 1:
            expected += f" at least {self.min} times"
        return result(self, sum(not call.refused for call in calls) >= self.min, expected)


class ToolNotUsed(_OnOneTool):
    """The agent did not call this tool, or try to."""

    kind = "tool_not_used"
    needs_a_call = False

    def run(self, attempt: Attempt) -> CheckResult:
        return result(self, not self._calls(attempt.transcript), f"expected the agent not to call {self._wanted}")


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


@dataclass(frozen=True, slots=True)
class SkillUsed:
    """true or false: whether the agent loads the skill under test. Or the name of a skill that it loads."""

    kind: ClassVar[str] = "skill_used"
    value: bool | str
    hint: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.value, str):
            text = required(self.value)
            object.__setattr__(self, "value", _WORDS.get(text.lower(), text))

    @property
    def expected(self) -> bool:
        return self.value is not False

    def subject(self, under_test: str | None) -> str | None:
        return self.value if isinstance(self.value, str) else under_test

    def run(self, attempt: Attempt) -> CheckResult:
        name = self.subject(attempt.skill)
        if name is None:
            raise RolloutError(f"{self.kind}: true or false needs a skill under test. Give --skill, or name one.")
        used = any(same_skill(name, loaded) for loaded in attempt.transcript.skills_used)
        reason = f"expected the agent {'to' if self.expected else 'not to'} load the skill {name}"
        if self.expected and not used:
            reason += f", and it loaded {listing(attempt.transcript.skills_used) or 'none'}"
        return result(self, used == self.expected, reason)


class SkillNotUsed(SkillUsed):
    """The name of a skill that the agent does not load, or true for the skill under test."""

    kind = "skill_not_used"

    @property
    def expected(self) -> bool:
        return self.value is False


@dataclass(frozen=True, slots=True)
class SkillChosen(SkillUsed):
    """Whether the named skill is the first that the agent loads. That is its choice, and the rollout ends there."""

    wanted: bool = True
    meant_for: str | None = None
    """The skill whose query this is, where that is another."""

    @property
    def expected(self) -> bool:
        return self.wanted

    def run(self, attempt: Attempt) -> CheckResult:
        first = replace(attempt.transcript, skills_used=attempt.transcript.skills_used[:1])
        found = SkillUsed.run(self, replace(attempt, transcript=first))
        if found.passed or self.meant_for is None:
            return found
        return replace(found, reason=f"{found.reason}, since the query is for {self.meant_for}")


def wanted_by(task: Task) -> str | None:
    """The skill that a library's query is for. None for a near miss."""
    return next((str(check.value) for check in task.checks if isinstance(check, SkillChosen) and check.wanted), None)
