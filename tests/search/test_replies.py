import json

import pytest

from superqode_opt.core.transcript import Transcript
from superqode_opt.search.proposer import ReplyError, read_reply, read_rewrite
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import Snapshot

SKILL = "# Review\n\n- Read the diff.\n- Be brief.\n\n```sh\nmake test\n```\n\nSay what you checked.\n"
EDITS = json.dumps({"edits": [{"op": "replace", "anchor": "- Be brief.", "text": "- Use one line.", "why": "Long."}]})
EDITED = SKILL.replace("Be brief", "Use one line")


def applied(reply, **options):
    candidate = Candidate(Snapshot(SKILL))
    for change in read_reply(Transcript(reply, **options), SKILL).fixes:
        candidate = Artifact("review", None, SKILL).apply(candidate, change)
    return candidate.text


@pytest.mark.parametrize(
    "reply",
    [
        EDITS,
        f"Here is my proposal {{as asked}}:\n```json\n{EDITS}\n```\nHope that helps!",
        f'The format is {{"edits": [{{"op": "append|replace"}}]}}, so:\n{EDITS}',
        json.dumps(json.loads(EDITS)["edits"]),
        EDITS.replace('"replace"', '"Replace"'),
        EDITS.replace("- Be brief.", "-  Be\\n brief."),
        EDITS.replace('"- Use one line."', '["- Use one line."]'),
        EDITED,
        EDITED.replace("\n", "\r\n"),
        f"I rewrote it:\n\n```markdown\n{EDITED}```\n",
        f"````\n{EDITED}````",
    ],
)
def test_replies_as_models_write_them(reply):
    assert applied(reply) == EDITED


def test_an_empty_list_proposes_nothing():
    assert applied('{"edits": []}') == SKILL


def test_failures_named_by_the_proposer_are_kept():
    reply = '{"edits": [{"op": "append", "text": "- More.", "fixes": [2, "3"]}]}'
    assert list(read_reply(Transcript(reply), SKILL).fixes.values()) == [(2, 3)]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I would be more specific about length.",
        EDITS[:-10],
        '{"edits": [{"op": "rewrite", "text": "x"}]}',
        '{"edits": ["be specific"]}',
        '{"edits": ' + "[" * 100_000,
        "```\n- Use one line.\n```",
    ],
)
def test_what_is_no_proposal(reply):
    with pytest.raises(ReplyError):
        applied(reply)


def test_a_reply_cut_off_by_the_token_limit_is_never_used():
    with pytest.raises(ReplyError, match="token limit"):
        applied(EDITED[:-10], truncated=True)


@pytest.mark.parametrize(
    ("shown", "reply", "text"),
    [
        (SKILL, EDITED, EDITED),
        (SKILL, f"Done:\n```md\n{EDITED}```\nThat is all.", EDITED),
        ("# Review\nBe brief.\n", EDITED, EDITED),
        ("x = 1\n", "```py\nx = 2 + 2\n```\nRun it with:\n```\npy x\n```", "x = 2 + 2\n"),
        ("x = 1\n", "x = 2", "x = 2\n"),
    ],
)
def test_a_whole_rewrite_keeps_its_own_fences_and_drops_the_remarks(shown, reply, text):
    assert read_rewrite(Transcript(reply), shown) == text
