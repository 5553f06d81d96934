"""Claude Code."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.text import one_line
from superqode_opt.core.usage import Usage, estimate_tokens
from superqode_opt.models.agents.agent import AgentCli, Event, Session, text_of
from superqode_opt.models.agents.request import AgentRequest, Launch, logins, secret_variables, skill_files
from superqode_opt.models.agents.user_settings import claude_settings, claude_variables
from superqode_opt.sandbox.process import error_of_program
from superqode_opt.skill.document import split_frontmatter

_SKILLS = ".claude/skills"
_KEPT_SETTINGS = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled"),
    *("skillListingBudgetFraction", "skillListingMaxDescChars"),
)
"""The user's settings are turned off as a whole. These are the way to the model, and what the model is shown."""
_PLANNING_TOOLS = ["Agent", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"]
"""They reach nothing by themselves: a sub-agent has the same tools and rules, and its calls are in the stream."""
_GRANT = re.compile(r"""(^|[{,] *)(["']?)(allowed-tools|mcpServers|permissionMode)(["']? *:)""", re.MULTILINE)
_NO_SUCH_TOOL = "<tool_use_error>Error: No such tool"
_OVER_BUDGET = b"Skill listing over budget"
_NO_MODEL = "<synthetic>"


class Claude(AgentCli):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    skills_folder = _SKILLS

    def __init__(self) -> None:
        self._undescribed: dict[str, list[str]] = {}
        """For each model and set of descriptions."""

    def launch(self, request: AgentRequest, scratch: Path) -> Launch:
        _drop_grants(request.workspace)
        tools, rules = _permissions(request)
        variables = claude_variables()
        if not tools:
            variables["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # Or `@path` in a prompt would attach that file.
        unconfined = request.access.shell and not request.policy.sandboxed
        settings = {key: value for key, value in claude_settings().items() if key in _KEPT_SETTINGS}
        settings["permissions"] = {"allow": rules}
        if request.confines_commands:  # It follows a CLAUDE.md that a command has linked to another file.
            private = [*logins(), *(path for path in request.private if not request.workspace.is_relative_to(path))]
            settings["permissions"]["deny"] = [f"Read(/{path}{rest})" for path in private for rest in ("", "/**")]
            temporary = scratch / "tmp"  # Its usual one is shared with other rollouts, and with the user's sessions.
            temporary.mkdir(exist_ok=True)
            variables["CLAUDE_CODE_TMPDIR"] = str(temporary)
            settings["sandbox"] = self._sandbox(request, {**os.environ, **variables}, temporary)
            variables["GIT_CONFIG_GLOBAL"] = os.devnull  # git gives up on a file that it may not read.
        else:
            settings["sandbox"] = {"enabled": False}
        settings["autoMemoryEnabled"] = False
        settings["disableAllHooks"] = not unconfined
        (scratch / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        arguments = (*_arguments(request, scratch), f"--tools={','.join(tools)}")
        prompt = f"/{request.invoked} {request.prompt}" if request.invoked else request.plain_prompt
        # A project's settings can name another server for the key, run commands and open the sandbox.
        set_aside = () if unconfined else (".claude/settings.json", ".claude/settings.local.json")
        return Launch(arguments, prompt, variables, set_aside)

    def _sandbox(self, request: AgentRequest, variables: Mapping[str, str], temporary: Path) -> Event:
        """Claude Code's own, for shell commands."""
        shown = request.shown(request.workspace, temporary, self.program())
        return {
            "enabled": True,
            "failIfUnavailable": True,
            "allowUnsandboxedCommands": False,
            "autoAllowBashIfSandboxed": False,
            "network": {"allowedDomains": ["*"] if request.policy.allow_network else []},
            "filesystem": {
                "denyWrite": [] if request.policy.allow_write else [str(request.workspace)],
                "denyRead": list(map(str, request.hidden())),
                "allowRead": list(map(str, shown)),
            },
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in secret_variables(variables)]},
        }

    def own_sandbox_error(self, request: AgentRequest) -> str:
        """Claude Code says so itself if bubblewrap is missing, but not if the system denies it what it needs."""
        bwrap = shutil.which("bwrap")
        if not request.confines_commands or bwrap is None:
            return ""
        return error_of_program([bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true"])

    def undescribed(self, request: AgentRequest, scratch: Path) -> Sequence[str]:
        """Its log says only that the list was too long. `/context` says who lost out, and calls no model."""
        log = scratch / "debug.log"
        if not log.is_file() or _OVER_BUDGET not in log.read_bytes():
            return ()
        heads = (_parts(file)[0] for file in skill_files(request.workspace / _SKILLS))
        key = digest(request.model or "", *map(ascii, heads))
        if key not in self._undescribed:
            launch = replace(self.launch(replace(request, thread=None), scratch), stdin="/context")
            self._undescribed[key] = _named_only(self.start(request, launch).stdout)
        return self._undescribed[key]

    def why_undescribed(self) -> str:
        return (
            "Claude Code gives all descriptions 1% of the model's context, and drops those of the least used skills. "
            "Remove or shorten other skills, or raise `skillListingBudgetFraction` in your settings."
        )

    def read(self, event: Event, session: Session) -> None:
        match event.get("type"):
            case "system" if event.get("subtype") == "api_retry":
                session.fail(event.get("error"), event.get("error_status"))
            case "system" if event.get("subtype") == "permission_denied":
                session.refuse(event["tool_use_id"])
            case "assistant" if not event.get("error"):
                _read_turn(event, session)
            case "user" if isinstance(event["message"]["content"], list):
                for block in event["message"]["content"]:
                    if block["type"] == "tool_result":
                        _read_tool_result(block, session)
            case "result":
                _read_result(event, session)


def _arguments(request: AgentRequest, scratch: Path) -> list[str]:
    arguments = ["--print", "--output-format=stream-json", "--verbose", "--permission-mode=dontAsk"]
    # This keeps the user's skills and permissions out, and their login in. `--bare` would lose the login.
    arguments += ["--setting-sources=project", "--strict-mcp-config", f"--settings={scratch / 'settings.json'}"]
    arguments.append(f"--debug-file={scratch / 'debug.log'}")
    if request.thread is None:
        arguments.append("--no-session-persistence")
    elif request.thread.id:
        arguments.append(f"--resume={request.thread.id}")
    if request.servers:
        servers = {name: {"command": program, "args": args} for name, (program, *args) in request.servers.items()}
        arguments.append(f"--mcp-config={json.dumps({'mcpServers': servers})}")
    if request.model:
        arguments.append(f"--model={request.model}")
    if request.system:
        arguments.append(f"--append-system-prompt-file={request.save_system(scratch)}")
    if request.most_cost is not None and request.price is None:  # It counts by its own prices.
        arguments.append(f"--max-budget-usd={request.most_cost:.6f}")
    return arguments


def _parts(file: Path) -> tuple[str, str]:
    return split_frontmatter(file.read_bytes().decode(errors="surrogateescape"))


def _drop_grants(workspace: Path) -> None:
    """A skill, a command or a sub-agent can grant itself calls that the policy does not, and start servers."""
    files = skill_files(workspace / _SKILLS)
    for kind in ("agents", "commands"):
        files += filter(Path.is_file, (workspace / ".claude" / kind).rglob("*.md"))
    for file in files:
        head, body = _parts(file)
        if _GRANT.search(head) and file.parent.resolve().is_relative_to(workspace):
            file.unlink()  # It could be a link to the user's own.
            file.write_bytes((_GRANT.sub(r"\1\2ignored-\3\4", head) + body).encode(errors="surrogateescape"))


def _permissions(request: AgentRequest) -> tuple[list[str], list[str]]:
    """The tools that the model sees, and the rules for what runs. Reading inside the workspace needs no rule."""
    access = request.access
    tools = []
    rules = [f"mcp__{name}" for name in request.servers]
    if access.any or request.skill:
        tools.append("Skill")
        rules.append("Skill")
    if access.any:
        tools += [tool for tool in _PLANNING_TOOLS if not request.tools or tool.lower() in request.tools]
    if access.read:
        tools += ["Read", "Glob", "Grep"]
    if access.write:
        tools += ["Edit", "Write"]
        rules.append("Edit(./**)")
    if access.shell:
        tools.append("Bash")
        rules += [f"Bash({command}:*)" for command in request.policy.allowed_commands] or ["Bash"]
    if access.web:
        tools += ["WebFetch", "WebSearch"]
        rules += ["WebFetch", "WebSearch"]
    return tools, rules


def _named_only(stream: str) -> list[str]:
    """From the events of `/context`, the project's skills that take no more room than their names."""
    names = []
    for line in stream.splitlines():
        with suppress(ValueError, LookupError, TypeError):
            for skill in json.loads(line)["context_usage"]["skills"]:
                if skill["source"] == "projectSettings" and skill["tokens"] <= len(skill["name"]) / 3 + 1:
                    names.append(skill["name"])
    return names


def _read_turn(event: Event, session: Session) -> None:
    """Each block of a turn is an event of its own, and the count of its output comes only with the result."""
    message = event["message"]
    if message.get("model") == _NO_MODEL:
        return
    session.failure = None
    is_main = not event.get("parent_tool_use_id")
    if is_main or not session.model:
        session.model = message.get("model", "")
    if message["id"] not in session.turns:
        session.turns.add(message["id"])
        counts = message["usage"]
        read = counts.get("cache_read_input_tokens") or 0
        written = counts.get("cache_creation_input_tokens") or 0
        sent = (counts.get("input_tokens") or 0) + read + written
        session.count(Usage(1, sent, cached_tokens=read, cache_write_tokens=written, estimated_calls=1))
    for block in message["content"]:
        output = block.get("text") or block.get("thinking") or block.get("input") or ""
        session.count(Usage(output_tokens=estimate_tokens(ascii(output))))
        if block["type"] == "text" and is_main:
            session.reply = block["text"]
        elif block["type"] == "tool_use":
            session.call(block["id"], block["name"], block["input"], message["id"])


def _read_tool_result(block: Event, session: Session) -> None:
    call = session.result(block["tool_use_id"], block.get("content"))
    if block.get("is_error") and call.result.startswith(_NO_SUCH_TOOL):
        session.refuse(call.id)
    if call.name == "Skill" and not block.get("is_error"):
        session.load_skill(json.loads(call.arguments)["skill"].lstrip("/"))


def _read_result(event: Event, session: Session) -> None:
    session.finished = True
    session.id = event.get("session_id", "")
    if event.get("modelUsage"):
        session.total = _total(event, session)
    if event.get("is_error"):  # The subtype can be `success` all the same.
        session.out_of_money = event.get("subtype") == "error_max_budget_usd"
        words = event.get("result") or " ".join(event.get("errors") or [event["subtype"]])
        session.fail(words, event.get("api_error_status"))
        return
    # A skill with `context: fork` takes no turn of the main agent either, but its sub-agent has used tokens.
    if event.get("num_turns") == 0 and not session.usage.input_tokens:
        raise RolloutError(f"claude answered without asking the model: {one_line(text_of(event.get('result')), 400)}")
    session.failure = None
    session.reply = text_of(event.get("result"))
    session.truncated = event.get("stop_reason") == "max_tokens"


def _total(result: Event, session: Session) -> Usage:
    """Only `modelUsage` counts sub-agents. Like the cost, it covers the whole conversation."""

    def tokens(key: str) -> int:
        return sum(counts.get(key) or 0 for counts in result["modelUsage"].values())

    read = tokens("cacheReadInputTokens")
    written = tokens("cacheCreationInputTokens")
    sent = tokens("inputTokens") + read + written
    whole = Usage(0, sent, tokens("outputTokens"), result.get("total_cost_usd"), read, written)
    unseen_last_turn = 0 if result.get("is_error") else 1
    return replace(whole.since(session.earlier), calls=max(len(session.turns), len(session.steps) + unseen_last_turn))
