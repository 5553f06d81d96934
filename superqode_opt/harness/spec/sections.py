"""How the sections of a harness spec are read: empty values, and keys that have no effect."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from superqode_opt.core.fitting import unknown_key
from superqode_opt.core.text import fold


def folded(value: Any) -> Any:
    return fold(value) if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    """A lone value is a list of one, and an empty item is no item."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if item not in (None, "")]


class NoEffect(AfterValidator):
    """Marks a key that SuperQode defines and nothing here acts on."""


def no_effect(keys: str = "") -> NoEffect:
    """For a section, `keys` are those that it may hold."""
    known = keys.split()

    def check(value: Any) -> Any:
        if known and isinstance(value, dict):
            for key in value:
                if fold(key) not in known:
                    raise ValueError(unknown_key(key, known).problem)
        return value

    return NoEffect(check)


Unused = Annotated[Any, no_effect()]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Lowercase = Annotated[str, AfterValidator(lambda word: word.strip().lower())]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if key not in cls.model_fields or value not in (None, "")}

    def unused_keys(self, prefix: str = "") -> Iterator[str]:
        """The dotted names of the keys that were given and have no effect."""
        for key, field in type(self).model_fields.items():
            if key not in self.model_fields_set:
                continue
            if any(isinstance(mark, NoEffect) for mark in field.metadata):
                yield prefix + key
                continue
            value = getattr(self, key)
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Section):
                    yield from item.unused_keys(f"{prefix}{key}.")
        yield from (prefix + fold(key) for key in self.model_extra or ())


class OpenSection(Section):
    """A `config` section, where SuperQode's runtimes keep settings of their own."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _no_near_miss(self) -> Self:
        """A misspelt `base_url` would send the tasks to another server."""
        known = type(self).model_fields
        for key in self.model_extra or ():
            if get_close_matches(fold(key[:100]), known, cutoff=0.8):
                raise ValueError(unknown_key(key, known).problem)
        return self
