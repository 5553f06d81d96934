"""What a task file may hold."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model, field_validator

from superqode_opt.core.files import digest
from superqode_opt.core.fitting import fit, suggestion
from superqode_opt.core.text import fold, one_line
from superqode_opt.tasks.check_kinds import FILE_TEXT_KEYS, LISTABLE, VALUE_KEYS, MarkEntry, entry_model, kind_names
from superqode_opt.tasks.task import Split, Stub, Task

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


def parse_split(name: str) -> Split:
    """Raises ValueError with the fix."""
    split = _BY_LETTERS.get(fold(name).replace("_", ""))
    if split is None:
        raise ValueError(f'"{one_line(name, 40)}" is not a split. {suggestion(name, SPLIT_NAMES)}')
    return split


def hashed_split(task_id: str, heldout_fraction: float) -> Split:
    """Depends on the id alone, so a task stays on its side as the file grows."""
    return "held-out" if int(digest(task_id)[:8], 16) < heldout_fraction * 16**8 else "held-in"


def repeated_prompts(tasks: Sequence[Task]) -> list[tuple[Task, Task]]:
    """Each held-out task with the held-in one whose prompt and files it repeats, letter case and spacing aside."""

    def question(task: Task) -> int:
        return hash((" ".join(task.prompt.casefold().split()), task.history, *sorted(task.files.items())))

    held_out = [task for task in tasks if task.split == "held-out"]
    held_in = {question(task): task for task in reversed(tasks) if task.split == "held-in"} if held_out else {}
    return [(task, twin) for task in held_out if (twin := held_in.get(question(task)))]


MAX_TURNS = 50
MAX_STUBS = 64
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,48}")


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Write the text, or remove the item.")
    return text


_Text = Annotated[str, AfterValidator(_filled)]


class StrictEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class TurnEntry(StrictEntry):
    """One of the user's later messages."""

    expect: list[dict[str, Any]] = Field(
        default_factory=list, description="Checks on the conversation so far, before this message is sent."
    )
    say: _Text = Field(description="What the user says.")


class HistoryEntry(StrictEntry):
    """A message that came before the prompt."""

    role: Annotated[
        Literal["user", "assistant"], BeforeValidator(lambda role: fold(role) if isinstance(role, str) else role)
    ]
    content: _Text


class UserEntry(StrictEntry):
    """A user whom the model of --user-lm plays."""

    goal: _Text = Field(description="What the user wants and knows. The assistant does not see it.")
    max_turns: int = Field(5, ge=2, le=MAX_TURNS, description="The most messages that the user sends, with the prompt.")


class StubCaseEntry(StrictEntry):
    """The result of some calls of a stub."""

    input: dict[str, str] = Field(description="The values that the call's input must have.")
    result: str


class StubEntry(StrictEntry):
    """A tool that does nothing, and gives a set result."""

    name: str
    description: str = Field("", description="What the model is told about the tool.")
    parameters: dict[str, Any] = Field(default_factory=dict, description="A JSON Schema of the tool's input.")
    result: str = Field("Done.", description="What a call returns.")
    cases: list[StubCaseEntry] = Field(default_factory=list, description="Other results. The first that fits is given.")

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not _TOOL_NAME.fullmatch(name.strip()):
            raise ValueError("must be 1 to 48 letters, digits, `_` or `-`, as providers require. Rename the tool.")
        return name.strip()

    @field_validator("parameters")
    @classmethod
    def _object_schema(cls, schema: dict[str, Any]) -> dict[str, Any]:
        if schema and (schema.get("type", "object") != "object" or not {"type", "properties"} & set(schema)):
            raise ValueError("must be the JSON Schema of an object, as in `{properties: {table: {type: string}}}`.")
        return schema

    def stub(self) -> Stub:
        schema = {"type": "object", "properties": {}} | self.parameters
        cases = tuple((case.input, case.result) for case in self.cases)
        return Stub(self.name, self.description, json.dumps(schema), self.result, cases)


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
