"""Writing a command of this program, for the user to copy and paste."""

import shlex
from pathlib import Path

PROGRAM = "superqode-opt"


def flag_of(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def command_line(*words: str, **flags: object) -> str:
    """A flag that is None or False is left out, and so is a `root` that is the current folder."""
    parts = [PROGRAM, *words]
    for name, value in flags.items():
        if value is None or value is False or (name == "root" and value == Path()):
            continue
        if value is True:
            parts.append(flag_of(name))
        elif isinstance(value, tuple):
            for each in value:
                parts += [flag_of(name), str(each)]
        else:
            parts += [flag_of(name), str(value)]
    return shlex.join(parts)
