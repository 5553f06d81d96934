"""Checks on the text of a reply. No reason quotes the reply, so equal failures have equal reasons."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.text import one_line, printable, trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.tasks.task import Attempt, Check

if TYPE_CHECKING:
    import regex

TIMEOUT_SECONDS = 2.0
MAX_UNROLLED = 100_000
_TOKEN = re.compile(r"\\[xN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{(\d{1,20})(?:,\d*)?\}|.", re.DOTALL)
_FENCED = re.compile(r"(`{3,}+|~{3,}+)[A-Za-z]*+(.*)\1", re.DOTALL)


def result(check: Check, passed: bool, reason: str) -> CheckResult:
    return CheckResult(check.kind, passed, "" if passed else reason, check.hint)


def required(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty, so the check tests nothing. Give it a value, or remove it.")
    return text.strip()


def _graded(reply: str) -> str:
    return reply.replace("\r\n", "\n").strip()


def _every_reply(transcript: Transcript) -> list[str]:
    """What a check that forbids something reads. The task's own history is not the agent's doing."""
    earlier = [said.content for said in transcript.conversation if said.role == "assistant" and not said.given]
    beside_calls = [call.said for call in transcript.tool_calls if call.said]
    return [*earlier, *beside_calls, transcript.reply]


@dataclass(frozen=True)
class TextCheck:
    kind: ClassVar[str]
    verb: ClassVar[str]
    """One that starts with "not" forbids the text, in every reply."""
    text: str
    ignore_case: bool = False
    hint: str | None = None

    def __post_init__(self) -> None:
        if not self.text.isspace():  # A check may well look for a line break.
            required(self.text)

    def run(self, attempt: Attempt) -> CheckResult:
        if self.verb.startswith("not "):
            passed = not any(self.matches(_graded(reply)) for reply in _every_reply(attempt.transcript))
        else:
            passed = self.matches(_graded(attempt.transcript.reply))
        return result(self, passed, f"expected {self.expectation}")

    def matches(self, text: str) -> bool:
        return self._comparable(self.text) in self._comparable(text)

    @property
    def expectation(self) -> str:
        return f"{self.verb} {self._shown()}" + (" (in any letter case)" if self.ignore_case else "")

    def _shown(self) -> str:
        return json.dumps(trim(self.text, 200), ensure_ascii=False).replace("\xa0", r"\u00a0")

    def _comparable(self, text: str) -> str:
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text).replace("\r\n", "\n")


class Contains(TextCheck):
    """The reply holds this text."""

    kind = "contains"
    verb = "to contain"

    @property
    def expected_phrases(self) -> tuple[str, ...]:
        return (self.text,)


class NotContains(TextCheck):
    """No reply holds this text."""

    kind = "not_contains"
    verb = "not to contain"


class Equals(TextCheck):
    """The reply is this text, apart from surrounding whitespace."""

    kind = "equals"
    verb = "exactly"

    def __post_init__(self) -> None:
        # Empty text is allowed here: it asks for an empty reply.
        object.__setattr__(self, "text", self.text.strip())

    @property
    def expected_phrases(self) -> tuple[str, ...]:
        return (self.text,) if self.text else ()

    def matches(self, text: str) -> bool:
        return self._comparable(self.text) == self._comparable(text)


class Regex(TextCheck):
    """This regular expression matches somewhere in the reply."""

    kind = "regex"
    verb = "to match"

    def __post_init__(self) -> None:
        super().__post_init__()
        compile_pattern(self.text, self.ignore_case)

    def matches(self, text: str) -> bool:
        return occurs(self.text, text, self.ignore_case)

    def _shown(self) -> str:
        return show_pattern(self.text)


class NotRegex(Regex):
    """This regular expression matches in no reply."""

    kind = "not_regex"
    verb = "not to match"


def show_pattern(pattern: str) -> str:
    return "/" + printable(trim(pattern, 200)).replace("\n", "\\n") + "/"


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    """A task's pattern must neither hang a run nor exhaust its memory. Raises ValueError with the fix."""
    import regex

    if "\b" in pattern:
        raise ValueError("holds a backspace, which is what \\b means in double quotes. Use single quotes, or \\\\b.")
    if len(pattern) > MAX_UNROLLED or ("{" in pattern and _unrolled_size(pattern) > MAX_UNROLLED):
        raise ValueError(f"is over {MAX_UNROLLED:,} characters with its repeats written out. Use smaller counts.")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(
            f"{show_pattern(pattern)} is not a regular expression ({error}). Put \\ before a symbol to match it."
        ) from None


