import pytest

from superqode_opt.search.leaks import LeakGuard
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.text_checks import Contains

SHARED = "Review the following change and say whether it is safe to merge."
GUARD = LeakGuard(
    "# Review\nSee ADR-12 first.\n",
    [
        Task("TCK-4821", f"{SHARED} The handler builds its query by joining the raw user name onto a string."),
        Task("sql-injection", SHARED, reference="Block it: the cursor is given text that came straight from the form."),
        Task("ADR-12", "Name the capital of France.", (Contains("check for SQL injection"), Contains("Review"))),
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


SHORT = LeakGuard(
    "# Commits\nSuch as: bump the lockfile version.\n",
    [
        Task("a", "Change: remove stale eslint comment", reference="chore: drop old lint note"),
        Task("b", "Change: bump the lockfile version", reference="billing"),
        Task("c", "Change: handle empty source maps", reference="INV-20931"),
        Task("d", "Change: speed up cold start", reference="We cannot help"),
        Task("e", "Change: shorten warm restarts", reference="We cannot help"),
    ],
)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ('For "remove stale eslint comment", use chore.', "input of task a"),
        ("Example: remove the stale ESLint comments -> chore", "input of task a"),
        ("Write `chore: drop old lint note`.", "answer to task a"),
        ("Answer inv-20931.", "answer to task c"),
    ],
)
def test_a_short_input_or_answer_and_a_near_copy_are_memorised(text, what):
    assert SHORT.leak(text) is None
    assert what in SHORT.memorised(text)


@pytest.mark.parametrize(
    "text",
    [
        "Use chore for eslint and other tooling.",
        "Send questions on invoices to billing.",
        "Outside our field, say: we cannot help.",
        "Such as: bump the lockfile version, or a pin.",
        "Remove nothing. " + "Keep each line short. " * 5 + "Stale tooling such as eslint is a chore.",
    ],
)
def test_a_label_a_shared_answer_and_what_the_text_already_said_are_not(text):
    assert SHORT.memorised(text) is None


def test_an_invented_example_of_the_same_form_is_no_near_copy():
    answers = ["feat: add colour option", "feat: add dark theme", "feat: add quick search", *(["fix"] * 4)]
    guard = LeakGuard("", [Task(f"t{n}", f"Change {n}", reference=answer) for n, answer in enumerate(answers)])
    assert guard.memorised("Such as feat: add retry option") is None
    assert "answer to task t0" in guard.memorised("Such as feat: new colour option")
