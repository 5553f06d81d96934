"""From what an evaluator script printed to an outcome."""

import json
import math
import re

from superqode_opt.core.outcome import Outcome
from superqode_opt.sandbox.process import ProcessResult

_NUMBER = re.compile(r"[-+]?((\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|nan|inf|infinity)", re.IGNORECASE)
# Not any label: in `errors: 3`, higher is not better.
_SCORE_LABEL = re.compile(r"\A[\w -]{0,40}(score|accuracy|reward|fitness)\s*[:=]\s*", re.IGNORECASE)
_NO_SCORE = 'printed no score. End stdout with a number on its own line, or with {"score": 0.85}'


def read_outcome(task_id: str, result: ProcessResult, timeout: float) -> Outcome:
    """On an open scale nothing passes, so a run that gave a score is `failed`."""
    stdout = result.stdout.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    if result.timed_out:
        problem = f"timed out after {timeout:g} s"
    elif result.code:
        problem = f"exited with code {result.code}" if result.code > 0 else f"was ended by signal {-result.code}"
    else:
        written, diagnostics = _split(stdout)
        if not _NUMBER.fullmatch(written):
            problem = _NO_SCORE
        elif math.isfinite(float(written)):
            return Outcome(task_id, "failed", float(written), _joined(diagnostics, _labelled("stderr", result.stderr)))
        else:
            problem = f"gave the score {float(written)}, which is not a finite number"
    reason = _joined(f"The evaluator {problem}.", result.stderr, _labelled("stdout", stdout))
    return Outcome(task_id, "error", 0.0, reason)


def _split(stdout: str) -> tuple[str, str]:
    """The score as written, and the diagnostics. A JSON object, on one line or several, may follow log lines."""
    lines = f"\n{stdout}"
    for start in (0, lines.rfind("\n{")):
        try:
            document = json.loads(lines[start:])
        except (ValueError, RecursionError):
            continue
        if isinstance(document, dict) and "score" in document:
            score, diagnostics = document.pop("score"), document.pop("diagnostics", None)
            return str(score).strip(), _joined(_as_text(diagnostics), _as_text(document), lines[:start])
    before, _, last = stdout.rpartition("\n")
    return _SCORE_LABEL.sub("", last.strip()), before


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_plain(item)}" for key, item in value.items())
    return "" if value is None else _plain(value)


def _plain(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # JSON can spell a lone surrogate; no file can hold one.


def _labelled(label: str, text: str) -> str:
    return f"{label}: {text.strip()}" if text.strip() else ""


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, map(str.strip, parts)))
