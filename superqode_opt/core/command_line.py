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
        if isinstance(value, tuple):
            parts += [word for each in value for word in (flag_of(name), str(each))]
        elif value is not None and value is not False and not (name == "root" and value == Path()):
            for each in value if isinstance(value, tuple) else (value,):
                parts += [flag_of(name)] if each is True else [flag_of(name), str(each)]
    return shlex.join(parts)
