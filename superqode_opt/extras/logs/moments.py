"""The places in a log that could become tasks. Wording only shortlists them; the drafting model decides."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Literal

from superqode_opt.core.files import digest
from superqode_opt.core.secrets import Scrubber
from superqode_opt.core.text import same_skill
from superqode_opt.extras.logs.agents import Exchange, clip
from superqode_opt.skill.skill import Skill, name_by_place

Kind = Literal["corrected", "interrupted", "missed", "accepted"]

_EARLIER_EXCHANGES = 4
_EARLIER_LIMIT = 2_000
_OBJECTION = re.compile(
    r"^\W*(?:no(?! (?:problem|worries))|nope|not|stop|wait|actually|but|hm+|why|undo|revert)\b"
    r"|\b(?:wrong|incorrect|mistake|instead|should(?:n.t)?|must|supposed to|don.t|do not|didn.t|did not|doesn.t|never"
    r"|always|forgot|missed|missing|again|not (?:what|right|how|like)|i (?:said|asked|meant|told)"
    r"|too (?:long|short))\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{4,}")
_COMMON = "about after also asks before does from have into skill that their them then this used user what when with"
_STEM = 5
_SHARED_WORDS = 2
_SHARED_WITH_THE_BODY = 4


@dataclass(frozen=True, slots=True)
class Moment:
    id: str
    """`log-CONVERSATION-EXCHANGE`, the same at every import."""
    agent: str
    kind: Kind
    history: tuple[tuple[str, str], ...]
    """Earlier prompts, each with its reply."""
    prompt: str
    calls: tuple[str, ...]
    reply: str
    reaction: str
    """The user's next message."""

    @property
    def texts(self) -> tuple[str, ...]:
        return (*chain.from_iterable(self.history), self.prompt, *self.calls, self.reply, self.reaction)

    def through(self, change: Callable[[str], str]) -> "Moment":
        return replace(
            self,
            history=tuple((change(prompt), change(reply)) for prompt, reply in self.history),
            prompt=change(self.prompt),
            calls=tuple(map(change, self.calls)),
            reply=change(self.reply),
            reaction=change(self.reaction),
        )

    def as_sent(self) -> str:
        lines = []
        for prompt, reply in self.history:
            lines += [f"Earlier, user: {prompt}", f"Earlier, agent: {reply}"]
        lines += [f"Request: {self.prompt}", *(f"Tool call: {call}" for call in self.calls)]
        lines += [f"Reply: {self.reply or '(none)'}", f"Next message: {self.reaction or '(none)'}"]
        return "\n".join(lines)


def conversation_of(task_id: str) -> str | None:
    return found[1] if (found := re.match(r"log-([0-9a-f]{6})-[0-9a-f]{6}", task_id)) else None


def shortlist(
    conversations: Iterable[tuple[str, Iterable[Exchange]]], skill: Skill, count: int, task_ids: Collection[str]
) -> tuple[list[Moment], dict[str, int]]:
    """Up to `count` recent moments that are no task yet, without their secrets, and how many there are of each kind.

    Failures come first. Good outcomes get at least a quarter of the room, and at most half.
    """
    seen = {task_id[: len("log-123456-123456")] for task_id in task_ids}
    failures = deque[Moment](maxlen=count)
    guards = deque[Moment](maxlen=max(1, count // 2))
    found: Counter[str] = Counter()
    subject = _Subject(skill)
    for agent, exchanges in conversations:
        for moment in _moments(exchanges, agent, subject):
            if moment.id not in seen:  # A forked conversation repeats its start.
                seen.add(moment.id)
                found[moment.kind] += 1
                (guards if moment.kind == "accepted" else failures).append(moment)
    chosen = [*list(reversed(failures))[: count - min(len(guards), count // 4)], *reversed(guards)][:count]
    scrub = Scrubber(text for moment in chosen for text in moment.texts)
    return [moment.through(scrub) for moment in chosen], dict(found)


class _Subject:
    """Tells whether an exchange has to do with the skill."""

    def __init__(self, skill: Skill) -> None:
        self._names = {skill.name, name_by_place(skill.path) if skill.path else skill.name}
        self._stems = _stems(f"{skill.name} {skill.description}") - _stems(_COMMON)
        self._name_stems = _stems(skill.name) - _stems(_COMMON)
        self._body_stems = _stems(skill.text) - _stems(_COMMON)
        self._always_loaded = skill.always_in_prompt
        self._mention = re.compile(rf"^(?:\$|/|/skill:){re.escape(skill.name)}\s+", re.IGNORECASE)

    def loaded_in(self, exchange: Exchange) -> bool:
        if self._always_loaded:
            return True
        return any(same_skill(loaded, name) for loaded in exchange.skills for name in self._names)

    def fits(self, prompt: str) -> bool:
        return len(self._stems & _stems(prompt)) >= _SHARED_WORDS

    def bears_on(self, prompt: str, correction: str) -> bool:
        """A missed request seldom has the description's words, so the correction counts too."""
        said = _stems(f"{prompt} {correction}")
        if said & self._name_stems or len(said & self._stems) >= _SHARED_WORDS:
            return True
        return len(said & self._body_stems) >= _SHARED_WITH_THE_BODY

    def request(self, prompt: str) -> str:
        """Without the one agent's way of calling for the skill."""
        return self._mention.sub("", prompt)


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _WORD.findall(text.casefold())}


def _moments(stream: Iterable[Exchange], agent: str, subject: _Subject) -> Iterator[Moment]:
    earlier: deque[Exchange] = deque(maxlen=_EARLIER_EXCHANGES)
    conversation = ""
    for this, following in pairwise(chain(stream, [Exchange("", follows=False)])):
        conversation = conversation or digest(this.prompt, this.reply)[:6]
        if not this.follows:
            earlier.clear()
        answer = following if following.follows else Exchange("")
        if this.prompt and (kind := _kind(this, answer, earlier, subject)):
            yield Moment(
                id=f"log-{conversation}-{digest(this.prompt, this.reply)[:6]}",
                agent=agent,
                kind=kind,
                history=tuple(
                    (clip(subject.request(each.prompt), _EARLIER_LIMIT), clip(each.reply, _EARLIER_LIMIT))
                    for each in earlier
                    if each.prompt and each.reply
                ),
                prompt=subject.request(this.prompt),
                calls=tuple(this.calls),
                reply=this.reply,
                reaction=clip(answer.prompt, _EARLIER_LIMIT),
            )
        earlier.append(this)


def _kind(this: Exchange, answer: Exchange, earlier: deque[Exchange], subject: _Subject) -> Kind | None:
    if this.ending == "failed":
        return None
    failure = _failure(this, answer)
    # A second try has the correction in its history, so any skill would pass it.
    second_try = bool(earlier) and (earlier[-1].interrupted or _objects(this))
    if subject.loaded_in(this):
        unread = this.headless and not answer.prompt
        return failure or (None if this.interrupted or second_try or unread else "accepted")
    if any(map(subject.loaded_in, earlier)):
        return failure
    if failure:
        is_missed = subject.loaded_in(answer) or subject.bears_on(this.prompt, answer.prompt)
    else:
        is_missed = subject.loaded_in(answer) and subject.fits(this.prompt)
    return "missed" if is_missed else None


def _failure(this: Exchange, answer: Exchange) -> Kind | None:
    if not answer.prompt or answer.prompt == this.prompt:  # Only the user's next words say what was wrong.
        return None
    if this.interrupted:
        return "interrupted"
    return "corrected" if _objects(answer) else None


def _objects(exchange: Exchange) -> bool:
    return bool(_OBJECTION.search(exchange.prompt[:300]))
