"""OpenCode."""

import json
from pathlib import Path

from superqode_opt.backends.agents.agent import AgentCli
from superqode_opt.backends.agents.base import AgentRequest, Launch
from superqode_opt.backends.agents.session import Event, Session
from superqode_opt.core.usage import Usage

_SKILLS = ".opencode/skills"
_AGENT = "superqode-opt"


def _launch(request: AgentRequest, scratch: Path) -> Launch:
    config: dict[str, object] = {
        "agent": {_AGENT: {"mode": "primary", "permission": _permissions(request)}},
        "skills": {"paths": [str(request.workspace / _SKILLS)]},
        "share": "disabled",
        "snapshot": False,
        "autoupdate": False,
    }
    if request.system:
        (scratch / "system.md").write_text(request.system, encoding="utf-8", errors="replace")
        config["instructions"] = [str(scratch / "system.md")]
    # Without a title, it pays for a call that makes one up.
    arguments = ["run", "--format=json", f"--agent={_AGENT}", "--title=superqode-opt"]
    if request.model:
        arguments.append(f"--model={request.model}")
    variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1"}
    return Launch(tuple(arguments), request.prompt, variables)


def _permissions(request: AgentRequest) -> dict[str, object]:
    """The last rule that matches wins."""
    access, commands = request.access, request.policy.allowed_commands
    kinds = {"read glob grep list": access.read, "edit": access.write, "webfetch websearch": access.web}
    rules: dict[str, object] = {"*": "deny"}
    rules |= {tool: "allow" for tools, allowed in kinds.items() if allowed for tool in tools.split()}
    if access.shell:
        rules["bash"] = {f"{command} *": "allow" for command in commands} or "allow"
    if skills := [file.parent.name for file in request.workspace.glob(f"{_SKILLS}/*/SKILL.md")]:
        rules["skill"] = dict.fromkeys(skills, "allow")
    return rules


def _read(event: Event, session: Session) -> None:
    match event.get("type"):
        case "step_start":
            session.reply, session.finished = "", False
        case "text":
            session.reply += event["part"]["text"]
        case "tool_use":
            _read_tool(event["part"], session)
        case "step_finish":
            _read_step(event["part"], session)
        case "error":
            data = event["error"].get("data", {})
            session.fail(f"{event['error']['name']}: {data.get('message', '')}", data.get("statusCode"))


def _read_tool(part: Event, session: Session) -> None:
    state = part["state"]
    session.call(part["callID"], part["tool"], state["input"], part["messageID"])
    call = session.result(part["callID"], state.get("output") or state.get("error"))
    if call and state["status"] == "completed":
        if call.name == "skill":
            session.load_skill(state["input"]["name"])
        elif call.name in ("read", "bash"):
            session.read_paths(call.arguments)


def _read_step(part: Event, session: Session) -> None:
    tokens = part["tokens"]
    sent, received = tokens["input"] + sum(tokens["cache"].values()), tokens["output"] + tokens["reasoning"]
    session.usage += Usage(1, sent, received, part.get("cost") or None)  # 0 is also what an unknown price gives.
    session.finished = part["reason"] != "tool-calls"
    session.truncated = part["reason"] == "length"


OPENCODE = AgentCli("opencode", "opencode-ai", _SKILLS, _launch, _read)