def _unrolled_size(pattern: str) -> int:
    """The compiler writes `x{n}` out n times, so nested counts multiply its memory."""
    groups = [0]
    last = 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1]:
            last *= max(int(token[1]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
    return sum(groups)


def occurs(pattern: str, text: str, ignore_case: bool = False) -> bool:
    try:
        return compile_pattern(pattern, ignore_case).search(text, timeout=TIMEOUT_SECONDS) is not None
    except TimeoutError:
        raise RolloutError(
            f"the regex {show_pattern(pattern)} ran for over {TIMEOUT_SECONDS:g} s. Simplify its nested repeats."
        ) from None


@dataclass(frozen=True, slots=True)
class JsonSchema:
    """The reply is JSON that fits this JSON Schema. One code fence may surround it."""

    kind: ClassVar[str] = "json_schema"
    schema: dict[str, Any]
    hint: str | None = None

    def __post_init__(self) -> None:
        _validator_class(json.dumps(self.schema))

    def run(self, attempt: Attempt) -> CheckResult:
        from jsonschema.exceptions import best_match
        from referencing import Registry

        reply = _graded(attempt.transcript.reply)
        fenced = _FENCED.fullmatch(reply)
        keys: set[str] = set()

        def note_keys(entries: dict[str, Any]) -> dict[str, Any]:
            keys.update(entries)
            return entries

        try:
            value = json.loads(
                fenced[2] if fenced else reply,
                parse_constant=int,  # which refuses NaN and Infinity
                object_hook=note_keys,
            )
        except (ValueError, RecursionError):
            return result(self, False, "expected JSON and nothing else")
        source = json.dumps(self.schema)
        # An empty registry has no way to fetch a remote reference.
        validator = _validator_class(source)(_with_safe_patterns(source, keys), registry=Registry())
        error = best_match(validator.iter_errors(value))
        return result(self, error is None, "" if error is None else _reason(error))


def _reason(error: Any) -> str:
    place = "$" + "".join("[]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    if error.validator == "required":
        missing = next(key for key in error.validator_value if key not in error.instance)
        return f'expected JSON with the key "{missing}" at {place}'
    if error.validator is None:
        return f"expected JSON without a value that the schema forbids at {place}"
    rule = one_line(json.dumps(error.validator_value, ensure_ascii=False), 120)
    return f"expected JSON with {error.validator} {rule} at {place}"


def _subschemas(schema: Any) -> list[tuple[dict[str, Any], Any]]:
    """Each schema in this one, itself included, with the resolver for its references."""
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    found = [(root, Registry[Any]().resolver_with_root(root))]
    for resource, resolver in found:
        found.extend((child, resolver.in_subresource(child)) for child in resource.subresources())
    return [(resource.contents, resolver) for resource, resolver in found if isinstance(resource.contents, dict)]


def _with_safe_patterns(source: str, keys: set[str]) -> Any:
    """jsonschema matches keys with `re`, which has no timeout. So each pattern becomes a list of the keys it takes."""
    schema = json.loads(source)
    for part, _ in _subschemas(schema):
        part.pop("$schema", None)  # or jsonschema would switch back to its stock validator here
        patterns = part.get("patternProperties", {})
        for number, pattern in enumerate(list(patterns)):
            taken = "|".join(rf"\A{re.escape(key)}\Z" for key in keys if occurs(pattern, key))
            patterns[f"(?#{number}){taken or '(?!)'}"] = patterns.pop(pattern)
    return schema


def _timed_pattern(validator: Any, pattern: str, instance: object, schema: object) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not occurs(pattern, instance):
        yield ValidationError("does not match")


@lru_cache(maxsize=1024)
def _validator_class(source: str) -> Any:
    """The validator for the schema's draft. Raises ValueError where the schema is faulty."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = json.loads(source)
    stock: Any = Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        stock = validators.validator_for(schema, default=stock)
    try:
        stock.check_schema(schema, format_checker=None)
    except SchemaError as error:
        fix = 'Write "null" in quotes.' if error.instance is None else "Correct it."
        raise ValueError(f"is not a JSON Schema at {error.json_path}: {one_line(error.message, 150)}. {fix}") from None
    for part, resolver in _subschemas(schema):
        for pattern in [part.get("pattern", ""), *part.get("patternProperties", ())]:
            compile_pattern(pattern)
        _refuse_misspelling(part, list(stock.VALIDATORS))
        _refuse_outside_reference(part, resolver)
    return validators.extend(stock, {"pattern": _timed_pattern})  # type: ignore[no-untyped-call]


def _refuse_misspelling(part: dict[str, Any], keywords: list[str]) -> None:
    """JSON Schema ignores a keyword that it does not know, which would let every reply pass."""
    for key in part:
        for close in difflib.get_close_matches(key, keywords, n=1, cutoff=0.75):
            if key != close and not key.startswith(("$", "x-")) and key not in ("minContains", "maxContains"):
                raise ValueError(f'"{key}" is no keyword of this JSON Schema draft. Did you mean "{close}"?')


def _refuse_outside_reference(part: dict[str, Any], resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    for reference in (part[key] for key in ("$ref", "$dynamicRef") if key in part):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(
                f'"{one_line(reference)}" is not in this schema, and none is fetched. Put it under $defs.'
            ) from None


ON_THE_REPLY = (TextCheck, JsonSchema)
