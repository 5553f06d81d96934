"""Blocks as HTML. Text is escaped, and what an agent made is shown where it can run nothing and load nothing."""

import hashlib
import re
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from html import escape
from itertools import groupby, zip_longest
from pathlib import Path, PurePosixPath
from urllib.parse import quote, urlencode

import filetype
from markupsafe import Markup

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE, make_ignored_folder
from superqode_opt.core.text import printable, safe_name
from superqode_opt.sandbox.viewing import pictures_of
from superqode_opt.skill.private import WORK_MARK
from superqode_opt.views.blocks import (
    Action,
    Block,
    Columns,
    Details,
    Diff,
    Fields,
    Heading,
    Items,
    Made,
    Notice,
    Quote,
    Table,
    Text,
    is_empty,
    left_out,
    tone_of,
)
from superqode_opt.views.tasks import shared_length
from superqode_opt.views.work import SHOWN_CHARACTERS

MAX_INLINE_BYTES = 300_000
"""A larger picture lies beside the page, and a larger web page gets no preview."""
MAX_BESIDE_BYTES = 200 * MEGABYTE
DRAWING_SECONDS = 45
"""A document takes seconds to draw, so those that come later on the page get only their text."""
_NO_ROOM = Markup('<p class="quiet">There is no room for it beside this page.</p>')
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_HARMLESS_SUFFIXES = (".pdf", ".docx", ".xlsx", ".pptx", ".zip", ".csv", ".json", ".txt")
"""A browser runs none of these. Any other file gets `.txt` or `.bin` after its name."""
_PREVIEW_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:"
# A policy does not stop the look-up of a linked host. So links are renamed, and so are frames, which could hold one.
_LINKING_TAG = re.compile(r"<(/?)(?=(?:link|iframe|frame|meta|base|object|embed)\b)", re.IGNORECASE)
_LINK_TARGET = re.compile(r"""\bhref(?=\s*=(?!\s*["']?#))""", re.IGNORECASE)


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. A child or a value that is not Markup already is escaped; `_` in a name stands for `-`."""
    opening = name
    for key, value in attributes.items():
        if value is not None and (value or key != "class_"):
            opening += f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"'
    if name == "img":
        return Markup(f"<{opening}>")
    body = "".join(child if isinstance(child, Markup) else escape(printable(str(child))) for child in children)
    return Markup(f"<{opening}>{body}</{name}>")


class HtmlRenderer:
    """Renders for one page, and writes into `beside` the files that are too large to be part of it."""

    def __init__(self, beside: Path) -> None:
        self._beside = beside
        self._bytes_beside = 0
        self._drawings: dict[bytes, list[Markup]] = {}
        self._drawing_ends = time.monotonic() + DRAWING_SECONDS

    def __call__(self, blocks: Iterable[Block], tasks: str = "task") -> Markup:
        """`tasks` names the page's list of tasks that links lead into."""
        return Markup().join(part for block in blocks if not is_empty(block) for part in self._parts(block, tasks))

    def _parts(self, block: Block, tasks: str) -> Iterator[Markup]:
        match block:
            case Heading():
                yield tag("h2", block.text, class_=block.tone)
            case Text():
                label = tag("b", f"{block.label}: ") if block.label else ""
                yield tag("p", label, block.text, class_=block.tone)
            case Notice():
                yield tag("p", block.text, class_="note")
            case Items():
                yield _list(block, tasks)
            case Fields():
                yield tag("dl", *(tag("dt", name) + tag("dd", text) for name, text in block.rows))
            case Table():
                yield _table(block)
            case Diff():
                yield _diff(block.text)
            case Quote():
                yield tag("div", tag("h3", block.title, class_=block.tone), tag("pre", block.text), class_="quote")
            case Action():
                yield _action(block)
            case Columns():
                yield tag("div", *(tag("div", self(column, tasks)) for column in block.columns), class_="sides")
            case Details():
                yield tag("details", tag("summary", block.title), tag("div", self(block.blocks, tasks)), class_="more")
            case Made():
                yield from self._made(block)

    def _made(self, made: Made) -> Iterator[Markup]:
        path = PurePosixPath(made.path)
        data = made.files[made.path]
        suffix = path.suffix.lower()
        kind = "image/svg+xml" if suffix == ".svg" else filetype.guess_mime(data)
        is_small = len(data) <= MAX_INLINE_BYTES
        if kind in _PICTURES or (is_small and suffix == ".svg"):  # As a picture, an SVG runs and loads nothing.
            yield self._picture(path.name, kind, data)
            return
        is_web_page = suffix in (".html", ".htm")
        if is_web_page and is_small:
            yield tag("iframe", sandbox="", srcdoc=_preview(made), title=f"A preview of {path.name}")
            yield tag("p", "A preview, with no script and nothing loaded.", class_="quiet")
        if not is_web_page or not is_small or b"<script" in data.lower():
            yield from self._drawn(made)
        is_binary = kind is not None or b"\0" in data
        if is_binary or len(data) > SHOWN_CHARACTERS:
            name = path.name
            if suffix not in _HARMLESS_SUFFIXES:
                name += ".bin" if is_binary else ".txt"
            address = self._put_beside(name, data)
            yield tag("p", tag("a", f"Open {name}", href=address, target="_blank")) if address else _NO_ROOM

    def _drawn(self, made: Made) -> Iterator[Markup]:
        """A document's pages, or a web page once its scripts have run, as the sandbox drew them."""
        key = hashlib.sha256(b"".join([made.path.encode(errors="replace"), *made.files.values()])).digest()
        if key not in self._drawings and time.monotonic() < self._drawing_ends:
            with suppress(RolloutError):
                pictures = pictures_of(made.path, made.files)
                shown = [self._picture(f"{each.name}.png", each.media_type, each.data) for each in pictures.images]
                note = [tag("p", f"As a picture: {pictures.note}.", class_="quiet")] if pictures.note else []
                self._drawings[key] = shown + note
        yield from self._drawings.get(key, ())

    def _picture(self, name: str, kind: str, data: bytes) -> Markup:
        if len(data) <= MAX_INLINE_BYTES:
            return tag(
                "div", tag("img", src=f"data:{kind};base64,{b64encode(data).decode()}", alt=name), class_="picture"
            )
        address = self._put_beside(f"{PurePosixPath(name).stem}.{kind.removeprefix('image/')}", data)
        return tag("div", tag("img", src=address, alt=name), class_="picture") if address else _NO_ROOM

    def _put_beside(self, name: str, data: bytes) -> str | None:
        written = PurePosixPath(name)
        path = self._beside / f"{hashlib.sha256(data).hexdigest()[:12]}-{safe_name(written.stem)}{written.suffix}"
        if not path.exists():
            if self._bytes_beside + len(data) > MAX_BESIDE_BYTES:
                return None
            if not self._beside.exists():  # A folder of the user's own is never marked, and so never removed.
                (make_ignored_folder(self._beside) / WORK_MARK).touch()
            path.write_bytes(data)
            self._bytes_beside += len(data)
        return quote(f"{self._beside.name}/{path.name}")


