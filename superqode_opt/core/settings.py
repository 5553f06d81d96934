"""Each setting is declared once, as a field of an options class: `repeats: int = setting(1, "Samples.", least=1)`.

The command line makes a flag of it, and the Python API a keyword. The annotation says what it takes: a `bool` is a
switch, a `Literal` a choice, a `tuple` is repeatable, and a `Path` is a file unless `path` says otherwise. A field with
a plain default is no setting.

Settings come in small groups, and a command's options are composed of those. A class may inherit more than its command
offers, since the core reads one type of options. It then lists what it offers besides its own settings in `TAKES`, as
groups or as names. The rest keep their defaults.
"""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, field, is_dataclass
from functools import cached_property
from inspect import get_annotations
from numbers import Real
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import suggestion

if TYPE_CHECKING:
    import click

T = TypeVar("T")

REQUIRED: Any = MISSING
Section = Literal["Options", "Model", "Caps", "Bounds", "Search", "Run", "CI", "gepa", "metaharness", "Cluster"]
"""The headings of a command's help, in their order."""


class Declaration(NamedTuple):
    help: str = ""
    metavar: str | None = None
    shown: object = None
    """The default as the help gives it, where the field's own does not say enough."""
    section: Section = "Options"
    least: float | None = None
    above: float | None = None
    most: float | None = None
    path: Literal["file", "folder", "new folder", "file or folder"] = "file"
    flags: tuple[str, ...] = ()
    """Its names on the command line, where the field's name is not the only one."""
    argument: bool = False
    """It is given by position."""
    hidden: bool = False
    keyword: bool = True
    """The Python API takes it too."""
    spelling: Callable[[str], str] | None = None
    """Turns another spelling of a choice into that choice, or raises ValueError."""
    word: str | None = None
    """What may be given in the place of a number."""


def setting(default: T, help: str = "", *, secret: bool = False, **details: Any) -> T:
    """`details` are the fields of `Declaration`. A secret stays out of the object's repr."""
    return field(default=default, repr=not secret, metadata={"setting": Declaration(help, **details)})


def like(options: Any, name: str, **changes: Any) -> Any:
    """Another class's setting, with changes to its `default` or its declaration."""
    original = options.__dataclass_fields__[name]
    default = changes.pop("default", original.default)
    return setting(default, **original.metadata["setting"]._asdict() | changes)


class Setting:
    """A declaration, with what its name and annotation add."""

    def __init__(self, name: str, annotation: Any, declared: Field[Any]) -> None:
        self.name = name
        self.default = declared.default
        self.declared: Declaration = declared.metadata["setting"]
        self.required = declared.default is MISSING
        kind = annotation
        if get_origin(kind) in (Union, UnionType):
            kind = get_args(kind)[0]
        self.several = get_origin(kind) is tuple
        if self.several:
            kind = get_args(kind)[0]
        self.choices: tuple[str, ...] = get_args(kind)
        self.kind: Any = str if self.choices else kind
        self.repeatable = self.several and kind is not int
        """Numbers come as one list instead, such as 1,3."""

    @cached_property
    def value_type(self) -> "click.ParamType[Any]":
        """What checks and completes one value."""
        import click

        declared = self.declared
        if self.choices:
            return click.Choice(self.choices, case_sensitive=False)
        if self.kind is Path:
            return click.Path(
                exists=declared.path == "folder",
                file_okay=declared.path.startswith("file"),
                dir_okay=declared.path.endswith("folder"),
                path_type=Path,
            )
        if self.kind not in (int, float):
            return click.STRING
        in_range: Any = click.IntRange if self.kind is int else click.FloatRange
        lowest = declared.least if declared.above is None else declared.above
        numbers: click.ParamType[Any] = in_range(lowest, declared.most, min_open=declared.above is not None)
        numbers.name = numbers.name.removesuffix(" range")
        return numbers

    def parse(self, text: str) -> object:
        """What is typed after the flag. Raises ValueError with the reason."""
        if self.repeatable or not self.several:
            return self._one_value(text)
        try:
            return tuple(map(self._one_value, text.replace(",", " ").split()))
        except ValueError:
            raise ValueError(f'"{text}" is not a list of {self.name.removesuffix("s")} numbers, such as 1,3.') from None

    def accept(self, value: object) -> object:
        """A Python value. It is parsed as if typed, so that both fronts take and refuse the same."""
        if self.kind is bool:
            if not isinstance(value, bool):
                raise ValueError(f"{value!r} is not True or False.")
            return value
        is_list = self.several and isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike)
        values = cast(Iterable[object], value) if is_list else [value]
        texts = [_as_typed(each) for each in values]
        if self.repeatable:
            return tuple(map(self.parse, texts))
        return self.parse(",".join(texts))

    def _one_value(self, text: str) -> object:
        import click

        word = text.strip().lower()
        if word == self.declared.word or word in self.choices:
            return word
        if self.declared.spelling:
            with suppress(ValueError):
                return self.declared.spelling(text)
        try:
            value = self.value_type.convert(text, None, None)
        except click.BadParameter as error:
            raise ValueError(error.message) from None
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{text} is not a finite number.")
        return value


def settings_of(options: Any) -> dict[str, Setting]:
    """The settings that an options class offers: its own first, and then those that it takes or inherits."""
    names = list(get_annotations(options))
    for part in vars(options).get("TAKES", options.__bases__):
        if isinstance(part, str):
            names.append(part)
        elif is_dataclass(part):
            names.extend(settings_of(part))
    fields = [options.__dataclass_fields__[name] for name in names]
    return {each.name: Setting(each.name, each.type, each) for each in fields if "setting" in each.metadata}


def from_keywords(options: type[T], keywords: Mapping[str, object], **needed: object) -> T:
    """A keyword that is None keeps its default. One that is `needed` may not be None."""
    settings = settings_of(options)
    known = sorted(name for name, each in settings.items() if each.declared.keyword)
    given = dict(needed)
    for name, value in keywords.items():
        if name not in known:
            raise InputError(f"There is no keyword {name}. {suggestion(name, known)}")
        if value is not None:
            given[name] = value
    values = {}
    for name, value in given.items():
        try:
            values[name] = settings[name].accept(value)
        except ValueError as error:
            raise InputError(f"Invalid value for {name}: {error}") from None
    return options(**values)


def _as_typed(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError(f"{value!r} is not one text, path or number.")
    return str(value)
