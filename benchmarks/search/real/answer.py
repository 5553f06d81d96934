"""The proposer's side of a queue: save the reply to prompt ID from stdin, then wait for the next prompt and print it.

python answer.py FOLDER/QUEUE [ID < reply]
"""

import argparse
import sys
import time
from pathlib import Path
from uuid import uuid4

WAIT_SECONDS = 540
LEASE_SECONDS = 300
"""Several may answer one queue. A prompt that was handed out and is unanswered for this long is handed out again."""
MOST_PRINTED = 29_000


def write_whole(path: Path, text: str) -> None:
    """A reader never sees half of the file."""
    draft = path.with_name(f".{uuid4().hex}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _take(prompt: Path) -> bool:
    lease = prompt.with_suffix(".taken")
    try:
        lease.touch(exist_ok=False)
    except FileExistsError:
        if time.time() - lease.stat().st_mtime < LEASE_SECONDS:
            return False
        lease.touch()
    return True


def next_prompt(queue: Path) -> str:
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        if (queue / "finished").exists():
            return "The queue is finished."
        for prompt in sorted(queue.glob("*.prompt"), key=lambda path: path.stat().st_mtime):
            if not prompt.with_suffix(".reply").exists() and _take(prompt):
                text = prompt.read_text(encoding="utf-8")
                shown = text if len(text) <= MOST_PRINTED else f"It is too long to print. Read all of {prompt}"
                return f"Prompt {prompt.stem}\n\n{shown}"
        time.sleep(0.5)
    return "No prompt yet. Run this again, with no ID."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queue", type=Path)
    parser.add_argument("id", nargs="?")
    parser.add_argument("--last", action="store_true", help="save the reply, and take no other prompt")
    options = parser.parse_args()
    if not options.queue.is_dir():
        parser.error(f"{options.queue} is no queue")
    if options.id:
        reply = options.queue / f"{options.id}.reply"
        if not reply.with_suffix(".prompt").exists():
            parser.error(f"no prompt has the ID {options.id}")
        if not (text := sys.stdin.read()).strip():
            parser.error("the reply on stdin is empty")
        if not reply.exists():  # The first reply stands, or a replay would differ from the run.
            write_whole(reply, text)
    print("Saved." if options.last else next_prompt(options.queue))


if __name__ == "__main__":
    main()