def _preview(page: Made) -> str:
    """With the style sheets that the agent wrote for it, since it can load nothing."""
    markup = page.files[page.path].decode(errors="replace")
    for path, data in page.files.items():
        if path.lower().endswith(".css") and PurePosixPath(path).name in markup:
            markup += f"<style>{data.decode(errors='replace')}</style>"
    markup = _LINK_TARGET.sub("data-href", _LINKING_TAG.sub(r"<\1inert-", markup))
    return f'<meta http-equiv="Content-Security-Policy" content="{_PREVIEW_POLICY}">{markup}'


def _list(block: Items, tasks: str) -> Markup:
    items = []
    for text, task_id in zip_longest(block.items[: block.most], block.about[: block.most]):
        link = tag("a", "See the work", href="#" + urlencode({tasks: printable(task_id)})) if task_id else ""
        items.append(tag("li", text, " ", link))
    return tag("ul", *items, class_=block.tone) + _left_out(len(block.items), block.most)


def _table(block: Table) -> Markup:
    rows = [tag("tr", *(tag("th", heading) for heading in block.headings))]
    for row in block.rows[: block.most]:
        cells = [tag("td", cell, class_=tone_of(cell) if at == block.states else None) for at, cell in enumerate(row)]
        rows.append(tag("tr", *cells))
    return tag("div", tag("table", *rows), class_="scrolls") + _left_out(len(block.rows), block.most)


def _left_out(count: int, most: int) -> Markup:
    return tag("p", left_out(count, most), class_="quiet") if count > most else Markup()


def _action(action: Action) -> Markup:
    """The page's script puts what the reader types after the command's `blank`."""
    box = Markup()
    if action.blank:
        box = tag("textarea", rows=2, placeholder="Write here", aria_label=action.label, data_flag=action.blank)
    command = tag("div", tag("code", action.command), tag("button", "Copy", type="button"), class_="command")
    effect = tag("p", action.effect, class_="caption", aria_live="polite")
    return tag("div", tag("p", action.label, class_="label"), box, command, effect, class_="action")


def _diff(text: str) -> Markup:
    """The old lines on the left and the new on the right, with what differs within a line marked."""
    rows = []
    for is_changed, group in groupby(text.removesuffix("\n").split("\n"), key=_is_changed):
        lines = list(group)
        if is_changed:
            old = [line[1:] for line in lines if line.startswith("-")]
            new = [line[1:] for line in lines if line.startswith("+")]
            rows += [_changed_row(*pair) for pair in zip_longest(old, new)]
        else:
            rows += map(_plain_row, lines)
    return tag("div", *rows, class_="compared")


def _is_changed(line: str) -> bool:
    return line.startswith(("+", "-")) and not line.startswith(("--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null"))


def _plain_row(line: str) -> Markup:
    if line.startswith(" "):
        return tag("span", line[1:]) + tag("span", line[1:], class_="again")
    return tag("i", line)


def _changed_row(old: str | None, new: str | None) -> Markup:
    if old is None:
        return tag("span", class_="again") + tag("ins", new)
    if new is None:
        return tag("del", old) + tag("span", class_="again")
    start = shared_length(old, new)
    end = shared_length(old[start:][::-1], new[start:][::-1])
    return tag("del", *_marked(old, start, end)) + tag("ins", *_marked(new, start, end))


def _marked(line: str, same_start: int, same_end: int) -> Sequence[str]:
    end = len(line) - same_end
    return line[:same_start], tag("mark", line[same_start:end]), line[end:]
