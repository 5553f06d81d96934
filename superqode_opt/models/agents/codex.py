"""Codex."""

import json
import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.agent import AgentCli, Event, Session
from superqode_opt.models.agents.request import AgentRequest, Launch, secret_variables, skill_files
from superqode_opt.models.agents.user_settings import codex_home, codex_settings
from superqode_opt.sandbox.process import error_of_program, run_process
from superqode_opt.skill.snapshot import Snapshot

_LONGEST_SETTING = 100_000  # Linux takes 128 KiB in one argument.

_SOFTWARE = ("/usr", "/opt")
# Tools that no policy grants, a copy of the environment for commands, and waiting for the network without end.
_FEATURES_OFF = (
    *("apps", "plugins", "multi_agent", "image_generation", "browser_use", "computer_use", "goals", "memories"),
    *("shell_snapshot", "skill_mcp_dependency_install"),
    "unbounded_connection_retries",
)
_TOOL_ITEMS = {"command_execution": "shell", "file_change": "apply_patch", "web_search": "web_search"}
_LOG_FILTER = "error,codex_otel.trace_safe=info"
"""Its events count tokens only when the turn ends. This log, which holds no text, counts each call of the model."""
_LOGGED_FIELD = re.compile(r" ([a-z_]+)=(\S+)")
_MANUAL_ONLY = re.compile(r"""^[^#\n]*allow_implicit_invocation["']? *: *(?i:false)\b""", re.MULTILINE)
_HIDES_DESCRIPTIONS = re.compile(r"^omit_skill_descriptions .* true$", re.MULTILINE)


class Codex(AgentCli):
    name = "codex"
    package = "@openai/codex"
    skills_folder = ".agents/skills"

    def launch(self, request: AgentRequest, scratch: Path) -> Launch:
        request.refuse_allowed_commands("codex")
        settings = _permissions(request) | self._sandbox(request) | _without_the_users_additions(request)
        prompt = f"${request.invoked} {request.prompt}" if request.invoked else request.prompt
        resumed = request.thread.id if request.thread else ""
        system = _toml(request.system)
        if request.system and len(system.encode()) <= _LONGEST_SETTING:
            settings["developer_instructions"] = system
        elif request.system and not resumed:
            prompt = f"{request.system}\n\n{prompt}"
        arguments = ["exec", "--json", "--skip-git-repo-check", "--ignore-rules"]
        if request.thread is None:
            arguments.append("--ephemeral")
        arguments += [f"--config={key}={value}" for key, value in settings.items()]
        if request.model:
            arguments.append(f"--model={request.model}")
        if resumed:
            arguments += ["resume", resumed]
        # git gives up on settings that it may not read.
        variables = {"TMPDIR": str(scratch), "RUST_LOG": _LOG_FILTER, "GIT_CONFIG_GLOBAL": os.devnull}
        return Launch((*arguments, "-"), prompt, variables)

    def _sandbox(self, request: AgentRequest) -> dict[str, str]:
        """What may be read is listed, since Codex can open nothing again below a folder that is denied."""
        if _is_unconfined(request):
            return {"default_permissions": '":danger-full-access"'}
        # It starts itself again inside its sandbox. From npm, its program lies in a package beside the script.
        program = self.program().resolve()
        own = next((folder for folder in program.parents if folder.name == "@openai"), program)
        paths = dict.fromkeys((":minimal", *_SOFTWARE, *request.shown(own)), "read")
        paths |= {path: "deny" for path in request.hidden() if any(map(path.is_relative_to, ("/etc", *_SOFTWARE)))}
        paths |= dict.fromkeys((":tmpdir", request.workspace), "write" if request.access.write else "read")
        rules = ",".join(f"{_toml(str(path))}={_toml(access)}" for path, access in paths.items())
        network = json.dumps(request.access.write and request.policy.allow_network)
        return {
            "default_permissions": '"superqode_opt"',
            "permissions.superqode_opt": f"{{filesystem={{{rules}}},network={{enabled={network}}}}}",
            "shell_environment_policy.exclude": json.dumps(secret_variables(os.environ)),
        }

    def own_sandbox_error(self, request: AgentRequest) -> str:
        if _is_unconfined(request) or not (_has_shell(request) or request.access.write):
            return ""
        return _sandbox_error(self.program(), codex_home())

    def is_manual_only(self, skill: Snapshot) -> bool:
        file = skill.files.get("agents/openai.yaml")
        return bool(file and _MANUAL_ONLY.search(file.text))

    def hides_all_descriptions(self) -> bool:
        return _hides_descriptions(self.program(), codex_home())

    def why_undescribed(self) -> str:
        return (
            "Your Codex lists skills by name alone, so their descriptions choose nothing. To have them shown, set "
            f"`omit_skill_descriptions = false` under `[features]` in {codex_home() / 'config.toml'}."
        )

    def read(self, event: Event, session: Session) -> None:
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
                session.finished = True
                session.failure = None
                session.total = _total(event["usage"], session)

    def read_log(self, line: str, session: Session) -> None:
        if "codex_otel" not in line:
            return
        fields = dict(_LOGGED_FIELD.findall(line))
        session.model = fields.get("model", session.model)
        if "event.kind=response.completed" not in line or "input_token_count" not in fields:
            return

        def tokens(kind: str) -> int:
            count = fields.get(f"{kind}_token_count", "")
            return int(count) if count.isdecimal() else 0

        session.steps |= session.turns  # The model is asked again only after it has called a tool.
        session.turns.add(str(len(session.turns)))
        session.count(Usage(1, tokens("input"), tokens("output"), None, tokens("cached"), tokens("cache_write")))


