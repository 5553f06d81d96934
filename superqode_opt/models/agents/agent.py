"""Running an agent CLI on one request, and following what its events tell."""

import json
import math
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from superqode_opt.core.errors import CallError, FatalError, InputError, RolloutError, UnavailableError
from superqode_opt.core.secrets import hide_keys, keys_in, last_words
from superqode_opt.core.text import dollars, has_loaded, trim
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.request import AgentRequest, Launch, set_aside, skill_files
from superqode_opt.models.base import Model
from superqode_opt.models.failures import Refusal, error_of, sandbox_failure
from superqode_opt.models.prices import with_cost
from superqode_opt.sandbox.process import ProcessResult, require_posix, run_process
from superqode_opt.skill.snapshot import Snapshot

Event = dict[str, Any]
_OnLine = Callable[[str], bool]

# One 401 may only mean that a login is due for renewal, but some agents retry a bad key for minutes.
_MOST_FATAL_REFUSALS = 3
_RESULT_LIMIT = 20_000
_SKILL_FILE = re.compile(r"\.(?:agents|claude|opencode|pi)/skills/([^/*]{1,255})/SKILL\.md")
_NAME_LINE = re.compile(r"""\bname: *["']?([\w.-]+)""")
_SANDBOX_ERROR = re.compile(r"(?:Exit code \d+\s+)?(bwrap: .*)")


