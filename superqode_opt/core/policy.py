"""What an agent may do in its workspace."""

from dataclasses import dataclass, replace

_TOOL_NAMES = {
    "read_file": "read view",
    "list_files": "list_directory list ls glob find",
    "search": "grep repo_search code_search",
    "write_file": "write create_file",
    "edit_file": "edit patch apply_patch multi_edit multiedit file_change",
    "bash": "shell exec_command command_execution",
    "load_skill": "skill",
    "web_fetch": "fetch webfetch",
    "web_search": "websearch",
}
_TOOL_KINDS = {name: kind for kind, names in _TOOL_NAMES.items() for name in names.split()}


def tool_kind(name: str) -> str:
    """The built-in agent's name for a tool that a spec or another agent calls otherwise."""
    name = name.strip().lower()
    return _TOOL_KINDS.get(name, name)


@dataclass(frozen=True, slots=True)
class Policy:
    """The defaults allow nothing, which is the policy of a harness with no tools."""

    sandbox: str | None = None
    """The sandbox as the user named it, or None for the default one. `none` turns it off, and `agent` for checks."""
    allow_read: bool = False
    allow_write: bool = False
    allow_shell: bool = False
    allow_network: bool = False
    allowed_commands: tuple[str, ...] = ()
    """Where there are any, a shell command must start with one of them."""

    @property
    def sandboxed(self) -> bool:
        return self.sandbox != "none"

    def for_checks(self) -> "Policy":
        """Tests write caches and builds, whatever the agent may do."""
        return replace(self, sandbox="none" if self.sandbox == "agent" else self.sandbox, allow_write=True)
