"""Claude Code."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.text import one_line
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.agent import AgentCli
from superqode_opt.models.agents.base import AgentRequest, Launch, credential_files, secret_variables
from superqode_opt.models.agents.session import Event, Session, text_of
from superqode_opt.models.agents.workspace_files import skill_files
from superqode_opt.skill.document import split_frontmatter

_SKILLS = ".claude/skills"
_LOGIN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "model")
_INPUT_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_NO_SUCH_TOOL = "<tool_use_error>Error: No such tool"


def _launch(request: AgentRequest, scratch: Path) -> Launch:
    _drop_grants(request)
    tools, rules = _permissions(request)
    users = _user_settings()
    settings = {key: users[key] for key in _LOGIN_SETTINGS if key in users}
    variables = {name: str(value) for name, value in (users.get("env") or {}).items()}
    settings["permissions"] = {"allow": rules}
    settings["sandbox"] = _sandbox(request, {**os.environ, **variables})
    settings["autoMemoryEnabled"] = False
    settings["disableAllHooks"] = not _runs_unconfined(request)
    (scratch / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
    arguments = ["--print", "--output-format=stream-json", "--verbose"]
    if request.thread is None:
        arguments.append("--no-session-persistence")
    elif request.thread.id:
        arguments.append(f"--resume={request.thread.id}")
    if request.servers:
        servers = {name: {"command": program, "args": args} for name, (program, *args) in request.servers.items()}
        arguments.append(f"--mcp-config={json.dumps({'mcpServers': servers})}")
    # This keeps the user's skills and permissions out, and their login in. `--bare` would lose the login.
    arguments += ["--setting-sources=project", "--strict-mcp-config", f"--settings={scratch / 'settings.json'}"]
    arguments += ["--permission-mode=dontAsk", f"--tools={','.join(tools)}"]
    if request.model:
        arguments.append(f"--model={request.model}")
    if request.system:
        arguments.append(f"--append-system-prompt-file={request.save_system(scratch)}")
    if not tools:
        variables["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # Or `@path` in a prompt would attach that file.
    prompt = f"/{request.invoked} {request.prompt}" if request.invoked else request.plain_prompt
    # A project's settings can name another server for the key, run commands and open the sandbox.
    set_aside = () if _runs_unconfined(request) else (".claude/settings.json", ".claude/settings.local.json")
    return Launch(tuple(arguments), prompt, variables, set_aside)


def _runs_unconfined(request: AgentRequest) -> bool:
    return request.access.shell and not request.policy.sandboxed


def _drop_grants(request: AgentRequest) -> None:
    """A skill, a command or a sub-agent can grant itself calls that the policy does not, and start servers."""
    grant = re.compile(r"""(^|[{,] *)(["']?)(allowed-tools|mcpServers|permissionMode)(["']? *:)""", re.MULTILINE)
    others = [file for kind in ("agents", "commands") for file in (request.workspace / ".claude" / kind).rglob("*.md")]
    for file in (*skill_files(request.workspace / _SKILLS), *filter(Path.is_file, others)):
        head, body = split_frontmatter(file.read_bytes().decode(errors="surrogateescape"))
        if grant.search(head) and file.parent.resolve().is_relative_to(request.workspace):
            file.unlink()  # It could be a link to the user's own.
            file.write_bytes((grant.sub(r"\1\2ignored-\3\4", head) + body).encode(errors="surrogateescape"))


def _user_settings() -> Event:
    """They are turned off as a whole, but some users' way to the model is among them."""
    file = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    try:
        return dict(json.loads(file.read_bytes().strip() or "{}")) if file.is_file() else {}
    except (OSError, ValueError, TypeError) as error:
        raise FatalError(f"{file} cannot be read, and may hold Claude Code's login: {error}") from None


def _sandbox(request: AgentRequest, variables: Mapping[str, str]) -> Event:
    """Claude Code's own, for shell commands."""
    if not request.confines_commands:
        return {"enabled": False}
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
        "network": {"allowedDomains": ["*"] if request.policy.allow_network else []},
        "filesystem": {"denyWrite": [] if request.policy.allow_write else [str(request.workspace)]},
        "credentials": {
            "envVars": [{"name": name, "mode": "deny"} for name in secret_variables(variables)],
            "files": [{"path": str(path), "mode": "deny"} for path in credential_files()],
        },
    }


def _permissions(request: AgentRequest) -> tuple[list[str], list[str]]:
    """The tools that the model sees, and the rules for what runs. Reading inside the workspace needs no rule."""
    access, commands = request.access, request.policy.allowed_commands
    kinds = [
        (access.any or request.skill, ["Skill"], ["Skill"]),
        (access.read, ["Read", "Glob", "Grep"], []),
        (access.write, ["Edit", "Write"], ["Edit(./**)"]),
        (access.shell, ["Bash"], [f"Bash({command}:*)" for command in commands] or ["Bash"]),
        (access.web, ["WebFetch", "WebSearch"], ["WebFetch", "WebSearch"]),
        (True, [], [f"mcp__{name}" for name in request.servers]),
    ]
    granted = [(tools, rules) for allowed, tools, rules in kinds if allowed]
    return [tool for tools, _ in granted for tool in tools], [rule for _, rules in granted for rule in rules]


def _read(event: Event, session: Session) -> None:
    match event.get("type"):
        case "system" if event.get("subtype") == "api_retry":
            session.fail(event.get("error"), event.get("error_status"))
        case "system" if event.get("subtype") == "permission_denied":
            session.refuse(event["tool_use_id"])
        case "assistant" if not event.get("error"):
            _read_turn(event["message"], session)
        case "user" if isinstance(event["message"]["content"], list):
            for block in event["message"]["content"]:
                if block["type"] == "tool_result":
                    _read_tool_result(block, session)
        case "result":
            _read_result(event, session)


def _read_turn(message: Event, session: Session) -> None:
    session.failure = None
    if message["id"] not in session.steps:
        session.usage += _usage(message["usage"], 1)
    for block in message["content"]:
        if block["type"] == "tool_use":
            session.call(block["id"], block["name"], block["input"], message["id"])


def _read_tool_result(block: Event, session: Session) -> None:
    call = session.result(block["tool_use_id"], block.get("content"))
    if block.get("is_error") and call.result.startswith(_NO_SUCH_TOOL):
        session.refuse(call.id)
    if call.name == "Skill" and not block.get("is_error"):
        session.load_skill(json.loads(call.arguments)["skill"].lstrip("/"))


def _read_result(event: Event, session: Session) -> None:
    session.finished, session.id = True, event.get("session_id", "")
    if event.get("is_error"):  # The subtype can be `success` all the same.
        words = event.get("result") or " ".join(event.get("errors") or [event["subtype"]])
        session.fail(words, event.get("api_error_status"))
        return
    if event.get("num_turns") == 0:  # Such as when a !`command` line of an invoked skill fails.
        raise RolloutError(f"claude answered without asking the model: {one_line(text_of(event.get('result')), 400)}")
    session.failure = None
    session.reply = text_of(event.get("result"))
    session.truncated = event.get("stop_reason") == "max_tokens"
    cost = event.get("total_cost_usd")
    if cost is not None:  # Unlike the tokens, it covers the whole conversation.
        cost = max(cost - (session.earlier.cost or 0.0), 0.0)
    session.usage = _usage(event["usage"], len(session.steps) + 1, cost)


def _usage(counts: Event, calls: int, cost: float | None = None) -> Usage:
    return Usage(calls, sum(counts.get(key) or 0 for key in _INPUT_KEYS), counts.get("output_tokens") or 0, cost)


CLAUDE = AgentCli("claude", "@anthropic-ai/claude-code", _SKILLS, _launch, _read)
