"""OpenCode."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.errors import FatalError, InputError
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.agent import AgentCli, Event, Session
from superqode_opt.models.agents.request import OUTSIDE, AgentRequest, Launch, skill_files
from superqode_opt.skill.skill import load_skill

_SKILLS = ".opencode/skills"
_PLUG_INS = (
    *(".opencode/plugin", ".opencode/plugins"),
    *("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
)
"""OpenCode loads plug-ins from these even where a project's settings are turned off."""
_AGENT = "superqode-opt"
_ALIAS = "-in-workspace"
_LOGGED_ERROR = re.compile(r'level=ERROR .*?\berror="((?:[^"\\]|\\.)*)"')
_NAME_LINE = re.compile(rb"^name[ \t]*:[^\r\n]*", re.MULTILINE)
_REFUSALS = ("Model tried to call unavailable tool", "The user has specified a rule", OUTSIDE)


class OpenCode(AgentCli):
    name = "opencode"
    package = "opencode-ai"
    skills_folder = _SKILLS
    loads_when_invoked = False

    def launch(self, request: AgentRequest, scratch: Path) -> Launch:
        variables = {
            "OPENCODE_CONFIG_CONTENT": _config_text(_config(request, scratch)),
            "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
        }
        if request.policy.sandboxed:  # A project's settings can name another server for the key.
            variables["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        # Without a title, it pays for a call that makes one up.
        arguments = ["run", "--format=json", f"--agent={_AGENT}", "--title=superqode-opt"]
        arguments += ["--print-logs", "--log-level=ERROR"]
        if request.thread and request.thread.id:
            arguments.append(f"--session={request.thread.id}")
        if request.model:
            arguments.append(f"--model={request.model}")
        prompt = request.prompt
        if request.invoked:  # Not `--command`, which would run each !`line` of the prompt and the skill.
            prompt = f"Load the skill {request.invoked}, and follow it.\n\n{prompt}"
        return Launch(tuple(arguments), prompt, variables, _PLUG_INS if request.policy.sandboxed else ())

    def read(self, event: Event, session: Session) -> None:
        match event.get("type"):
            case "step_start":
                session.reply = ""
                session.finished = False
                session.id = event["sessionID"]
            case "text":
                session.reply += event["part"]["text"]
            case "tool_use":
                _read_tool(event["part"], session)
            case "step_finish":
                _read_step(event["part"], session)
            case "error":
                data = event["error"].get("data", {})
                session.fail(f"{event['error']['name']}: {data.get('message', '')}", data.get("statusCode"))

    def read_log(self, line: str, session: Session) -> None:
        """Its events say nothing while it retries, and call an unknown model an unexpected error."""
        if found := _LOGGED_ERROR.search(line):
            session.logged_error = found[1]


def _config(request: AgentRequest, scratch: Path) -> dict[str, object]:
    permissions = _permissions(request, _distinct_skills(request.workspace))
    config: dict[str, object] = {
        "agent": {_AGENT: {"mode": "primary", "permission": permissions}},
        "skills": {"paths": [str(request.workspace / _SKILLS)], "urls": []},
        "share": "disabled",
        "snapshot": False,
        "autoupdate": False,
    }
    if request.servers:
        config["mcp"] = {name: {"type": "local", "command": command} for name, command in request.servers.items()}
    if request.confines_commands:
        shell = request.confined_shell(scratch)
        config["shell"] = shell
        config["plugin"] = [request.confinement("opencode", shell, scratch).as_uri()]
    instructions = []
    if request.policy.sandboxed:
        config["formatter"] = False  # These would run the project's programs, unconfined.
        config["lsp"] = False
        own = (request.workspace / name for name in ("AGENTS.md", "CLAUDE.md"))
        instructions += [str(file) for file in own if file.is_file()][:1]  # It no longer looks for them itself.
    if request.system:
        instructions.append(request.save_system(scratch))
    if instructions:
        config["instructions"] = instructions
    return config


def _config_text(config: dict[str, object]) -> str:
    try:
        users = dict(json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    except (ValueError, TypeError):
        raise FatalError("OPENCODE_CONFIG_CONTENT must hold a plain JSON object, or be unset.") from None
    # OpenCode would fill in `{env:...}` and `{file:...}`, so ours are spelt with an escape.
    ours = re.sub(r"\{(?=env:|file:)", r"\\u007b", json.dumps(config))
    theirs = json.dumps({key: value for key, value in users.items() if key not in config})
    return ours if theirs == "{}" else f"{theirs[:-1]}, {ours[1:]}"


def _distinct_skills(workspace: Path) -> list[str]:
    """The names of the workspace's skills, after renaming those that the user's folders have too.

    OpenCode always searches its own folders, and of two skills with one name keeps whichever it reads last.
    """
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    roots = [config, *(folder / ".opencode" for folder in (Path.home(), *workspace.parents))]
    if extra := os.environ.get("OPENCODE_CONFIG_DIR"):
        roots.append(Path(extra))
    folders = [root / name for root in roots for name in ("skill", "skills")]
    taken = set(_names(*folders, workspace / ".opencode/skill").values())
    names = _names(workspace / _SKILLS)
    for file, name in names.items():
        if name in taken:
            names[file] = name + _ALIAS
            line = f"name: {json.dumps(names[file])}".encode().replace(b"\\", b"\\\\")
            data = _NAME_LINE.sub(line, file.read_bytes(), count=1)
            file.unlink()  # It could be a link to the user's own.
            file.write_bytes(data)
    return list(names.values())


def _names(*folders: Path) -> dict[Path, str]:
    names = {}
    for file in skill_files(*folders):
        with suppress(InputError):
            names[file] = load_skill(file).name
    return names


def _permissions(request: AgentRequest, skills: list[str]) -> dict[str, object]:
    """The last rule that matches wins."""
    access = request.access
    commands = request.policy.allowed_commands
    kinds = {"read glob grep list": access.read, "edit": access.write, "webfetch websearch": access.web}
    rules: dict[str, object] = {"*": "deny"}
    rules |= {tool: "allow" for tools, allowed in kinds.items() if allowed for tool in tools.split()}
    if access.shell:
        rules["bash"] = {f"{command} *": "allow" for command in commands} or "allow"
    if skills:
        rules["skill"] = dict.fromkeys(skills, "allow")
    return rules | {f"{name}_*": "allow" for name in request.servers}


def _read_tool(part: Event, session: Session) -> None:
    state = part["state"]
    session.call(part["callID"], part["tool"], state["input"], part["messageID"])
    call = session.result(part["callID"], state.get("output") or state.get("error"))
    if state["status"] == "error" and call.result.startswith(_REFUSALS):
        session.refuse(call.id)
    if call.name == "skill" and state["status"] == "completed":
        session.load_skill(state["input"]["name"].removesuffix(_ALIAS))


def _read_step(part: Event, session: Session) -> None:
    tokens = part["tokens"]
    read = tokens["cache"]["read"]
    written = tokens["cache"]["write"]
    cost = part.get("cost") or None  # 0 is also what an unknown price gives.
    session.count(
        Usage(1, tokens["input"] + read + written, tokens["output"] + tokens["reasoning"], cost, read, written)
    )
    session.finished = part["reason"] != "tool-calls"
    session.truncated = part["reason"] == "length"