@cache
def _sandbox_error(program: Path, home: Path) -> str:
    """It is tried once for each installation and home."""
    return error_of_program([str(program), "sandbox", '--config=default_permissions=":read-only"', "--", "true"])


@cache
def _hides_descriptions(program: Path, home: Path) -> bool:
    """The default depends on the version, so Codex itself is asked, once for each installation and home."""
    listed = run_process([str(program), "features", "list"], cwd=Path("/"), env=os.environ, timeout=60)
    return bool(_HIDES_DESCRIPTIONS.search(listed.stdout))


def _has_shell(request: AgentRequest) -> bool:
    """Codex reads files, a skill's too, only through its shell."""
    return request.access.shell or request.access.read or request.skill is not None


def _is_unconfined(request: AgentRequest) -> bool:
    return request.access.write and request.access.shell and not request.policy.sandboxed


def _permissions(request: AgentRequest) -> dict[str, str]:
    access = request.access
    return {
        "approval_policy": '"never"',
        "web_search": '"live"' if access.web else '"disabled"',
        "features.shell_tool": json.dumps(_has_shell(request)),
        "agents.enabled": "false",  # A sub-agent's calls are in no event, so no check could see them.
        "features.view_image": json.dumps(access.read),
        **{f"features.{feature}": "false" for feature in _FEATURES_OFF},
    }


def _without_the_users_additions(request: AgentRequest) -> dict[str, str]:
    """Codex lists every skill that it finds, two of one name included. Skills and servers go off one by one."""
    files = skill_files(Path.home() / ".agents/skills", codex_home() / "skills", Path("/etc/codex/skills"))
    skills = [f"{{path={_toml(str(file))},enabled=false}}" for file in files]
    servers = [f"{_toml(name)}={{enabled=false}}" for name in codex_settings().get("mcp_servers", {})]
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


def _total(counts: Event, session: Session) -> Usage:
    """The counts cover the whole conversation."""
    whole = Usage(
        input_tokens=counts["input_tokens"],
        output_tokens=counts["output_tokens"],
        cached_tokens=counts.get("cached_input_tokens", 0),
        cache_write_tokens=counts.get("cache_write_input_tokens", 0),
    )
    return replace(whole.since(session.earlier), calls=len(session.steps) + 1)


def _read_item(item: Event, session: Session) -> None:
    if item["type"] == "agent_message":
        session.failure = None
        if item.get("phase") == "final_answer":  # Such as a question, after which the model may go on working.
            session.answers.append(item["text"])
            session.reply = ""
        else:
            session.reply = item["text"]
        return
    if item["type"] == "mcp_tool_call":
        name = f"mcp__{item['server']}__{item['tool']}"
        arguments = item["arguments"] or {}
        result = (item.get("result") or {}).get("content") or (item.get("error") or {}).get("message")
    else:
        name = _TOOL_ITEMS.get(item["type"]) or item.get("tool", "")
        arguments = {key: item[key] for key in ("command", "changes", "query", "arguments") if key in item}
        result = item.get("aggregated_output") or item.get("status")
    if name:
        session.failure = None
        # One call of the model can run many commands, so each counts as a step only if the log is silent.
        session.call(item["id"], name, arguments, None if session.model else item["id"])
        session.result(item["id"], result)
