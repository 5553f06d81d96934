"""What a task file may hold."""

from typing import Any

from pydantic import BaseModel, Field, create_model

from superqode_opt.core.fitting import fit
from superqode_opt.tasks.check_kinds import MarkEntry, entry_model, kind_names
from superqode_opt.tasks.conversation import (
    MAX_STUBS,
    MAX_TURNS,
    HistoryEntry,
    StrictEntry,
    StubEntry,
    TurnEntry,
    UserEntry,
)
from superqode_opt.tasks.spellings import FILE_TEXT_KEYS, LISTABLE, VALUE_KEYS
from superqode_opt.tasks.splits import SPLIT_NAMES

MAX_TASKS = 100_000
MAX_FILE_CHECKS = 100
SETUP_SECONDS = 600


class EvaluatorEntry(StrictEntry):
    """SuperQode's way to write a check."""

    type: str | None = Field(None, examples=["contains", "non_empty"])
    expected: Any = Field(None, description="For `contains`, the text that the reply must hold: one or a list.")
    rubric: Any = Field(None, description="Not supported. Write a `judge` check.")


class SetupEntry(StrictEntry):
    """A command that prepares the workspace before the agent starts."""

    command: str = Field(description="A shell line. It runs in the sandbox, once for each distinct set of files.")
    network: bool = Field(False, description="Whether it may use the network, as to install packages.")
    timeout: float = Field(SETUP_SECONDS, gt=0, description="In seconds.")


Setup = str | SetupEntry | list[SetupEntry]


class TaskEntry(StrictEntry):
    """A prompt, and the checks on its result."""

    id: str | None = Field(None, description="A name that no other task has. By default, a hash of the prompt.")
    prompt: str = Field(description="What the model or the agent is asked.")
    split: str | None = Field(
        None, description="Held-in tasks guide the search; held-out ones prove it.", examples=list(SPLIT_NAMES)
    )
    expect_contains: list[str] | str = Field(
        default_factory=list, description="Text that the reply must hold, in the same letter case: one or a list."
    )
    checks: list[dict[str, Any]] = Field(default_factory=list, description="The task passes when all of them do.")
    evaluator: EvaluatorEntry | None = None
    reference: str | None = Field(None, description="A model answer. It may become a worked example.")
    tags: list[str] | str = Field(default_factory=list, description="Labels of your own.")
    files: dict[str, str] = Field(
        default_factory=dict, description="For each workspace path, a file or folder relative to the task file."
    )
    setup: Setup = Field(
        default_factory=list, description="A command that prepares the workspace before the agent starts."
    )
    history: list[HistoryEntry] = Field(default_factory=list, description="The messages before the prompt.")
    turns: list[TurnEntry] = Field(default_factory=list, max_length=MAX_TURNS, description="The user's later messages.")
    user: UserEntry | None = Field(None, description="In place of `turns`: a model plays the user.")
    tools: list[StubEntry] = Field(
        default_factory=list, max_length=MAX_STUBS, description="Stub tools, offered beside the harness's own."
    )
    metadata: Any = Field(None, description="Free-form data of your own.")


class VariantEntry(StrictEntry):
    """A harness to compare with the baseline."""

    spec: str = Field(description="The path of a harness spec, relative to the task file.")
    name: str | None = Field(None, description="A label for readers of this file. Reports use the spec's name.")


class TaskFileEntry(StrictEntry):
    """Tasks for superqode-opt."""

    name: str | None = Field(None, description="A label for readers of this file.")
    description: str | None = Field(None, description="A note for readers of this file.")
    tasks: list[Any] = Field(default_factory=list, description="The tasks.")
    checks: list[dict[str, Any]] = Field(
        default_factory=list, max_length=MAX_FILE_CHECKS, description="Checks for every task."
    )
    setup: Setup = Field(
        default_factory=list, description="A command that prepares every workspace, before the task's own."
    )
    variants: list[VariantEntry] = Field(default_factory=list, description="Harnesses for `harness eval` to compare.")
    metadata: Any = Field(None, description="Free-form data of your own.")
    schema_address: str | None = Field(None, alias="$schema", description="Where an editor finds this schema.")


def task_file_entry(data: object) -> TaskFileEntry:
    """A file may be a bare list of tasks."""
    if isinstance(data, list):
        data = {"tasks": data}
    return fit(TaskFileEntry, data)


def task_file_schema() -> dict[str, Any]:
    """The JSON Schema of a task file, with every installed kind of check."""
    first, *others = (entry_model(kind) for kind in kind_names())
    check: Any = first
    for other in others:
        check |= other
    turn = _narrowed(TurnEntry, "Turn", expect=list[check])
    task = _narrowed(TaskEntry, "Task", checks=list[check], turns=list[turn])  # type: ignore[valid-type]
    file = _narrowed(TaskFileEntry, "TaskFile", checks=list[check], tasks=list[task])  # type: ignore[valid-type]
    schema = file.model_json_schema()
    for kind in kind_names():
        entry = schema["$defs"][entry_model(kind).__name__]
        _allow_spellings(kind, entry)
        entry["properties"] = MarkEntry.model_json_schema()["properties"] | entry["properties"]
    _allow_bare_text(schema["$defs"])
    bare_list = {"type": ["object", "array"], "items": schema["properties"]["tasks"]["items"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["tasks"], **bare_list}


def _allow_spellings(kind: str, entry: dict[str, Any]) -> None:
    """What `plain_entries` takes besides the plain form."""
    options = dict(entry["properties"])
    plain = options.pop(kind)
    forms = [plain]
    if kind in (*LISTABLE, "command"):
        forms.append({"type": "array", "items": {"type": "string"}, "minItems": 1})
    if kind == "json_schema":
        forms.append({"type": "string", "description": "The path of a .json file, relative to the task file."})
    if kind in VALUE_KEYS:
        inner = options | {key: {"anyOf": list(forms)} for key in VALUE_KEYS[kind]}
        if kind == "file_contains":
            inner |= dict.fromkeys(FILE_TEXT_KEYS, options["text"])
            forms.append({"type": "object", "minProperties": 1, "maxProperties": 1})
            entry |= {"required": [kind], "if": {"properties": {kind: plain}}, "then": {"required": ["text"]}}
        forms.append({"type": "object", "properties": inner, "additionalProperties": False})
    if len(forms) > 1:
        entry["properties"][kind] = {"description": plain["description"], "anyOf": forms}


def _narrowed(model: type[BaseModel], name: str, **annotations: Any) -> type[BaseModel]:
    """Loading checks these lists item by item, so the models leave their items open."""
    fields: dict[str, Any] = {key: (annotation, model.model_fields[key]) for key, annotation in annotations.items()}
    return create_model(name, __base__=model, __doc__=model.__doc__, **fields)


def _allow_bare_text(schema: object) -> None:
    """An editor takes a bare `1.10` or `true` for a number or a boolean. We read it as text, so it is no fault."""
    if isinstance(schema, dict):
        if schema.get("type") == "string":
            schema["type"] = ["string", "number", "boolean"]
        _allow_bare_text(list(schema.values()))
    elif isinstance(schema, list):
        for part in schema:
            _allow_bare_text(part)
