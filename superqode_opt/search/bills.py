"""Where one rollout's money and time went, in words for the proposer."""

from collections import Counter
from collections.abc import Sequence

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import dollars, one_line, plural
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import estimate_tokens

_MOST_STEPS = 40
_ARGUMENT_CHARACTERS = 160


def bill_of(outcome: Outcome, transcript: Transcript | None) -> str:
    """Without the whole transcript, which the store may have cleared, it has only the totals."""
    usage = outcome.usage
    price = "" if usage.cost is None else f"{dollars(usage.cost)} and "
    lines = [
        f"It took {price}{outcome.seconds:,.0f} s, in {plural(usage.calls, 'model call')} that read "
        f"{usage.input_tokens:,} tokens and wrote {usage.output_tokens:,}."
    ]
    if transcript:
        calls = transcript.tool_calls
        lines += _steps(calls)
        lines.append(f"The final answer is {plural(estimate_tokens(transcript.reply), 'token')} long.")
    return "\n".join(lines)


def _steps(calls: Sequence[ToolCall]) -> list[str]:
    """The dearest, in the order in which they were made. What a step adds is read again at each later one."""
    weights = [_tokens_added(call) * (len(calls) - place) for place, call in enumerate(calls)]
    dearest = set(sorted(range(len(calls)), key=weights.__getitem__, reverse=True)[:_MOST_STEPS])
    made: Counter[tuple[str, str]] = Counter()
    lines = []
    for place, call in enumerate(calls):
        made[call.name, call.arguments] += 1
        if place not in dearest:
            continue
        line = (
            f"Step {place + 1}: {call.name} {one_line(call.arguments, _ARGUMENT_CHARACTERS)} wrote "
            f"{estimate_tokens(call.said + call.arguments):,} tokens and got {estimate_tokens(call.result):,} back, "
            f"which is {weights[place] / max(1, sum(weights)):.0%} of what the steps made the model read."
        )
        if call.refused:
            line += " It was refused."
        if made[call.name, call.arguments] > 1:
            line += " It repeats an earlier step."
        lines.append(line)
    if len(calls) > len(dearest):
        lines.append(f"There were {plural(len(calls) - len(dearest), 'smaller step')} besides.")
    return lines


def _tokens_added(call: ToolCall) -> int:
    return estimate_tokens(call.said + call.arguments + call.result)
