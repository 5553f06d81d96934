"""The answering side of the relay, which takes the waiting prompts in batches."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.search.real.answer import MOST_PRINTED, write_whole

WAIT_SECONDS = 540
LEASE_SECONDS = 420
"""A prompt that was handed out and is still unanswered after this long is handed out again."""
QUIET_SECONDS = 2
"""The requests of one round come together, so a batch is whole once none has come for this long."""
_DIVIDER = re.compile(r"^=== reply (\S+) ===[ \t]*\n", re.MULTILINE)


def unanswered(place: Path) -> list[Path]:
    """The oldest first."""
    prompts = [path for path in place.rglob("*.prompt") if not path.with_suffix(".reply").exists()]
    return sorted(prompts, key=lambda path: path.stat().st_mtime)


def status(folder: Path) -> Iterator[str]:
    waiting = unanswered(folder)
    for queue in dict.fromkeys(path.parent for path in waiting):
        prompts = [path for path in waiting if path.parent == queue]
        yield f"{queue}: {len(prompts)} waiting, {sum(map(_is_leased, prompts))} of them taken"


def take(place: Path, most: int, wait: float) -> str:
    """The next batch of one version. `place` is a model's folder, or one version's within it."""
    deadline = time.monotonic() + wait
    while not any((each / "finished").exists() for each in (place, *place.parents[:2])):
        free = [path for path in unanswered(place) if not _is_leased(path)]
        batch = [path for path in free if path.parent == free[0].parent]
        is_whole = batch and time.time() - batch[-1].stat().st_mtime > QUIET_SECONDS
        if is_whole and (leased := [path for path in _spread(batch)[:most] if _lease(path)]):
            return _shown(leased)
        if time.monotonic() > deadline and not batch:
            return "No prompt is waiting."
        time.sleep(0.5)
    return "The relay is finished."


def give(place: Path, text: str) -> str:
    """Saves each reply. The first reply to a prompt stands, or a replay would differ from the run."""
    _, *parts = _DIVIDER.split(text)
    waiting = {_name(path): path for path in unanswered(place)}
    refused = []
    for name, reply in zip(parts[::2], parts[1::2], strict=True):
        if name in waiting and reply.strip():
            write_whole(waiting[name].with_suffix(".reply"), reply.strip() + "\n")
        else:
            refused.append(name)
    saved = f"Saved {len(parts) // 2 - len(refused)} replies."
    if refused:
        return f"{saved} These are empty, or nothing waits for them: {', '.join(refused)}."
    return saved


def _spread(batch: list[Path]) -> list[Path]:
    """One sample of each prompt, so that two samples are never written side by side."""
    return list({path.stem.partition("-")[0]: path for path in reversed(batch)}.values())[::-1]


def _name(prompt: Path) -> str:
    return f"{prompt.parent.name}/{prompt.stem}"


def _is_leased(prompt: Path) -> bool:
    lease = prompt.with_suffix(".taken")
    return lease.exists() and time.time() - lease.stat().st_mtime < LEASE_SECONDS


def _lease(prompt: Path) -> bool:
    lease = prompt.with_suffix(".taken")
    try:
        lease.touch(exist_ok=False)
    except FileExistsError:
        if _is_leased(prompt):
            return False
        lease.touch()
    return True


def _shown(batch: list[Path]) -> str:
    system = (batch[0].parent / "system.md").read_text(encoding="utf-8")
    parts = [f"=== system message of every prompt below ===\n{system}"] if system else []
    parts += [f"=== prompt {_name(path)} ===\n{path.read_text(encoding='utf-8')}" for path in batch]
    parts.append(f"=== end ===\nAnswer each on its own, under a line such as: === reply {_name(batch[0])} ===")
    text = "\n\n".join(parts)
    if len(text) <= MOST_PRINTED:
        return text
    write_whole(batch[0].with_suffix(".batch"), text)
    return f"The batch is too long to print. Read all of {batch[0].with_suffix('.batch')}"
