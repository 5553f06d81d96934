"""The kinds of file in a suite: Markdown with frontmatter, and a saved session."""

import json
import re
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.extras.importers.reading import Reading, folded, listed
from superqode_opt.skill.document import split_frontmatter


def children(folder: Path) -> dict[str, Path]:
    """By name in lower case, without the hidden ones."""
    try:
        found = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError.at(folder, None, f"cannot be read ({error.strerror}).") from None
    return {path.name.lower(): path for path in found if not path.name.startswith(".")}


def mapping_in(text: str, path: Path) -> dict[str, Any]:
    data = parse_yaml(text, path) or {}
    if not isinstance(data, dict):
        raise InputError.at(path, None, "must hold `key: value` pairs.")
    return data


def read_markdown(path: Path) -> tuple[dict[str, Any], str]:
    """The frontmatter and the body."""
    head, body = split_frontmatter(read_plain(path))
    if not head and re.match(r"\s*---[ \t]*\n", body):
        raise InputError.at(path, "line 1", "starts frontmatter that never ends. Close it with a line of ---.")
    return mapping_in(re.sub(r"(?m)^---[ \t]*$", "", head), path), body.strip()


def read_session(path: Path, reading: Reading) -> list[dict[str, str]]:
    """The text of each message."""
    messages = []
    for number, line in enumerate(read_plain(path).split("\n"), start=1):
        try:
            event = folded(json.loads(line or "{}"))
        except (ValueError, RecursionError):
            raise InputError.at(path, f"line {number}", "is not JSON. A session has one event on each line.") from None
        message = folded(event.get("message")) or event
        if message.get("role") not in ("user", "assistant") or event.get("is_sidechain"):
            continue
        texts = [part if isinstance(part, str) else folded(part).get("text") for part in listed(message.get("content"))]
        if None in texts:
            reading.note("Only the text of these sessions is used, without their tool calls", path.name)
        if text := "\n".join(text for text in texts if isinstance(text, str)).strip():
            messages.append({"role": message["role"], "content": text})
    return messages
