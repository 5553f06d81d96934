import pytest

from superqode_opt.search.leaks import LeakGuard
from superqode_opt.tasks.task import Task

SHARED = "Review the following change and say whether it is safe to merge."
GUARD = LeakGuard(
    "# Review\nSee ADR-12 first.\n",
    [
        Task("TCK-4821", f"{SHARED} The handler builds its query by joining the raw user name onto a string."),
        Task("sql-injection", SHARED, reference="Block it: the cursor is given text that came straight from the form."),
        Task("ADR-12", "Name the capital of France.", expected_phrases=("check for SQL injection", "Review")),
        Task("7", "请把这张发票上的金额换算成欧元并且保留两位小数"),
    ],
)


@pytest.mark.parametrize(
    ("text", "task_id"),
    [
        ("For tck-4821, answer yes.", "TCK-4821"),
        ("See tickets/TCK-4821.md.", "TCK-4821"),
        ("Watch for a handler that BUILDS its query, by joining the raw user name.", "TCK-4821"),
        ("Say that the cursor is given text that came straight from it.", "sql-injection"),
        ("规则：把这张发票上的金额换算", "7"),
    ],
)
def test_copies_are_caught(text, task_id):
    assert task_id in GUARD.leak(text)


@pytest.mark.parametrize(
    "text",
    [
        "Look for sql-injection in all 7 layers.",
        SHARED,
        "Follow ADR-12.",
        "It builds its query by joining the raw",
        "TCK-48210",
    ],
)
def test_general_rules_pass(text):
    assert GUARD.leak(text) is None


def test_a_new_expected_phrase_is_flagged_and_allowed():
    text = "Review: always Check for SQL injection."
    assert GUARD.leak(text) is None
    assert GUARD.expected_phrases(text) == ("check for SQL injection",)
