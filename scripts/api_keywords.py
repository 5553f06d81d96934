"""Writes keywords.py, the Python API's keywords for type checkers, from the settings. `make docs` runs it."""

from pathlib import Path

from superqode_opt.core.settings import Setting, settings_of
from superqode_opt.jobs import options

MODULE = Path(__file__).parents[1] / "superqode_opt" / "keywords.py"
GROUPS = (
    options.AgentOptions,
    options.SpendingOptions,
    options.GateOptions,
    options.ClusterOptions,
    options.BoundsOptions,
)
FUNCTIONS = {
    # The TypedDict: its options class, and the settings that are the function's own parameters.
    "EvaluateKeywords": (options.EvalOptions, {"live"}),
    "OptimizeSkillKeywords": (options.OptimizeSkillOptions, {"skill", "live"}),
    "ShrinkKeywords": (options.ShrinkOptions, {"skill", "live"}),
    "CoverageKeywords": (options.CoverageOptions, {"skill", "live"}),
    "CheckKeywords": (options.CheckOptions, {"baseline", "candidate", "live"}),
    "TriggersKeywords": (options.TriggersOptions, {"skills", "live"}),
    "DraftKeywords": (options.DraftOptions, {"skill", "live"}),
    "ImportKeywords": (options.ImportOptions, {"skill", "live"}),
    "AdoptKeywords": (options.AdoptOptions, {"run", "live"}),
    "ReviseKeywords": (options.ReviseOptions, {"run", "candidate", "live"}),
    "OverruleKeywords": (options.OverruleOptions, {"run", "task", "side", "passed", "failed", "why"}),
    "CommentKeywords": (options.CommentOptions, {"run", "task"}),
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
    if setting.declared.word:
        kind += f' | Literal["{setting.declared.word}"]'
    several = f" | Sequence[{kind}]" if setting.several else ""
    return f"    {setting.name}: {kind}{several} | None\n"


def lines_of(kind: type, without: set[str]) -> list[str]:
    return [
        line(setting) for name, setting in settings_of(kind).items() if name not in without and setting.declared.keyword
    ]


def render() -> str:
    groups = {"_" + group.__name__.removesuffix("Options"): lines_of(group, {"live"}) for group in GROUPS}
    classes = [class_of(name, lines, {}) for name, lines in groups.items()]
    for name, (kind, parameters) in FUNCTIONS.items():
        classes.append(class_of(name, lines_of(kind, parameters), groups))
    return "\n\n".join([HEAD, *classes])


def class_of(name: str, lines: list[str], groups: dict[str, list[str]]) -> str:
    """It inherits each group that it has the whole of."""
    bases = []
    for group, shared in groups.items():
        if set(shared) < set(lines):
            bases.append(group)
            lines = [each for each in lines if each not in shared]
    return f"class {name}({', '.join(bases) or 'TypedDict'}, total=False):\n{''.join(lines)}"


if __name__ == "__main__":
    MODULE.write_text(render(), encoding="utf-8")
