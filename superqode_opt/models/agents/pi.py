"""pi."""

import json
from pathlib import Path

from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.agent import AgentCli, Event, Session, text_of
from superqode_opt.models.agents.request import OUTSIDE, AgentRequest, Launch

_SKILLS = ".pi/skills"


class Pi(AgentCli):
    name = "pi"
    package = "@earendil-works/pi-coding-agent"
    skills_folder = _SKILLS

    def launch(self, request: AgentRequest, scratch: Path) -> Launch:
        request.refuse_allowed_commands("pi")
        arguments = ["--print", "--mode", "json", "--no-approve", "--no-prompt-templates"]
        arguments += ["--session", str(request.thread.folder / "session.jsonl")] if request.thread else ["--no-session"]
        arguments += ["--extension", _extension(request, scratch)] if request.servers else ["--no-mcp"]
        if request.policy.sandboxed:
            shell = request.confined_shell(scratch) if request.confines_commands else None
            arguments += ["--extension", str(request.confinement(self.name, shell, scratch))]
        # Of two skills with one name the first found wins, so it is told to find none by itself.
        arguments.append("--no-skills")
        if (request.workspace / _SKILLS).is_dir():
            arguments += ["--skill", str(request.workspace / _SKILLS)]
        tools = [*_tools(request), *(f"mcp__{name}__*" for name in request.servers)]
        arguments += ["--tools", ",".join(tools)] if tools else ["--no-tools"]
        if request.model:
            arguments += ["--model", request.model]
        if request.system:
            arguments += ["--append-system-prompt", request.save_system(scratch)]
        prompt = f"/skill:{request.invoked} {request.prompt}" if request.invoked else request.plain_prompt
        return Launch(tuple(arguments), prompt)

    def read(self, event: Event, session: Session) -> None:
        match event.get("type"):
            case "message_end" if event["message"]["role"] == "assistant":
                _read_turn(event["message"], session)
            case "tool_execution_end":
                call = session.result(event["toolCallId"], event["result"]["content"])
                if event.get("isError") and (call.result == f"Tool {call.name} not found" or OUTSIDE in call.result):
                    session.refuse(call.id)
            case "agent_end":
                session.finished = True


def _extension(request: AgentRequest, scratch: Path) -> str:
    """pi takes servers from the user's own files, or from an extension."""
    servers = {
        name: {"command": program, "args": args, "exposure": "direct"}
        for name, (program, *args) in request.servers.items()
    }
    register = f"Object.entries({json.dumps(servers)}).forEach((server) => pi.registerMcpServer(...server))"
    (scratch / "servers.js").write_text(f"export default (pi) => {register};\n", encoding="utf-8")
    return str(scratch / "servers.js")


def _tools(request: AgentRequest) -> list[str]:
    access = request.access
    # pi lists skills only where it has a tool to read them with.
    kinds = {
        "read": access.read or request.skill,
        "grep find ls": access.read,
        "edit write": access.write,
        "bash": access.shell,
    }
    return [tool for tools, allowed in kinds.items() if allowed for tool in tools.split()]


def _read_turn(message: Event, session: Session) -> None:
    if message["stopReason"] in ("error", "aborted"):
        session.fail(message.get("errorMessage") or message["stopReason"])
        return
    counts = message["usage"]
    sent = counts["input"] + counts["cacheRead"] + counts["cacheWrite"]
    cost = counts["cost"]["total"] or None  # 0 is also an unknown price.
    session.model = message.get("model", "")
    session.count(Usage(1, sent, counts["output"], cost, counts["cacheRead"], counts["cacheWrite"]))
    session.reply = text_of(message["content"])
    session.failure = None
    session.truncated = message["stopReason"] == "length"
    step = str(session.counted.calls)
    for block in message["content"]:
        if block["type"] == "toolCall":
            session.call(block["id"], block["name"], block["arguments"], step)
