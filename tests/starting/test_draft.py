import json
from difflib import ndiff

import pytest

from superqode_opt.tasks.loading import load_tasks
from tests.starting.pupil import Pupil, subject_task
from tests.support.agent_clis import MODELS, loopback_only, use_agent
from tests.support.agent_mocks import AgentMock
from tests.support.fake_api import Answer, failure, in_turn


@pytest.fixture
def draft(cli, project, api):
    def run(*flags, live=True):
        words = ["tasks", "draft", "commit-subject", "--model", "openai/small", "--output", "t.yaml", "--json"]
        return cli(*words, *flags, *["--live"] * live, cwd=project)

    return run


def reply(*tasks):
    return json.dumps({"tasks": tasks})


def test_without_live_nothing_is_called_or_written(draft, project, api):
    assert draft(live=False).json["plan"]["expected_calls"] == 3
    assert not api.calls
    assert not (project / "t.yaml").exists()


def test_batches_differ_and_tasks_are_split_and_marked(draft, project, api):
    result = draft("--focus", "use {{ brackets }}").json

    tasks = load_tasks(project / "t.yaml").tasks
    assert [task.id for task in tasks] == result["added"]
    assert (len(tasks), sum(task.split == "held-out" for task in tasks), result["held_out"]) == (30, 9, 9)
    assert {task.tags for task in tasks} == {("model-written",)}
    assert len({call.prompt.partition("favour")[2] for call in api.calls}) == len(api.calls) == 3
    assert tasks[0].prompt in api.calls[1].prompt
    assert "use {{ brackets }}" in api.calls[0].prompt


def test_a_conversation_with_tools_is_drafted(draft, project, api):
    turn = {"expect": [{"tool_not_used": "commit"}, {"contains": "?"}], "say": "Ticket 7."}
    asks = {"prompt": "Commit it.", "tools": [{"name": "commit"}], "turns": [turn], "checks": [{"tool_used": "commit"}]}
    unsound = [
        asks | {"prompt": "One", "checks": [{"tool_used": "push"}]},
        asks | {"prompt": "Two", "turns": [{"expect": [{"command": "true"}], "say": "Yes."}]},
        asks | {"prompt": "Three", "turns": [], "checks": [{"tool_not_used": "commit"}]},
    ]
    api.handler = lambda call: reply(*unsound, asks)

    reasons = [dropped["reason"] for dropped in draft("--count", "1").json["dropped"]]

    assert '"turns"' in api.calls[0].prompt and '"tool_order"' in api.calls[0].prompt
    (task,) = load_tasks(project / "t.yaml").tasks
    assert (task.turns, task.tools[0].name, len(task.checks)) == (("Ticket 7.",), "commit", 3)
    assert all(map(str.__contains__, reasons, ["not among its tools", "command check", "empty reply"]))
    assert len(reasons) == 3


def test_unsound_drafts_are_dropped_reported_and_made_up_for(draft, project, api):
    unsound = {
        "command check": {"checks": [{"contains": "x"}, {"Command": "touch ran"}]},
        "names files": {"checks": [{"contains": "x"}], "files": {"a": "b"}},
        "not one of": {"checks": [{"file_exists": "x"}]},
        "not a regular expression": {"checks": [{"regex": "("}]},
        "not a list": {"checks": "x"},
        "surrogates": {"checks": [{"contains": "\ud800"}]},
        "no check": {},
        "empty reply": {"checks": [{"not_contains": "x"}]},
        "own prompt": {"checks": [{"contains": "Question"}]},
        "reference fails": {"checks": [{"contains": "x"}], "reference": "y"},
        "repeats vt-100": subject_task(0) | {"prompt": "ticket 100 fix the parser!"},
    }
    first = reply(subject_task(0), *({"prompt": f"Question {n}"} | task for n, task in enumerate(unsound.values())))
    api.handler = in_turn(first, Answer(reply(subject_task(1), subject_task(2))[:-30], truncated=True))

    result = draft("--count", 2).json

    assert result["added"] == ["vt-100", "vt-101"]
    for expected, dropped in zip([*unsound, "cut off"], result["dropped"], strict=True):
        assert expected in dropped["reason"]
    assert "command" not in (project / "t.yaml").read_text()


@pytest.mark.parametrize(
    "text", ["no", "null", "1.10", "a: b # c", "  two\n lines \n\n", "x\n\n y\n", "\x1b[2J\u2028\x85\r\n", "é\t日本"]
)
def test_drafted_text_is_stored_as_it_came(draft, project, api, text):
    api.handler = in_turn(reply({"prompt": text, "checks": [{"contains": f"!{text}"}], "reference": f"!{text}!"}))

    draft("--count", 1)

    (task,) = load_tasks(project / "t.yaml").tasks
    assert (task.prompt, task.expected_phrases, task.reference) == (text, (f"!{text}",), f"!{text}!")


