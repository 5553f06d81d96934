"""Reading a proposer's reply as models really write it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import Transcript, text_of, values_under
from superqode_opt.skill.changes import Change, Op, changes_between
from superqode_opt.skill.folder import folder_path

_EDITS_START = re.compile(r'"edits"\s*:\s*(?=\[)|(?=\[\s*\{\s*"op")')
_FENCED = re.compile(r"(?ms)^(`{3,}|~{3,})[^\n]*\n(.*)^\1[ \t]*$")
_ONE_BLOCK = re.compile(r"(?ms)^(`{3,}|~{3,})[^\n]*\n(.*?)^\1[ \t]*$")
_TAGGED = re.compile(r"(?s)<(text-\w+)>\n(.*)</\1>")


class ReplyError(ValueError):
    """The reply holds no proposal."""


@dataclass(frozen=True, slots=True)
class Suggestion:
    change: Change
    fixes: tuple[int, ...] = ()
    """The failures that it is meant for, numbered from 1 as in the prompt."""


@dataclass(frozen=True, slots=True)
class Proposal:
    suggestions: list[Suggestion]
    diagnosis: str = ""


def read_reply(transcript: Transcript, shown: str) -> Proposal:
    """The edits in the reply or, where it is the whole text rewritten, the changes that this makes."""
    if transcript.truncated:
        raise ReplyError("the reply was cut off by the token limit")
    reply = transcript.reply.replace("\r\n", "\n")
    for items, _ in values_under("edits", reply, ("op",)):
        if not isinstance(items, list):
            continue
        with suppress(ValueError):
            return Proposal([_suggestion(item) for item in items], "" if items else _diagnosis(reply))
    rewritten = _rewritten_text(reply, shown)
    if rewritten is None:
        if _EDITS_START.search(reply):
            raise ReplyError("its edits are not valid JSON of the form asked for")
        raise ReplyError("it holds no edits")
    return Proposal([Suggestion(each) for each in changes_between(shown, rewritten, "From the proposer's rewrite.")])


def read_rewrite(transcript: Transcript, shown: str) -> str:
    """The whole new text: what the reply fences off, or else all of it."""
    if transcript.truncated:
        raise ReplyError("the reply was cut off by the token limit")
    reply = text_of(transcript.reply).replace("\r\n", "\n")
    text = _unwrapped(reply, shown)
    text = reply.strip("\n") + "\n" if text is None else text
    if not text.strip():
        raise ReplyError("it is empty")
    return text


def _unwrapped(reply: str, shown: str) -> str | None:
    """None where the reply is the bare text, whose own fences must stay."""
    if tagged := _TAGGED.search(reply):
        return tagged[2]
    opening = reply.strip().partition("\n")[0].strip()
    if opening in map(str.strip, shown.split("\n")) and not opening.startswith(("```", "~~~")):
        return None
    outer = _FENCED.search(reply)
    if outer is None or _FENCED.search(shown):
        return outer[2] if outer else None
    # The text has no fences of its own, so several are separate blocks: the text, and remarks about it.
    return max((block[2] for block in _ONE_BLOCK.finditer(reply)), key=len)


def _diagnosis(reply: str) -> str:
    for diagnosis, _ in values_under("diagnosis", reply):
        if isinstance(diagnosis, str):
            return one_line(text_of(diagnosis), 1000)
    return ""


def _suggestion(item: Any) -> Suggestion:
    if not isinstance(item, dict):
        raise ValueError("an edit is an object")
    op: Any = re.sub(r"[- ]", "_", str(item.get("op", "")).strip().lower())
    text, anchor, why = (text_of(item.get(key)) for key in ("text", "anchor", "why"))
    if op not in get_args(Op) or (op in ("append", "insert_after", "create") and not text.strip()):
        raise ValueError("not an edit")
    fixes = tuple(int(number) for number in re.findall(r"\d{1,4}", str(item.get("fixes", ""))))
    return Suggestion(Change(op, text, anchor, why.strip(), file=folder_path(text_of(item.get("file")))), fixes)


def _rewritten_text(reply: str, shown: str) -> str | None:
    """A rewrite keeps at least half of the lines. Anything else is prose, or a fragment."""
    old = {line.strip() for line in shown.split("\n")} - {""}
    wrapped = _TAGGED.search(reply) or _FENCED.search(reply)
    options = [wrapped[2]] if wrapped else []
    if reply.strip().partition("\n")[0].strip() in old - {"```", "~~~"}:
        options.insert(0, reply.strip() + "\n")
    return next((text for text in options if 2 * len(old & set(map(str.strip, text.split("\n")))) >= len(old)), None)
