"""What an agent may do in its workspace."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Policy:
    """The defaults allow nothing, which is the policy of a harness with no tools."""

    sandbox: str | None = None
    """The sandbox as the user named it, or None for the default one. Only `none` turns it off."""
    allow_read: bool = False
    allow_write: bool = False
    allow_shell: bool = False
    allow_network: bool = False
    allowed_commands: tuple[str, ...] = ()
    """Where there are any, a shell command must start with one of them."""
