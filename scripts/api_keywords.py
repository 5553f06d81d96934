"""Writes keywords.py, the Python API's keywords for type checkers, from the settings. `make docs` runs it."""

from pathlib import Path

from superqode_opt.core.settings import Setting, settings_of
from superqode_opt.jobs import options

MODULE = Path(__file__).parents[1] / "superqode_opt" / "keywords.py"
FUNCTIONS = {
    # The TypedDict: its options class, and the settings that are the function's own parameters.
    "EvaluateKeywords": (options.EvalOptions, {"live"}),
    "OptimizeSkillKeywords": (options.OptimizeSkillOptions, {"skill", "live"}),
    "ShrinkKeywords": (options.ShrinkOptions, {"skill", "live"}),
    "CoverageKeywords": (options.CoverageOptions, {"skill", "live"}),
    "CheckKeywords": (options.CheckOptions, {"baseline", "candidate", "live"}),
    "TriggersKeywords": (options.TriggersOptions, {"skills", "live"}),
    "ImportKeywords": (options.ImportOptions, {"skill", "live"}),
    "AdoptKeywords": (options.AdoptOptions, {"run", "live"}),
    "ReviseKeywords": (options.ReviseOptions, {"run", "candidate", "live"}),
    "OverruleKeywords": (options.OverruleOptions, {"run", "task", "side", "passed", "failed", "why"}),
    "RollbackKeywords": (options.RollbackOptions, {"skill"}),
    "RootKeywords": (options.RunReference, {"run"}),
}
HEAD = '''"""Each function's keywords, for type checkers. `make docs` generates this file from the options classes."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

StrPath = str | PathLike[str]
'''


def line(setting: Setting) -> str:
    if setting.choices:
        kind = "Literal[" + ", ".join(f'"{choice}"' for choice in setting.choices) + "]"
    elif setting.kind is Path or setting.declared.metavar in ("SKILL", "RUN", "[LOG]...", "[MORE]..."):
        kind = "StrPath"
    else:
        kind = setting.kind.__name__
    several = f" | Sequence[{kind}]" if setting.several else ""
    return f"    {setting.name}: {kind}{several} | None\n"


def lines_of(kind: type, without: set[str]) -> list[str]:
    return [line(setting) for name, setting in settings_of(kind).items() if name not in without]


def render() -> str:
    running = lines_of(options.RunOptions, {"live"})
    classes = [f"class _Running(TypedDict, total=False):\n{''.join(running)}"]
    for name, (kind, parameters) in FUNCTIONS.items():
        lines, base = lines_of(kind, parameters), "TypedDict"
        if set(running) < set(lines):
            lines, base = [each for each in lines if each not in running], "_Running"
        classes.append(f"class {name}({base}, total=False):\n{''.join(lines)}")
    return "\n\n".join([HEAD, *classes])


if __name__ == "__main__":
    MODULE.write_text(render(), encoding="utf-8")
