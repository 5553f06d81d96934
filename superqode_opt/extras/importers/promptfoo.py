"""A promptfoo config, or a file of its tests. Each test fills the first prompt with its variables."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, read_plain
from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import fold, one_line
from superqode_opt.extras.importers.promptfoo_parts import (
    DOCUMENTS,
    as_text,
    checks_of,
    is_reference,
    paths_of,
    read_document,
    read_typed,
    with_typed_values,
)
from superqode_opt.extras.importers.reading import Entry, Reading, UnsupportedError, folded, keys_in, listed
from superqode_opt.tasks.formats import MAX_BYTES, Origin, Source

_SKILL_STAYS_OUT = "The skill under test takes the place of these, so they are not in the prompt"
_PROMPT_VARIABLES = ("prompt", "query", "question", "input", "message", "task", "request")
_VARIABLE = re.compile(r"\{\{\s*([\w-]+(?:\.[\w-]+)*)\s*\}\}")
_OTHER_TEMPLATE = re.compile(r"\{\{|\{%")


def recognises(source: Source) -> bool:
    top = folded(source.data)
    if "tasks" in top:
        return False
    if "default_test" in top or {"prompts", "providers"} <= top.keys():
        return True
    tests = listed(source.data if isinstance(source.data, list) else top.get("tests"))
    if any("config" in folded(scenario) and "tests" in folded(scenario) for scenario in listed(top.get("scenarios"))):
        return True
    keys = keys_in(tests)
    return any(map(is_reference, tests)) or "vars" in keys or ("assert" in keys and "prompt" not in keys)


def read(source: Source, parse: Callable[[Path], Source]) -> Source:
    return _Importer(with_typed_values(source), parse).read()


class _Variables:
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


class _Importer:
    def __init__(self, source: Source, parse: Callable[[Path], Source]) -> None:
        self._source = source
        self._folder = source.path.parent
        self._reading = Reading(source.path)
        self._document = cache(partial(read_document, parse=parse))
        self._typed = cache(read_typed)
        self._text = cache(read_plain)
        self._top = self._reading.entry(source.data)
        self._top.accept("description", "metadata", "tags")
        self._characters = 0

    def read(self) -> Source:
        template = self._template()
        default = self._top.take("default_test")
        if isinstance(self._source.data, list):
            tests = list(self._tests(self._source.data, self._source))
        else:
            tests = [*self._tests(self._top.take("tests"), self._source, "tests"), *self._scenarios()]
            if self._top.peek("tests", "scenarios") is None:
                tests = [({}, self._source.origin())]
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
            entry = self._reading.entry(first, "prompts.")
            entry.accept("id", "label")
            first = entry.take("raw") or entry.peek("id")
        if isinstance(first, str) and re.fullmatch(r"(file://|exec:).*|[^\s{]+\.(txt|md|j2|json|ya?ml|py|js)", first):
            try:
                path, *more = paths_of(first, self._folder)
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

    def _scenarios(self) -> Iterator[tuple[object, Origin]]:
        """Each test of a scenario runs once with each of its configs."""
        for index, written in enumerate(listed(self._top.take("scenarios"))):
            origin = self._source.origin("scenarios", index)
            with self._reading.case(f"scenario {index + 1}", written, origin):
                for each in listed(self._loaded(written)):
                    scenario = self._reading.entry(each, "scenarios.")
                    scenario.accept("description")
                    tests = [test for test, _ in self._tests(scenario.take("tests") or [{}], self._source)]
                    for config, test in product(listed(scenario.take("config")) or [{}], tests):
                        yield self._under_config(test, folded(self._loaded(config))), origin

    def _under_config(self, written: object, config: dict[str, Any]) -> dict[str, Any]:
        test = folded(written)
        assertions = [*listed(config.get("assert")), *listed(test.get("assert"))]
        variables = self._merged("vars", config.get("vars"), test.get("vars"))
        return config | test | {"vars": variables, "assert": assertions}

    def _tests_in(self, reference: str) -> Iterator[tuple[object, Origin]]:
        for path in paths_of(reference, self._folder):
            if path not in self._reading.parts:
                self._reading.parts.add(path)
                source = self._document(path)
                yield from self._tests(source.data, source)

    def _tasks(self, template: Any, default: Entry, test: Entry) -> Iterator[dict[str, Any]]:
        default.accept("description", "metadata")
        options = self._reading.entry(
            self._merged("options", default.take("options"), test.take("options")), "options."
        )
        if options.take("transform", "postprocess", "transform_vars"):
            raise UnsupportedError("they need code, which is never run")
        inherited = [] if options.flag("disable_default_asserts") else listed(default.peek("assert"))
        default.accept("assert")
        description = test.text("description")
        metadata = test.take("metadata")
        assertions = [self._routed(each, metadata) for each in self._shared([*inherited, *listed(test.take("assert"))])]
        own = self._merged("vars", test.take("vars"))
        for values in _combinations(self._merged("vars", default.take("vars"), own), options):
            variables = _Variables(values, self._variable, self._reading)
            prompt, history, system = self._conversation(variables.prompt(template))
            # The skill replaces the system message, and the test's own input must not go with that.
            if lost := variables.only_in(system, own, [prompt, *(message["content"] for message in history)]):
                prompt = "".join(f"{name}: {text}\n\n" for name, text in lost.items()) + prompt
            prompt = options.text("prefix") + prompt + options.text("suffix")
            resolve = partial(self._value, variables)
            checks = [check for each in assertions for check in checks_of(each, self._reading, resolve)]
            variables.note_unused()
            self._count(prompt, history, checks)
            name = self._reading.unique(description or f"task-{digest(prompt.strip())[:12]}")
            yield {"id": name, "prompt": prompt, "history": history, "checks": checks, "metadata": metadata}

    def _count(self, *parts: object) -> None:
        """Lists of values multiply, and each product repeats the prompt."""
        self._characters += 500 + len(repr(parts))
        if self._characters > MAX_BYTES:
            raise InputError.at(self._source.path, None, "is over the size limit once its variables are filled in.")

    def _merged(self, key: str, *written: object) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for each in written:
            part = self._loaded(each) or {}
            if not isinstance(part, dict):
                raise MisfitError((key,), "must be a mapping of `key: value` pairs, or file:// and the path of one.")
            merged |= part
        return merged

    def _routed(self, assertion: Any, metadata: object) -> Any:
        """A test that wants its own skill's name as the whole reply is written for a router, and asks for a load."""
        written = folded(assertion)
        about = folded(metadata)
        names_the_skill = "skill" in about and written.get("value") == about["skill"]
        kind = fold(str(written.get("type")))
        if kind not in ("equals", "not_equals") or not (names_the_skill or about.get("type") in ("trigger", "routing")):
            return assertion
        self._reading.note(
            "These look like tests of a router, so they ask which skill is loaded", str(written.get("value"))
        )
        return written | {"type": kind.replace("equals", "skill_used")}

    def _shared(self, assertions: list[Any]) -> Iterator[Any]:
        """With each `$ref` to `assertionTemplates` looked up."""
        for assertion in assertions:
            if reference := folded(assertion).get("$ref"):
                templates = self._top.take("assertion_templates")
                name = str(reference).removeprefix("#/assertionTemplates/")
                if not isinstance(templates, dict) or name not in templates:
                    raise UnsupportedError("a `$ref` of theirs is not one of `assertionTemplates`")
                yield templates[name]
            else:
                yield assertion

    def _value(self, variables: _Variables, value: Any) -> Any:
        """An assertion's value. One from a JSON or YAML file keeps its numbers and booleans."""
        loaded = self._loaded(value, typed=True)
        if isinstance(loaded, dict):
            return loaded
        if isinstance(loaded, int | float):
            return json.dumps(loaded)
        return variables.fill(loaded)

    def _variable(self, value: Any) -> Any:
        """A JSON file goes into a prompt as it is written, and a YAML file as JSON."""
        if is_reference(value) and value.strip().lower().endswith(".json"):
            self._loaded(value)  # So that it is known to be one file, and is withheld.
            return self._text(paths_of(value, self._folder)[0]).strip()
        return self._loaded(value, typed=True)

    def _loaded(self, value: Any, *, typed: bool = False) -> Any:
        if not is_reference(value):
            return value
        path, *more = paths_of(value, self._folder)
        if more:
            raise UnsupportedError("a value of theirs is a glob of several files")
        return self._contents(path, typed=typed)

    def _contents(self, path: Path, *, typed: bool = False) -> Any:
        if path.name.lower() == "skill.md":  # A copy in the prompt would hide every edit to the skill.
            self._reading.note(_SKILL_STAYS_OUT, path.name)
            return ""
        self._reading.parts.add(path)
        if path.suffix.lower() not in DOCUMENTS:
            return self._text(path).strip()
        return self._typed(path) if typed else self._document(path).data

    def _conversation(self, prompt: Any) -> tuple[str, list[dict[str, str]], str]:
        """The last message, those before it, and the system message."""
        messages = prompt
        if isinstance(prompt, str) and prompt.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                messages = json.loads(prompt)
        if not isinstance(messages, list) or not all("role" in folded(message) for message in messages):
            return as_text(prompt), [], ""
        history = []
        system = ""
        for written in messages:
            message = self._reading.entry(written, "prompts.")
            role = message.text("role")
            content = message.text("content")
            if role in ("system", "developer"):
                self._reading.note(_SKILL_STAYS_OUT, f"the {role} message")
                system += content
            elif content and role in ("user", "assistant"):
                history.append({"role": role, "content": content})
            else:
                raise UnsupportedError("a message of theirs is not text from the user or the assistant")
        if not history or history[-1]["role"] != "user":
            raise UnsupportedError("their messages do not end with one from the user")
        return history.pop()["content"], history, system


def _combinations(variables: dict[str, Any], options: Entry) -> Iterator[dict[str, Any]]:
    """A variable that lists texts makes one test of each."""
    expand = not options.flag("disable_var_expansion")
    choices = (
        value if expand and value and isinstance(value, list) and isinstance(value[0], str) else [value]
        for value in variables.values()
    )
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))