class AgentCli(ABC):
    """A subclass says how its agent is started, and reads its events."""

    name: str
    package: str
    """Its name on npm."""
    skills_folder: str
    """Where in the workspace it looks for skills."""
    loads_when_invoked = True
    """It puts a skill that the user calls by name into the prompt, with no event to say so."""

    @abstractmethod
    def launch(self, request: AgentRequest, scratch: Path) -> Launch:
        """`scratch` is a folder outside the workspace, for files that last as long as the run."""

    @abstractmethod
    def read(self, event: Event, session: "Session") -> None: ...

    def read_log(self, line: str, session: "Session") -> None:  # noqa: B027 (most events say all)
        """Takes what the events leave out from a line of stderr."""

    def own_sandbox_error(self, request: AgentRequest) -> str:
        """What the agent's own sandbox says if it cannot start, where this request would use it."""
        return ""

    def is_manual_only(self, skill: Snapshot) -> bool:
        """Whether the agent has a switch of its own, which keeps this skill for a user to call by name."""
        return False

    def hides_all_descriptions(self) -> bool:
        return False

    def undescribed(self, request: AgentRequest, scratch: Path) -> Sequence[str]:
        """After a run, the skills that the agent listed by their names alone."""
        return self.installed(request) if self.hides_all_descriptions() else ()

    def why_undescribed(self) -> str:
        """The cause, and what mends it."""
        return ""

    def installed(self, request: AgentRequest) -> list[str]:
        return [file.parent.name for file in skill_files(request.workspace / self.skills_folder)]

    def program(self) -> Path:
        require_posix()
        if found := shutil.which(self.name):
            return Path(found).absolute()
        raise InputError(f"{self.name} is not on PATH. Install it with `npm install -g {self.package}`, and log in.")

    def run(self, request: AgentRequest) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError, with what was paid, where there is no answer."""
        request = replace(request, workspace=request.workspace.resolve())
        if words := self.own_sandbox_error(request):
            raise sandbox_failure(self.name, words)
        with TemporaryDirectory(prefix="superqode-opt-agent-") as scratch:
            launch = self.launch(request, Path(scratch))
            session = Session(self, request, keys_in({**os.environ, **launch.variables}))
            try:
                transcript = session.conclude(self.start(request, launch, session.follow, session.follow_log))
            except CallError as error:
                error.usage = session.usage
                raise
            transcript = replace(transcript, undescribed=tuple(self.undescribed(request, Path(scratch))))
        if request.thread:
            request.thread.id = session.id
            request.thread.usage += transcript.usage
        return transcript

    def start(
        self, request: AgentRequest, launch: Launch, on_line: _OnLine | None = None, on_log: _OnLine | None = None
    ) -> ProcessResult:
        try:
            with set_aside(request.workspace, launch.set_aside, self.skills_folder):
                return run_process(
                    [str(self.program()), *launch.arguments],
                    cwd=request.workspace,
                    # OpenCode follows PWD, not the working directory.
                    env={**os.environ, "PWD": str(request.workspace), "NO_COLOR": "1", **launch.variables},
                    stdin=launch.stdin,
                    timeout=request.timeout,
                    on_line=on_line,
                    on_error_line=on_log,
                )
        except OSError as error:
            raise FatalError(f"{self.name} cannot be started: {error.strerror}.") from None


class Session:
    """What one run's events have told so far. It says when to end the run, and what came of it."""

    def __init__(self, agent: AgentCli, request: AgentRequest, keys: list[str]) -> None:
        self._agent = agent
        self._request = request
        self._keys = keys
        self._installed = agent.installed(request)
        self._refusals_in_a_row = 0
        self._sandbox_error = ""
        self._calls: dict[str, ToolCall] = {}
        self._skills: list[str] = []
        self.earlier = request.thread.usage if request.thread else Usage()
        """Of the conversation's earlier runs, which some agents count again."""
        self.id = ""
        self.model = ""
        """The one that answered."""
        self.reply = ""
        self.answers: list[str] = []
        """Messages to the user that came before the reply, and are part of it."""
        self.counted = Usage()
        """Of the model's calls, as they came. It is all there is for a run that is ended early."""
        self.total: Usage | None = None
        """The agent's own sum, at the end."""
        self.truncated = False
        self.finished = False
        """The agent said that its turn is over."""
        self.out_of_money = False
        self.failure: Refusal | None = None
        """The provider's last refusal, unless an answer has come since. Status 0 where the agent gave none."""
        self.logged_error = ""
        """The last one on stderr, for an agent that leaves causes out of its events."""
        self.turns: set[str] = set()
        """The ids of the model's turns."""
        self.steps: set[str] = set()
        """Those of them that called a tool."""
        if request.invoked and agent.loads_when_invoked:
            self.load_skill(request.invoked)

    @property
    def usage(self) -> Usage:
        total = self.total
        if total is None or (total.cost is None and self.counted.input_tokens >= total.input_tokens):
            return self.counted  # Single calls show which of them had a long context's price.
        return self._priced(total)

    def count(self, usage: Usage) -> None:
        self.counted += self._priced(usage)

    def call(self, call_id: str, name: str, arguments: object, step: str | None) -> None:
        """What was taken for the reply so far turns out to be a remark on the way."""
        if step is not None:
            self.steps.add(step)
        self._calls[call_id] = ToolCall(name, json.dumps(arguments, ensure_ascii=False), id=call_id, said=self.reply)
        self.reply = ""

    def result(self, call_id: str, content: object) -> ToolCall:
        text = text_of(content)
        call = replace(self._calls[call_id], result=trim(text, _RESULT_LIMIT))
        self._calls[call_id] = call
        if (found := _SANDBOX_ERROR.match(text)) and "bwrap" not in call.arguments:
            self._sandbox_error = found[1]
        # An agent can load a skill by reading its file, and some have no other way. Naming the file is not enough.
        if "SKILL.md" in call.arguments and "description:" in text:
            # The path may start in another folder. Several unnamed files at once are a listing, and no choice.
            shown = [name for name in dict.fromkeys(_NAME_LINE.findall(text)) if name in self._installed]
            chosen = [name for name in shown if len(shown) == 1 or name in call.arguments]
            for name in _SKILL_FILE.findall(call.arguments) or chosen:
                self.load_skill(name)
        return call

    def refuse(self, call_id: str) -> None:
        """The agent did not run this call: it has no such tool, or its rules forbid it."""
        if call_id in self._calls:
            self._calls[call_id] = replace(self._calls[call_id], refused=True)

    def load_skill(self, name: str) -> None:
        if name and name not in self._skills:
            self._skills.append(name)

    def fail(self, message: object, status: object = None) -> None:
        self._refusals_in_a_row = self._refusals_in_a_row + 1 if self.failure else 1
        self.failure = Refusal(status if isinstance(status, int) else 0, str(message))

    def follow(self, line: str) -> bool:
        """Read a line of stdout, and say whether the run should end."""
        try:
            event = json.loads(hide_keys(line, self._keys))
        except (ValueError, RecursionError):
            return False  # Wrappers and plug-ins print lines of their own.
        try:
            if isinstance(event, dict):
                self._agent.read(event, self)
        except (LookupError, TypeError, AttributeError) as error:
            raise RolloutError(
                f"{self._agent.name} sent a {event.get('type')!r} event of an unknown shape ({error!r}). "
                "docs/agents.md names the versions that are known to work."
            ) from None
        return self._should_stop()

    def follow_log(self, line: str) -> bool:
        self._agent.read_log(hide_keys(line, self._keys), self)
        return self._should_stop()

    def conclude(self, result: ProcessResult) -> Transcript:
        if self._sandbox_error:
            raise sandbox_failure(self._agent.name, self._sandbox_error)
        reply = "\n\n".join(filter(None, (*self.answers, self.reply)))
        calls = tuple(self._calls.values())
        transcript = Transcript(reply, self.usage, self.truncated, calls, tuple(self._skills), model=self.model)
        if has_loaded(self._request.stop_when_used, self._skills):
            return transcript
        if self._is_out_of_steps():
            return replace(transcript, reply="", out_of_turns=True)
        if self._is_out_of_money():
            raise RolloutError(
                f"{self._agent.name} was stopped at {dollars(self._request.most_cost)}, the most for one rollout under "
                "a cost cap. Set a higher model_policy.config.max_rollout_cost in the harness spec."
            )
        has_crashed = result.code and not result.stopped
        if self.failure or has_crashed or not self.finished:  # pi exits 0 after a 401.
            raise self._error(result)
        return transcript

    def _error(self, result: ProcessResult) -> CallError:
        name = self._agent.name
        logged = self.logged_error
        cause = error_of(name, Refusal(0, logged))
        if self.failure and (self.failure.status or not isinstance(cause, FatalError)):
            return error_of(name, self.failure)
        if logged and isinstance(cause, FatalError | UnavailableError):
            return cause
        if result.timed_out:
            earlier = f" Before that, {cause}" if logged else ""
            return RolloutError(f"{name} did not finish in {self._request.timeout:g} s.{earlier}")
        log = "\n".join(line for line in hide_keys(result.stderr, self._keys).splitlines() if " INFO " not in line)
        return error_of(name, Refusal(0, f"exit code {result.code} with no answer: {logged or last_words(log)}"))

    def _priced(self, usage: Usage) -> Usage:
        """An agent's cost is no bill. It comes from the agent's own table, which the spec's price outranks."""
        asked = Model(self._agent.name, self._request.model or "", price=self._request.price)
        if asked.price:
            usage = replace(usage, cost=None)
        usage = with_cost(replace(asked, name=self.model or asked.name), usage)
        return with_cost(asked, usage) if usage.cost is None else usage

    def _should_stop(self) -> bool:
        if self._sandbox_error or has_loaded(self._request.stop_when_used, self._skills):
            return True
        if self._is_out_of_steps() or self._is_out_of_money():
            return True
        if self.failure is None or self._refusals_in_a_row < _MOST_FATAL_REFUSALS:
            return False
        return isinstance(error_of(self._agent.name, self.failure), FatalError)

    def _is_out_of_steps(self) -> bool:
        return len(self.steps) > (self._request.max_iterations or math.inf)

    def _is_out_of_money(self) -> bool:
        if self._request.most_cost is None or self.finished:
            return self.out_of_money
        return (self.earlier.cost or 0.0) + (self.counted.cost or 0.0) >= self._request.most_cost


def text_of(content: object) -> str:
    """The text of a message's content, which is text itself or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return str(content or "")
