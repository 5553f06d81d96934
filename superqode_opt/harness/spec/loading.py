"""Reading a harness spec, with what it inherits."""

import os
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text
from superqode_opt.core.fitting import validate
from superqode_opt.core.text import fold
from superqode_opt.harness.spec.schema import Spec

__all__ = ["MAX_SPEC_BYTES", "Spec", "load_spec", "parse_spec"]

MAX_SPEC_BYTES = MEGABYTE
MAX_ANCESTORS = 16

_TEMPLATES: dict[str, dict[str, Any]] = {
    "coding": {"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": True}},
    "no_tool": {"flavor": "no_tool"},
}


def load_spec(path: Path | None) -> Spec:
    """With no path, the defaults."""
    return Spec() if path is None else parse_spec(read_text(path, MAX_SPEC_BYTES), path)


def parse_spec(text: str, path: Path) -> Spec:
    """`path` names the spec in messages, and is where `inherits` starts from."""
    keys = _with_inherited(text, path, ())
    keys.setdefault("name", path.stem)
    if any(agent.get("tools") for agent in keys.get("agents", ())):
        keys.setdefault("flavor", "coding")
    return validate(Spec, keys, path, text)


def own_spec(text: str, path: Path) -> Spec:
    """What this one file says, without what it inherits. All its keys may stand under `harness`."""
    data = parse_yaml(text, path) or {}
    if isinstance(data, dict) and [fold(key) for key in data] == ["harness"]:
        (data,) = data.values()
    return validate(Spec, data, path, text)


def _with_inherited(text: str, path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    """Each file is validated alone, so that an error names the file that holds it."""
    spec = own_spec(text, path)
    keys = spec.model_dump(exclude_unset=True)
    parent = spec.inherits or spec.extends
    return _merged(_parent(parent, path, heirs), keys) if parent else keys


def _parent(name: str, path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    file = path.parent / name
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        if fold(name) in _TEMPLATES:
            return _TEMPLATES[fold(name)]
        raise InputError.at(path, "inherits", f"there is no file {file}. Name a spec file, coding or no_tool.")
    heirs = (*heirs, path.resolve())
    if file.resolve() in heirs:
        raise InputError.at(path, "inherits", f"{name} leads back to this file. Remove one `inherits`.")
    if len(heirs) > MAX_ANCESTORS:
        raise InputError.at(path, "inherits", f"is over the limit of {MAX_ANCESTORS} levels. Merge some of the files.")
    keys = _with_inherited(read_text(file, MAX_SPEC_BYTES), file, heirs)
    keys.pop("name", None)  # Variants of one base are told apart by name.
    return keys


def _merged(parent: Any, child: Any) -> Any:
    if isinstance(parent, dict) and isinstance(child, dict):
        return parent | {key: _merged(parent.get(key), value) for key, value in child.items()}
    return child
