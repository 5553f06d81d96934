"""Claude Code."""

import json
from pathlib import Path

from superqode_opt.backends.agents.agent import AgentCli
from superqode_opt.backends.agents.base import AgentRequest, Launch
from superqode_opt.backends.agents.session import Event, Session, text_of
from superqode_opt.core.usage import Usage

_INPUT_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def _launch(request: AgentRequest, scratch: Path) -> Launch:
    tools, rules = _permissions(request)
    arguments = ["--print", "--output-format=stream-json", "--verbose", "--no-session-persistence"]
    # This keeps the user's skills and permissions out, and their login in. `--bare` would lose the login.
    arguments += ["--setting-sources=project", "--strict-mcp-config"]
    arguments += ["--permission-mode=dontAsk", f"--tools={','.join(tools)}"]
    arguments += ["--settings", json.dumps({"permissions": {"allow": rules}, "autoMemoryEnabled": False})]
    if request.model:
        arguments.append(f"--model={request.model}")
    if request.system:
        (scratch / "system.md").write_text(request.system, encoding="utf-8", errors="replace")
        arguments.append(f"--append-system-prompt-file={scratch / 'system.md'}")
    return Launch(tuple(arguments), request.prompt)


def _permissions(request: AgentRequest) -> tuple[list[str], list[str]]:
    """The tools that the model sees, and the rules for what runs. Reading inside the workspace needs no rule."""
    access, commands = request.access, request.policy.allowed_commands
    kinds = [
        (access.any or request.skill, ["Skill"], ["Skill"]),
        (access.read, ["Read", "Glob", "Grep"], []),
        (access.write, ["Edit", "Write"], ["Edit(./**)"]),
        (access.shell, ["Bash"], [f"Bash({command}:*)" for command in commands] or ["Bash"]),
        (access.web, ["WebFetch", "WebSearch"], ["WebFetch", "WebSearch"]),
    ]
    granted = [(tools, rules) for allowed, tools, rules in kinds if allowed]
    return [tool for tools, _ in granted for tool in tools], [rule for _, rules in granted for rule in rules]


def _read(event: Event, session: Session) -> None:
    match event.get("type"):
        case "system" if event.get("subtype") == "api_retry":
            session.fail(event.get("error"), event.get("error_status"))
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
    if call and not block.get("is_error"):
        if call.name == "Skill":
            session.load_skill(json.loads(call.arguments)["skill"].lstrip("/"))
        elif call.name in ("Read", "Bash"):
            session.read_paths(call.arguments)


def _read_result(event: Event, session: Session) -> None:
    session.finished = True
    if event.get("is_error"):  # The subtype can be `success` all the same.
        session.fail(event.get("result") or event.get("errors") or event["subtype"], event.get("api_error_status"))
        return
    session.failure = None
    session.reply = text_of(event.get("result"))
    session.truncated = event.get("stop_reason") == "max_tokens"
    session.usage = _usage(event["usage"], len(session.steps) + 1, event.get("total_cost_usd"))


def _usage(counts: Event, calls: int, cost: float | None = None) -> Usage:
    return Usage(calls, sum(counts.get(key) or 0 for key in _INPUT_KEYS), counts.get("output_tokens") or 0, cost)


CLAUDE = AgentCli("claude", "@anthropic-ai/claude-code", ".claude/skills", _launch, _read)
