"""The variables of one promptfoo test."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import fold, one_line
from superqode_opt.extras.importers.reading import Reading, UnsupportedError
from superqode_opt.tasks.formats import MAX_BYTES

_PROMPT_VARIABLES = ("prompt", "query", "question", "input", "message", "task", "request")
_VARIABLE = re.compile(r"\{\{\s*([\w-]+(?:\.[\w-]+)*)\s*\}\}")
_OTHER_TEMPLATE = re.compile(r"\{\{|\{%")


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


class Variables:
    """Fills `{{name}}` and `{{name.key}}`. No template engine runs, so a filter or a loop cannot be filled."""

    def __init__(self, values: dict[str, Any], load: Callable[[Any], Any], reading: Reading) -> None:
        self._values = values
        self._load = load
        self._reading = reading
        self._unused = dict.fromkeys(values)

    def prompt(self, template: Any) -> Any:
        if template:
            return self.fill(template)
        names = {fold(name): name for name in self._values}
        likely = [names[name] for name in _PROMPT_VARIABLES if name in names]
        if len(likely) != 1 and "prompt" not in names:
            raise UnsupportedError("they have neither a text under `prompts` nor a variable named `prompt`")
        self._reading.note("With no text under `prompts`, the prompt is this variable", likely[0])
        return self._get(likely[0])

    def fill(self, template: Any) -> Any:
        if isinstance(template, list):
            return list(map(self.fill, template))
        if isinstance(template, dict):
            return {key: self.fill(value) for key, value in template.items()}
        if not isinstance(template, str):
            return template
        if _OTHER_TEMPLATE.search(_VARIABLE.sub("", template)):
            raise UnsupportedError("a template of theirs has more than plain {{variables}}")
        return self._substituted(template, nested=False)

    def only_in(self, system: str, names: Iterable[str], others: Sequence[str]) -> dict[str, str]:
        """Those of these variables whose text is in the system message, and in none of the other messages."""
        texts = {name: as_text(self._get(name)) for name in names if system and name not in self._unused}
        return {
            name: text for name, text in texts.items() if text in system and all(text not in each for each in others)
        }

    def note_unused(self) -> None:
        for name in self._unused:
            self._reading.note("These variables reach no prompt and no check", name)

    def _substituted(self, template: str, *, nested: bool) -> str:
        size = 0

        def text_of(match: re.Match[str]) -> str:
            nonlocal size
            name, *keys = match[1].split(".")
            if name not in self._values:
                if nested:  # In a value, braces that name no variable are the user's own text.
                    return match[0]
                self._reading.note("These variables have no value in some test, and are left empty there", match[1])
                return ""
            value = self._get(name, nested=nested)
            for key in keys:
                if not isinstance(value, dict) or key not in value:
                    raise UnsupportedError(f"{one_line(match[0])} has no value")
                value = value[key]
            text = as_text(value)
            if (size := size + len(text)) > MAX_BYTES:
                raise MisfitError(("vars",), "make a text that is over the size limit. Shorten them.")
            return text

        return _VARIABLE.sub(text_of, template)

    def _get(self, name: str, *, nested: bool = False) -> Any:
        self._unused.pop(name, None)
        value = self._load(self._values[name])
        return self._substituted(value, nested=True) if isinstance(value, str) and not nested else value
