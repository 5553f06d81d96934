"""What a task file may hold, and the JSON Schema of that for an editor."""

import operator
from functools import reduce
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, create_model

from superqode_opt.core.files import digest
from superqode_opt.core.fitting import Form, fit
from superqode_opt.core.text import fold, one_line, suggestion
from superqode_opt.tasks.check_kinds import LISTABLE, NESTABLE, entry_model, kind_names, value_name
from superqode_opt.tasks.task import MAX_TURNS, PlayedUser, SetupStep, Split, Stub, filled

MAX_TASKS = 100_000
MAX_FILE_CHECKS = 100
MAX_STUBS = 64
DEFAULT_HELDOUT_FRACTION = 0.3
MIN_TASKS_TO_SPLIT = 20
SPLIT_NAMES: dict[str, Split] = {
    "held-in": "held-in",
    "train": "held-in",
    "training": "held-in",
    "in": "held-in",
    "all": "held-in",
    "held-out": "held-out",
    "test": "held-out",
    "validation": "held-out",
    "holdout": "held-out",
    "out": "held-out",
}
_BY_LETTERS = {name.replace("-", ""): split for name, split in SPLIT_NAMES.items()}
_Text = Annotated[str, AfterValidator(filled)]
Setup = str | SetupStep | list[SetupStep]


def parse_split(name: str) -> Split:
    """Raises ValueError with the fix."""
    split = _BY_LETTERS.get(fold(name).replace("_", ""))
    if split is None:
        raise ValueError(f'"{one_line(name, 40)}" is not a split. {suggestion(name, SPLIT_NAMES)}')
    return split


def hashed_split(task_id: str, heldout_fraction: float) -> Split:
    """Depends on the id alone, so a task stays on its side as the file grows."""
    return "held-out" if int(digest(task_id)[:8], 16) < heldout_fraction * 16**8 else "held-in"


class TurnEntry(Form):
    """One of the user's later messages."""

    expect: list[dict[str, Any]] = Field(
        default_factory=list, description="Checks on the conversation so far, before this message is sent."
    )
    say: _Text = Field(description="What the user says.")


class HistoryEntry(Form):
    """A message that came before the prompt."""

    role: Annotated[
        Literal["user", "assistant"], BeforeValidator(lambda role: fold(role) if isinstance(role, str) else role)
    ]
    content: _Text


class EvaluatorEntry(Form):
    """SuperQode's way to write a check."""

    type: str | None = Field(None, examples=["contains", "non_empty"])
    expected: Any = Field(None, description="For `contains`, the text that the reply must hold: one or a list.")
    rubric: Any = Field(None, description="Not supported. Write a `judge` check.")


class TaskEntry(Form):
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
    user: PlayedUser | None = Field(None, description="In place of `turns`: a model plays the user.")
    tools: list[Stub] = Field(
        default_factory=list, max_length=MAX_STUBS, description="Stub tools, offered beside the harness's own."
    )
    metadata: Any = Field(None, description="Free-form data of your own.")


class VariantEntry(Form):
    """A harness to compare with the baseline."""

    spec: str = Field(description="The path of a harness spec, relative to the task file.")
    name: str | None = Field(None, description="A label for readers of this file. Reports use the spec's name.")


class TaskFileEntry(Form):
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
    check: Any = reduce(operator.or_, map(entry_model, kind_names()))
    turn = _narrowed(TurnEntry, "Turn", expect=list[check])
    task = _narrowed(TaskEntry, "Task", checks=list[check], turns=list[turn])  # type: ignore[valid-type]
    file = _narrowed(TaskFileEntry, "TaskFile", checks=list[check], tasks=list[task])  # type: ignore[valid-type]
    schema = file.model_json_schema()
    for kind in kind_names():
        _allow_spellings(kind, schema["$defs"][entry_model(kind).__name__])
    _allow_bare_text(schema["$defs"])
    bare_list = {"type": ["object", "array"], "items": schema["properties"]["tasks"]["items"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["tasks"], **bare_list}


def _allow_spellings(kind: str, entry: dict[str, Any]) -> None:
    """What a CheckBuilder takes besides the plain form."""
    plain = entry["properties"][kind]
    forms = [plain]
    if kind in LISTABLE:
        forms.append({"type": "array", "items": {"type": "string"}, "minItems": 1})
    if kind == "json_schema":
        forms.append({"type": "string", "description": "The path of a .json file, relative to the task file."})
    if kind in NESTABLE:
        forms.append({"type": "object", "required": [value_name(kind)]})
        entry |= {"if": {"properties": {kind: plain}}, "then": {"required": entry["required"]}, "required": [kind]}
    entry["properties"][kind] = {"description": plain.get("description", ""), "anyOf": forms}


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
