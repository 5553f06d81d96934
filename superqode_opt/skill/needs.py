"""What a skill's own text and files show that it needs of an agent."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text
from superqode_opt.skill.document import find_entry, split_frontmatter
from superqode_opt.skill.showing import show_linked
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import is_script

_SHELL_BLOCK = re.compile(r"^\s*```\s*(bash|sh|shell|zsh|console|powershell)\b", re.IGNORECASE | re.MULTILINE)
_MCP_TOOLS = re.compile(r"\bmcp__\w|\bMCP (tools?|servers?)\b")
_WRITES_A_FILE = re.compile(
    r"\b(write|save|create|update|edit|append)s?\b[^.\n]{0,80}`[\w./<>{}-]+\.[a-z]{2,4}`", re.IGNORECASE
)
_SERVER_FILES = (".mcp.json", "mcp.json")


@dataclass(frozen=True)
class SkillNeeds:
    reason: str | None
    """Why it needs an agent with tools, as the start of a sentence. None where one prompt and one reply will do."""
    shell: bool = False
    mcp: bool = False


def needs_of(skill: Skill) -> SkillNeeds:
    head, body = split_frontmatter(skill.text)
    entry = find_entry(head, "allowed-tools")
    allowed_tools = entry[1].strip() if entry else ""
    mcp = bool(_MCP_TOOLS.search(skill.text))
    if any(is_script(path, file) for path, file in skill.files.items()):
        return SkillNeeds("The skill has scripts", shell=True, mcp=mcp)
    if "bash" in allowed_tools.lower() or _SHELL_BLOCK.search(body):
        return SkillNeeds("The skill runs commands", shell=True, mcp=mcp)
    if mcp or allowed_tools:
        return SkillNeeds("The skill uses tools", mcp=mcp)
    if _WRITES_A_FILE.search(body):
        return SkillNeeds("The skill writes files")
    if show_linked(skill.snapshot).left_out:
        return SkillNeeds("The skill has files that do not fit in a prompt")
    return SkillNeeds(None)


def servers_beside(skill: Skill, root: Path) -> dict[str, dict[str, object]]:
    """The MCP servers of the plugin or the project that holds the skill. Their variables' values are never copied."""
    for folder in skill.path.resolve().parents if skill.path else ():
        if not folder.is_relative_to(root.resolve()):
            break
        for name in _SERVER_FILES:
            if servers := _servers_in(folder / name):
                return servers
    return {}


def _servers_in(file: Path) -> dict[str, dict[str, object]]:
    servers: dict[str, dict[str, object]] = {}
    with suppress(InputError, ValueError, AttributeError, TypeError, RecursionError):
        document = json.loads(read_text(file, MEGABYTE).removeprefix("\ufeff"))
        for name, server in document.get("mcpServers", document).items():
            if "command" in server:
                servers[name] = {"command": server["command"], "args": server.get("args", [])}
                if server.get("env"):
                    servers[name]["env"] = {variable: f"${{{variable}}}" for variable in server["env"]}
    return servers
