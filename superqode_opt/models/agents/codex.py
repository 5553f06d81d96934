"""Codex."""

import json
import os
import tomllib
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.agent import AgentCli
from superqode_opt.models.agents.base import AgentRequest, Launch, credential_files, secret_variables
from superqode_opt.models.agents.session import Event, Session
from superqode_opt.models.agents.workspace_files import skill_files

_LONGEST_SETTING = 100_000  # Linux takes 128 KiB in one argument.
# Tools that no policy grants, a skill list that is only names, and waiting for the network without end.
_FEATURES_OFF = (
    *("apps", "plugins", "multi_agent", "image_generation", "browser_use", "computer_use", "goals", "memories"),
    *("shell_snapshot", "skill_mcp_dependency_install"),
    *("omit_skill_descriptions", "unbounded_connection_retries"),
)
_TOOL_ITEMS = {"command_execution": "shell", "file_change": "apply_patch", "web_search": "web_search"}


def _launch(request: AgentRequest, scratch: Path) -> Launch:
    request.refuse_allowed_commands("codex")
    settings = _permissions(request) | _without_the_users_additions(request)
    prompt = f"${request.invoked} {request.prompt}" if request.invoked else request.prompt
    system, resumed = _toml(request.system), request.thread.id if request.thread else ""
    if len(system.encode()) > _LONGEST_SETTING:
        prompt = prompt if resumed else f"{request.system}\n\n{prompt}"
    elif request.system:
        settings["developer_instructions"] = system
    arguments = ["exec", "--json", "--skip-git-repo-check", "--ignore-rules"]
    if request.thread is None:
        arguments.append("--ephemeral")
    arguments += [f"--config={key}={value}" for key, value in settings.items()]
    if request.model:
        arguments.append(f"--model={request.model}")
    if resumed:
        arguments += ["resume", resumed]
    return Launch((*arguments, "-"), prompt, {"TMPDIR": str(scratch)})


def _permissions(request: AgentRequest) -> dict[str, str]:
    access = request.access
    reads = access.read or request.skill is not None  # Codex reads files, a skill's too, only through its shell.
    return {
        "approval_policy": '"never"',
        "web_search": '"live"' if access.web else '"disabled"',
        "features.shell_tool": json.dumps(reads or access.shell),
        "features.view_image": json.dumps(access.read),
        **{f"features.{feature}": "false" for feature in _FEATURES_OFF},
        **_sandbox(request),
    }


def _sandbox(request: AgentRequest) -> dict[str, str]:
    if request.access.write and request.access.shell and not request.policy.sandboxed:
        return {"default_permissions": '":danger-full-access"'}
    base = ":workspace" if request.access.write else ":read-only"
    paths = ['":slash_tmp"="read"']  # Other rollouts' workspaces are there.
    paths += [f'{_toml(str(path))}="deny"' for path in credential_files()]
    network = json.dumps(request.access.write and request.policy.allow_network)
    profile = f'extends="{base}",filesystem={{{",".join(paths)}}},network={{enabled={network}}}'
    return {
        "default_permissions": '"superqode_opt"',
        "permissions.superqode_opt": f"{{{profile}}}",
        "shell_environment_policy.exclude": json.dumps(secret_variables(os.environ)),
    }


def _without_the_users_additions(request: AgentRequest) -> dict[str, str]:
    """Codex lists every skill that it finds, two of one name included. Skills and servers go off one by one."""
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    files = skill_files(Path.home() / ".agents/skills", home / "skills", Path("/etc/codex/skills"))
    skills = [f"{{path={_toml(str(file))},enabled=false}}" for file in files]
    servers = []
    with suppress(OSError, ValueError):  # Codex reports a broken file itself.
        names = tomllib.loads((home / "config.toml").read_text(encoding="utf-8-sig")).get("mcp_servers", {})
        servers = [f"{_toml(name)}={{enabled=false}}" for name in names]
    for name, (program, *args) in request.servers.items():
        start = f"command={_toml(program)},args=[{','.join(map(_toml, args))}],startup_timeout_sec=60"
        start += ",required=true"  # Or it would not wait for a slow one.
        tools = 'default_tools_approval_mode="approve",omit_tools_from=["deferred"]'  # Or they hide behind a search.
        servers.append(f"{_toml(name)}={{{start},{tools}}}")
    return {
        "skills.bundled.enabled": "false",
        "skills.config": "[" + ",".join(skills) + "]",
        "mcp_servers": "{" + ",".join(servers) + "}",
    }


def _toml(text: str) -> str:
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False).replace("\x7f", "\\u007f")


def _read(event: Event, session: Session) -> None:
    match event.get("type"):
        case "thread.started":
            session.id = event["thread_id"]
        case "item.completed":
            _read_item(event["item"], session)
        case "error":
            session.fail(event["message"])
        case "turn.failed":
            session.fail(event["error"]["message"])
        case "turn.completed":
            session.finished, session.failure = True, None
            sent = event["usage"]["input_tokens"] - session.earlier.input_tokens
            received = event["usage"]["output_tokens"] - session.earlier.output_tokens
            session.usage = Usage(len(session.steps) + 1, max(sent, 0), max(received, 0))


def _read_item(item: Event, session: Session) -> None:
    if item["type"] == "agent_message":
        session.reply, session.failure = item["text"], None
    elif item["type"] == "mcp_tool_call":
        session.failure = None
        session.usage += Usage(calls=1)
        session.call(item["id"], f"mcp__{item['server']}__{item['tool']}", item["arguments"] or {}, item["id"])
        session.result(
            item["id"], (item.get("result") or {}).get("content") or (item.get("error") or {}).get("message")
        )
    elif name := _TOOL_ITEMS.get(item["type"]) or item.get("tool"):
        session.failure = None
        session.usage += Usage(calls=1)  # Tokens are told only when the turn ends.
        arguments = {key: item[key] for key in ("command", "changes", "query", "arguments") if key in item}
        session.call(item["id"], name, arguments, item["id"])
        session.result(item["id"], item.get("aggregated_output") or item.get("status"))


CODEX = AgentCli("codex", "@openai/codex", ".agents/skills", _launch, _read)
