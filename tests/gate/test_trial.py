"""The table of harm and gain, on scripted samples."""

from dataclasses import replace

import pytest

from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.gate.witness import Witness
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot
from tests.gate.test_decision import many, run

SIX_FIXED = many("up", 6, "-", "+")
LOST = {"lost": ("+", "-")}

UNSEEN = Witness(changed=("references/rules.md",))


def trial(tasks, held_out=(), allow_regressions=False, **flags):
    decision = run(tasks, held_out=held_out, allow_regressions=allow_regressions, **flags)[0].decision
    return Trial(Candidate(Snapshot()), Question([], allow_regressions=allow_regressions), decision)


@pytest.mark.parametrize(
    ("tasks", "flags", "expected"),
    [
        (many("ok", 3, "+", "+"), {}, ("unchanged", "keep", 0)),
        (SIX_FIXED, {}, ("inconclusive", "adopt", 0)),
        (SIX_FIXED, {"held_out": list(SIX_FIXED)}, ("improved", "adopt", 0)),
        (many("up", 2, "-", "+"), {"room": {"reruns": 0, "gain": 0}}, ("inconclusive", "measure", 0)),
        (LOST, {}, ("regressed", "keep", 2)),
        (LOST, {"allow_regressions": True}, ("regressed", "keep", 2)),
        (SIX_FIXED | LOST, {}, ("regressed", "trade", 2)),
        (SIX_FIXED | LOST, {"allow_regressions": True}, ("inconclusive", "trade", 0)),
        (SIX_FIXED | {"t": ("+", "E")}, {}, (None, "keep", 1)),
        (SIX_FIXED | {"t": ("E", "+")}, {}, (None, "measure", 1)),
    ],
)
def test_verdict_advice_and_exit_code_follow_from_harm_and_gain(tasks, flags, expected):
    assert trial(tasks, **flags).conclusion == expected


def test_a_change_that_no_rollout_saw_never_passes_and_hides_no_break():
    assert replace(trial(SIX_FIXED), witness=UNSEEN).conclusion == ("not checked", "keep", 1)
    assert replace(trial(LOST), witness=UNSEEN).verdict == "regressed"
