"""Codex."""

import json
import os
from pathlib import Path

from superqode_opt.backends.agents.agent import AgentCli
from superqode_opt.backends.agents.base import AgentRequest, Launch
from superqode_opt.backends.agents.session import Event, Session
from superqode_opt.core.usage import Usage

_TOOL_ITEMS = {"command_execution": "shell", "file_change": "apply_patch", "web_search": "web_search"}


def _launch(request: AgentRequest, scratch: Path) -> Launch:
    access = request.access
    settings = {
        "approval_policy": '"never"',
        "web_search": '"live"' if access.web else '"disabled"',
        "sandbox_workspace_write.network_access": json.dumps(request.policy.allow_network),
        "features.omit_skill_descriptions": "false",
        "features.shell_tool": json.dumps(access.read or access.shell),
        "skills.config": _without_home_skills(),
    }
    if request.system:
        settings["developer_instructions"] = _toml(request.system)
    arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", f"--sandbox={_sandbox(request)}"]
    arguments += [f"--config={key}={value}" for key, value in settings.items()]
    if request.model:
        arguments.append(f"--model={request.model}")
    return Launch((*arguments, "-"), request.prompt)


def _sandbox(request: AgentRequest) -> str:
    if not request.access.write:
        return "read-only"
    return "danger-full-access" if request.policy.sandbox == "none" else "workspace-write"


def _without_home_skills() -> str:
    """Codex lists every skill that it finds, two of one name included, and can turn them off only by path."""
    roots = [Path.home() / ".agents", Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")]
    files = [file for root in roots for depth in range(1, 4) for file in root.glob(f"skills/{'*/' * depth}SKILL.md")]
    entries = [f"{{path={_toml(str(file))},enabled=false}}" for file in files]
    return "[" + ",".join(entries) + "]"


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _read(event: Event, session: Session) -> None:
    match event.get("type"):
        case "item.completed":
            _read_item(event["item"], session)
        case "error":
            session.fail(event["message"])
        case "turn.failed":
            session.fail(event["error"]["message"])
        case "turn.completed":
            session.finished, session.failure = True, None
            session.usage = Usage(
                len(session.steps) + 1, event["usage"]["input_tokens"], event["usage"]["output_tokens"]
            )


def _read_item(item: Event, session: Session) -> None:
    if item["type"] == "agent_message":
        session.reply, session.failure = item["text"], None
    elif name := _TOOL_ITEMS.get(item["type"]) or item.get("tool"):
        session.failure = None
        session.usage += Usage(calls=1)  # Tokens are told only when the turn ends.
        arguments = {key: item[key] for key in ("command", "changes", "query", "arguments") if key in item}
        session.call(item["id"], name, arguments, item["id"])
        session.result(item["id"], item.get("aggregated_output") or item.get("status"))
        if item.get("aggregated_output") and item.get("exit_code") == 0:
            session.read_paths(item["command"])


CODEX = AgentCli("codex", "@openai/codex", ".agents/skills", _launch, _read)
