"""A promptfoo config, or a file of its tests. Each test fills the first prompt with its variables."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, read_plain
from superqode_opt.core.models import MisfitError
from superqode_opt.core.scalars import fold
from superqode_opt.extras.importers.promptfoo import files
from superqode_opt.extras.importers.promptfoo.assertions import checks_of
from superqode_opt.extras.importers.promptfoo.variables import Variables
from superqode_opt.extras.importers.reading import Entry, Reading, UnsupportedError, folded, listed
from superqode_opt.tasks.source import MAX_BYTES, Origin, Source

_SKILL_STAYS_OUT = "The skill under test takes the place of these, so they are not in the prompt"


def recognises(source: Source) -> bool:
    top = folded(source.data)
    if "tasks" in top:
        return False
    if "defaulttest" in top or {"prompts", "providers"} <= top.keys():
        return True
    tests = listed(top.get("tests")) if top else source.data if isinstance(source.data, list) else []
    written = {key for test in tests if isinstance(test, dict) for key in test}
    keys = set(map(fold, written))
    return any(map(files.is_reference, tests)) or "vars" in keys or ("assert" in keys and "prompt" not in keys)


def read(source: Source, parse: Callable[[Path], Source]) -> Source:
    return _Importer(files.with_typed_values(source), parse).read()


class _Importer:
    def __init__(self, source: Source, parse: Callable[[Path], Source]) -> None:
        self._source = source
        self._folder = source.path.parent
        self._reading = Reading(source.path)
        self._document = cache(partial(files.read_document, parse=parse))
        self._text = cache(read_plain)
        self._top = self._reading.top(source.data)
        self._top.accept("description", "metadata", "tags")
        self._characters = 0

    def read(self) -> Source:
        template = self._template()
        default = self._top.take("defaulttest")
        if isinstance(self._source.data, list):
            tests = list(self._tests(self._source.data, self._source))
        else:
            tests = list(self._tests(self._top.take("tests") or [{}], self._source, "tests"))
        for number, (test, origin) in enumerate(tests, start=1):
            name = str(folded(test).get("description") or f"test {number}")
            with self._reading.case(name, test, origin):
                entries = (self._reading.entry(self._loaded(default), "defaultTest."), self._reading.entry(test))
                for task in self._tasks(template, *entries):
                    self._reading.add(task, origin)
        return self._reading.source()

    def _template(self) -> Any:
        """Text or a list of messages. None where the config has no prompt that can be read."""
        written = self._top.take("prompts")
        first, *others = (list(written) if isinstance(written, dict) else listed(written)) or [None]
        if isinstance(first, dict):
            entry = self._reading.top(first, "prompts.")
            entry.accept("id", "label")
            first = entry.take("raw") or entry.peek("id")
        if isinstance(first, str) and re.fullmatch(r"(file://|exec:).*|[^\s{]+\.(txt|md|j2|json|ya?ml|py|js)", first):
            try:
                path, *more = files.paths_of(first, self._folder)
            except UnsupportedError as reason:
                self._reading.note(f"These prompts are left out, because {reason}", first)
                return None
            others += more
            first = self._contents(path)
            if path.suffix.lower() == ".txt":
                first, *more_texts = first.split("\n---\n")
                others += more_texts
        for other in others:
            self._reading.note("Only the first prompt is used, not these", str(other))
        return first

    def _tests(self, written: object, source: Source, *steps: str) -> Iterator[tuple[object, Origin]]:
        for index, test in enumerate(written if isinstance(written, list) else [written]):
            origin = source.origin(*steps, index)
            reference = test if isinstance(test, str) else folded(test).get("path")
            if isinstance(reference, str):
                with self._reading.case(reference, test, origin):
                    yield from self._tests_in(reference)
            elif test is not None:
                yield test, origin

    def _tests_in(self, reference: str) -> Iterator[tuple[object, Origin]]:
        for path in files.paths_of(reference, self._folder):
            if path not in self._reading.parts:
                self._reading.parts.add(path)
                source = self._document(path)
                yield from self._tests(source.data, source)

    def _tasks(self, template: Any, default: Entry, test: Entry) -> Iterator[dict[str, Any]]:
        default.accept("description", "metadata")
        options = self._reading.entry(self._merged(default, test, "options"), "options.")
        if options.take("transform", "postprocess", "transformvars"):
            raise UnsupportedError("they need code, which is never run")
        inherited = [] if options.flag("disabledefaultasserts") else listed(default.peek("assert"))
        default.accept("assert")
        assertions = [*inherited, *listed(test.take("assert"))]
        description = test.text("description")
        metadata = test.take("metadata")
        for values in _combinations(self._merged(default, test, "vars"), options):
            variables = Variables(values, self._loaded, self._reading)
            prompt, history = self._conversation(variables.prompt(template))
            prompt = options.text("prefix") + prompt + options.text("suffix")
            resolve = partial(self._value, variables)
            checks = [check for each in self._shared(assertions) for check in checks_of(each, self._reading, resolve)]
            variables.note_unused()
            self._count(prompt, history, checks)
            name = self._reading.unique(description or f"task-{digest(prompt.strip())[:12]}")
            yield {"id": name, "prompt": prompt, "history": history, "checks": checks, "metadata": metadata}

    def _count(self, *parts: object) -> None:
        """Lists of values multiply, and each product repeats the prompt."""
        self._characters += 500 + len(repr(parts))
        if self._characters > MAX_BYTES:
            raise InputError.at(self._source.path, None, "is over the size limit once its variables are filled in.")

    def _merged(self, default: Entry, test: Entry, key: str) -> dict[str, Any]:
        parts = [self._loaded(entry.take(key)) or {} for entry in (default, test)]
        if not all(isinstance(part, dict) for part in parts):
            raise MisfitError((key,), "must be a mapping of `key: value` pairs, or file:// and the path of one.")
        return {**parts[0], **parts[1]}

    def _shared(self, assertions: list[Any]) -> Iterator[Any]:
        """With each `$ref` to `assertionTemplates` looked up."""
        for assertion in assertions:
            if reference := folded(assertion).get("$ref"):
                templates = self._top.take("assertiontemplates")
                name = str(reference).removeprefix("#/assertionTemplates/")
                if not isinstance(templates, dict) or name not in templates:
                    raise UnsupportedError("a `$ref` of theirs is not one of `assertionTemplates`")
                yield templates[name]
            else:
                yield assertion

    def _value(self, variables: Variables, value: Any) -> Any:
        loaded = self._loaded(value)
        return loaded if isinstance(loaded, dict) else variables.fill(loaded)

    def _loaded(self, value: Any) -> Any:
        if not files.is_reference(value):
            return value
        path, *more = files.paths_of(value, self._folder)
        if more:
            raise UnsupportedError("a value of theirs is a glob of several files")
        return self._contents(path)

    def _contents(self, path: Path) -> Any:
        if path.name.lower() == "skill.md":  # A copy in the prompt would hide every edit to the skill.
            self._reading.note(_SKILL_STAYS_OUT, path.name)
            return ""
        self._reading.parts.add(path)
        if path.suffix.lower() not in files.DOCUMENTS:
            return self._text(path).strip()
        source = self._document(path)
        return files.typed(source) if folded(source.data).keys() & {"$schema", "properties"} else source.data

    def _conversation(self, prompt: Any) -> tuple[str, list[dict[str, str]]]:
        """The last message, and those before it."""
        messages = prompt
        if isinstance(prompt, str) and prompt.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                messages = json.loads(prompt)
        if not isinstance(messages, list) or not all("role" in folded(message) for message in messages):
            return prompt if isinstance(prompt, str) else json.dumps(prompt, ensure_ascii=False), []
        history = []
        for message in (self._reading.entry(message, "prompts.") for message in messages):
            role = message.text("role")
            content = message.text("content")
            if role in ("system", "developer"):
                self._reading.note(_SKILL_STAYS_OUT, f"the {role} message")
            elif content and role in ("user", "assistant"):
                history.append({"role": role, "content": content})
            else:
                raise UnsupportedError("a message of theirs is not text from the user or the assistant")
        if not history or history[-1]["role"] != "user":
            raise UnsupportedError("their messages do not end with one from the user")
        return history.pop()["content"], history


def _combinations(variables: dict[str, Any], options: Entry) -> Iterator[dict[str, Any]]:
    """A variable that lists texts makes one test of each."""
    expand = not options.flag("disablevarexpansion")
    choices = (
        value if expand and value and isinstance(value, list) and isinstance(value[0], str) else [value]
        for value in variables.values()
    )
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))
