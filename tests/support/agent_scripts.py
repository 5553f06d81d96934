"""The tool calls by which a mock model loads a skill, writes a file or runs a command in each agent CLI."""

import re

from tests.support.agent_mocks import Use

HOME_SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".config/opencode/skills")
HOME_SKILL_FOLDERS += (".opencode/skills", ".pi/agent/skills")


def write_skill(folder, name, description, body):
    file = folder / name / "SKILL.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"---\nname: {name}\ndescription: {description}\n---\n{body}\n")
    return file


def shell(agent, command):
    if agent == "codex":
        return Use("exec_command", {"cmd": command, "login": False})
    return Use("Bash" if agent == "claude" else "bash", {"command": command, "description": "Run it"})


def write(agent, path, line):
    return {
        "claude": Use("Write", {"file_path": path, "content": f"{line}\n"}),
        "codex": Use("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n"),
        "opencode": Use("write", {"filePath": path, "content": f"{line}\n"}),
        "pi": Use("write", {"path": path, "content": f"{line}\n"}),
    }[agent]


def load_skill(agent, name, turn):
    """Codex and pi read a skill's file, so this takes the first that the request lists, as a model would."""
    if agent == "claude":
        return Use("Skill", {"skill": name})
    if agent == "opencode":
        return Use("skill", {"name": re.search(rf"<name>({name}.*)</name>", turn.text)[1]})
    path = re.search(rf"[\w./-]*/{name}/SKILL\.md", turn.text)[0]
    if agent == "pi":
        return Use("read", {"path": path})
    alias, _, rest = path.partition("/")
    root = re.search(rf"`{alias}` = `(.+?)`", turn.text) if alias else None
    return shell(agent, f"cat {root[1]}/{rest}" if root else f"cat {path}")


def in_steps(*steps):
    """A handler that takes one step for each tool result so far. A step may be a function of the turn."""

    def handler(turn):
        step = steps[min(len(turn.results), len(steps) - 1)]
        return step(turn) if callable(step) else step

    return handler