@pytest.mark.parametrize(
    "before",
    [
        "checks:\n  - not_contains: [zzz, qqq]\ntasks:\n  - {id: mine, prompt: a}\n",
        "# top\ntasks:\n  - id: vt-100  # mine\n    prompt: |\n      a\n      # b\n\n# about\nmetadata: {tasks: 1}\n",
        "\ufeff# top\r\nTasks:\r\n- prompt: é\r\n  # last\r\n",
        "---\n- prompt: a\n...\n",
        "metadata:\n  tasks: [x]\nchecks:\n  - not_contains: sorry\ntasks:\n    -   prompt: a\n",
        "tasks:  # none yet\nchecks: []\n",
        "# only a comment\n",
        "tasks:\n" + "".join(f"  - prompt: question {n}\n" for n in range(25)),
        "tasks:\n" + "".join(f"  - prompt: question {n}\n" for n in range(19)),
    ],
)
def test_an_existing_file_loses_no_line_and_no_task_changes_sides(draft, project, before):
    file = project / "t.yaml"
    file.write_bytes(before.encode())
    old = load_tasks(file).tasks if "prompt" in before else ()

    result = draft("--count", 10).json

    after = file.read_bytes().decode()
    assert not [line for line in ndiff(before.splitlines(True), after.splitlines(True)) if line[0] == "-"]
    assert after.count("\r\n") in (0, after.count("\n"))
    tasks = load_tasks(file).tasks
    assert (tasks[:-10], len(tasks)) == (old, len(old) + 10)
    assert sum(task.split == "held-out" for task in tasks[-10:]) == result["held_out"]


def test_an_empty_list_is_filled(draft, project):
    (project / "t.yaml").write_text("tasks: []  # soon")
    draft("--count", 1)
    assert (project / "t.yaml").read_text().startswith("tasks:  # soon\n  # Model-written by openai/small.")


def test_a_file_with_only_a_heading_gets_its_list(draft, project):
    (project / "t.yaml").write_text("name: a\n")
    draft("--count", 1)
    assert (project / "t.yaml").read_text().startswith("name: a\ntasks:\n  # Model-written by openai/small.")


@pytest.mark.parametrize(
    "text", ["tasks: [{prompt: a}]\n", "{checks: []}", "tasks:\n  - promt: a\n", "runtime: a\n", "hi"]
)
def test_a_file_that_cannot_be_added_to_is_refused_before_any_call(draft, project, api, text):
    (project / "t.yaml").write_text(text)

    assert (draft().code, api.calls, (project / "t.yaml").read_text()) == (1, [], text)


def test_held_out_tasks_are_neither_shown_nor_repeated(draft, project, api):
    hidden = subject_task(0) | {"id": "hidden-one", "split": "held-out"}
    (project / "old.json").write_text(json.dumps([hidden, {"prompt": "a visible one"}]))

    result = draft("--tasks", "old.json", "--count", 2).json

    assert [each["reason"] for each in result["dropped"]] == ["it repeats hidden-one"]
    assert len(api.calls) == 2
    for call in api.calls:
        assert "a visible one" in call.prompt
        assert "Ticket 100" not in call.prompt
        assert "hidden-one" not in call.prompt


def test_the_placeholder_becomes_a_comment(cli, project, api):
    cli("init", "commit-subject", "--model", "openai/small", cwd=project)
    cli("tasks", "draft", "commit-subject", "--count", 1, "--live", cwd=project)

    file = project / "tasks/commit-subject.yaml"
    assert [task.id for task in load_tasks(file).tasks] == ["vt-100"]
    assert "  # - id: placeholder\n" in file.read_text()


def test_triggers_hold_out_both_kinds(draft, project):
    result = draft("--triggers", "--count", 20)

    held_out = load_tasks(project / "t.yaml").in_split("held-out")
    assert sorted(task.checks[0].expected for task in held_out) == [False] * 3 + [True] * 3
    assert "--runtime" not in result.stderr  # The harness takes them as it is.
    assert "--live" in result.json["next_command"]


def test_a_failure_keeps_what_was_paid_for(draft, project, api):
    api.handler = in_turn(reply(subject_task(0)), failure(401))

    result = draft()

    assert (result.code, result.json["added"]) == (1, ["vt-100"])
    assert result.json["errors"][0].startswith("The drafting model")
    assert len(load_tasks(project / "t.yaml").tasks) == 1


def test_a_model_that_cannot_draft_is_asked_no_more_than_planned(draft, project, api):
    api.handler = in_turn("I am sorry.")

    result = draft()

    assert (result.code, len(api.calls)) == (1, draft(live=False).json["plan"]["most_calls"])
    assert "stronger model" in result.stderr
    assert not (project / "t.yaml").exists()


def test_a_cost_cap_holds(draft, project, api):
    (project / "h.yaml").write_text("model_policy: {primary: openai/small, config: {price: {input: 0, output: 1000}}}")
    pupil = Pupil()
    api.handler = lambda call: Answer(pupil(call), output_tokens=1000)

    result = draft("--harness", "h.yaml", "--max-cost", 2.5)

    assert (result.code, len(result.json["added"]), result.json["usage"]["cost"]) == (1, 20, 2.0)


@pytest.mark.integration
@loopback_only
def test_an_agent_cli_drafts(cli, project):
    with AgentMock(lambda turn: reply(subject_task(0), subject_task(1))) as mock:
        use_agent("pi", mock)
        cli("init", "commit-subject", "--runtime", "pi", "--model", MODELS["pi"], cwd=project)
        result = cli("tasks", "draft", "commit-subject", "--count", 2, "--live", "--json", cwd=project)

    assert result.json["added"] == ["vt-100", "vt-101"]


def test_drafts_survive_a_file_that_is_broken_meanwhile(draft, project, api):
    api.handler = lambda call: (project / "t.yaml").write_text("tasks: [") and reply(subject_task(0))

    result = draft("--count", 1)

    assert (result.code, (project / "t.yaml").read_text()) == (1, "tasks: [")
    assert [task.id for task in load_tasks(project / result.json["output"]).tasks] == ["vt-100"]


def test_a_few_drafts_are_all_held_in(draft):
    assert [draft("--count", count).json["held_out"] for count in (5, 15)] == [0, 4]
