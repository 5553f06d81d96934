"""Making a model's reply fit to grade."""

import re

_OPENING_TAG = re.compile(r"\s*<(think|thinking|reasoning)>")
_LONE_CLOSING_TAG = re.compile(r"^</think>[ \t]*$", re.MULTILINE)


def strip_reasoning(text: str) -> str:
    """The text after its leading reasoning blocks. A tag inside the answer is part of the answer."""
    start = 0
    while opening := _OPENING_TAG.match(text, start):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:  # Cut off while reasoning.
            return ""
        start = end + len(closing)
    # Some chat templates put the opening tag in the prompt.
    if not start and (lone := _LONE_CLOSING_TAG.search(text)) and "<think>" not in text[: lone.start()]:
        start = lone.end()
    return text[start:].lstrip() if start else text
