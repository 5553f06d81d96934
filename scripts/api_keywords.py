"""Writes keywords.py, the Python API's keywords for type checkers, from the settings. `make docs` runs it."""

from pathlib import Path

from superqode_opt.core.settings import Setting, settings_of
from superqode_opt.jobs import options

MODULE = Path(__file__).parents[1] / "superqode_opt" / "keywords.py"
FUNCTIONS = {
    # The TypedDict: its options class, and the settings that are the function's own parameters.
    "RootFlags": (options.RunReference, {"run"}),
    "RollbackFlags": (options.RollbackOptions, {"skill"}),
    "OverruleFlags": (options.OverruleOptions, {"run", "task", "side", "passed", "failed", "why"}),
    "CommentFlags": (options.CommentOptions, {"run", "task"}),
    "_Agent": (options.AgentOptions, set()),
    "_Bounds": (options.BoundsOptions, set()),
    "_Spending": (options.SpendingOptions, {"live"}),
    "_Run": (options.RunOptions, {"live"}),
    "EvaluateFlags": (options.EvalOptions, set()),
    "CheckFlags": (options.CheckOptions, {"baseline", "candidate"}),
    "CoverageFlags": (options.CoverageOptions, {"skill"}),
    "_Staging": (options.ShrinkOptions, {"skill", "live", "margin"}),
    "ShrinkFlags": (options.ShrinkOptions, {"skill", "live"}),
    "OptimizeFlags": (options.OptimizeSkillOptions, {"skill", "live"}),
    "TriggersFlags": (options.TriggersOptions, {"skills"}),
    "DraftFlags": (options.DraftOptions, {"skill"}),
    "ImportFlags": (options.ImportOptions, {"skill"}),
    "AdoptFlags": (options.AdoptOptions, {"run"}),
    "ReviseFlags": (options.ReviseOptions, {"run", "candidate", "live"}),
}
HEAD = '''"""Each function's keywords, for type checkers. `make docs` generates this file from the options classes."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal, TypedDict

from superqode_opt.core.progress import Progress

StrPath = str | PathLike[str]
'''
ON_PROGRESS = "    on_progress: Callable[[Progress], object] | None\n"


def line(setting: Setting) -> str:
    if setting.choices:
        kind = "Literal[" + ", ".join(f'"{choice}"' for choice in setting.choices) + "]"
    elif setting.kind is Path or setting.declared.metavar in ("SKILL", "RUN", "[LOG]...", "[MORE]..."):
        kind = "StrPath"
    else:
        kind = setting.kind.__name__
    if setting.declared.word:
        kind += f' | Literal["{setting.declared.word}"]'
    several = f" | Sequence[{kind}]" if setting.several else ""
    return f"    {setting.name}: {kind}{several} | None\n"


def lines_of(kind: type, without: set[str]) -> list[str]:
    settings = settings_of(kind)
    lines = [line(setting) for name, setting in settings.items() if name not in without and setting.declared.keyword]
    if "live" in settings:
        lines.append(ON_PROGRESS)
    return lines


def render() -> str:
    groups: dict[str, list[str]] = {}
    classes = []
    for name, (kind, parameters) in FUNCTIONS.items():
        lines = lines_of(kind, parameters)
        classes.append(class_of(name, lines, groups))
        if name.startswith("_") or name == "RootFlags":
            groups = {name: lines} | groups
    return "\n\n".join([HEAD, *classes])


def class_of(name: str, lines: list[str], groups: dict[str, list[str]]) -> str:
    """It inherits each group that it has the whole of, the latest first."""
    bases = []
    for group, shared in groups.items():
        if set(shared) < set(lines):
            bases.append(group)
            lines = [each for each in lines if each not in shared]
    return f"class {name}({', '.join(bases) or 'TypedDict'}, total=False):\n{''.join(lines)}"


if __name__ == "__main__":
    MODULE.write_text(render(), encoding="utf-8")
