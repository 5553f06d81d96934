"""Other tools' eval files: each key is honoured or named in a warning, and no code in them runs."""

import json

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.core.rollout import WorkFile
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Attempt
from tests.support.fake_api import FakeApi


@pytest.fixture
def imported(tmp_path):
    """Writes the files, and loads the first or `name`."""

    def load(files, name=None):
        for path, data in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(data if isinstance(data, str) else json.dumps(data, indent=1))
        return load_tasks(tmp_path / (name or next(iter(files))))

    return load


def passes(task, reply, workspace=None, **transcript):
    attempt = Attempt(Transcript(reply, **transcript), workspace, skill="notes")
    return all(check.run(attempt).passed for check in task.checks)


def said(file):
    return "\n".join(file.warnings)


def case(grader, front=""):
    return {"evals/a/prompt.md": f"---\n{front}---\nWrite a note.\n", "evals/a/graders/g.md": f"---\n{grader}\n---\n"}


ODD = {"odd": "x"}
CONTAINS = {"type": "contains", "value": "a"}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"e.json": {"evals": [{"prompt": "p", "assertions": ["x"]}], **ODD}}, "odd"),
        ({"e.json": [{"prompt": "p", "assertions": ["x"], **ODD}]}, "odd"),
        ({"e.json": [{"prompt": "p", "query": "another", "assertions": ["x"]}]}, "query"),
        ({"e.json": [{"prompt": "p", "assertions": [CONTAINS | ODD]}]}, "assertions.odd"),
        ({"e.json": [{"prompt": "p", "assertions": [CONTAINS], "expected_output": "y"}]}, "expected_output"),
        ({"e.json": [{"prompt": "p", "should_trigger": True, "expected_output": "y"}]}, "expected_output"),
        ({"e.json": [{"prompt": "p", "expected": "A long note for all", "type": "smoke"}]}, "type"),
        ({"e.json": {"triggers": {"should_trigger": ["p"], **ODD}}}, "triggers.odd"),
        ({"p.yaml": {"prompts": ["p"], "tests": [{"assert": [CONTAINS]}], "providers": ["echo"]}}, "providers"),
        ({"p.yaml": {"prompts": ["p"], "tests": [{"assert": [CONTAINS], "threshold": 0.5}]}}, "threshold"),
        ({"p.yaml": {"prompts": ["p"], "tests": [{"assert": [CONTAINS | ODD]}]}}, "assert.odd"),
        ({"p.yaml": {"prompts": ["p"], "defaultTest": {"assert": [CONTAINS], **ODD}}}, "defaultTest.odd"),
        ({"p.yaml": {"prompts": ["p"], "tests": [{"assert": [CONTAINS], "vars": ODD}]}}, "odd"),
        ({"p.yaml": {"prompts": ["p", "second"], "tests": [{"assert": [CONTAINS]}]}}, "second"),
        (case("type: regex\npattern: a", "max_turns: 3\n"), "max_turns"),
        (case("type: regex\npattern: a\narm: with-only"), "graders.arm"),
    ],
)
def test_a_key_that_is_not_honoured_is_named(imported, files, named):
    assert said(imported(files)).endswith(f": {named}.")


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ({"negate": True}, "ok", "DONE"),
        ({"type": "regex", "match": "not_contains"}, "ok", "DONE"),
        ({"type": "not_contains", "negate": True}, "DONE", "ok"),
        ({"type": "equals", "negate": True}, "DONE.", "DONE"),
        ({"flags": "i"}, "done", "ok"),
    ],
)
def test_the_options_of_an_assertion_count(imported, options, good, bad):
    file = imported({"e.json": [{"prompt": "p", "assertions": [{"type": "contains", "value": "DONE"} | options]}]})
    assert (passes(file.tasks[0], good), passes(file.tasks[0], bad), file.warnings) == (True, False, ())


@pytest.mark.parametrize("negate", [False, True])
def test_an_assertion_on_a_file_reads_the_file(imported, tmp_path, negate):
    assertion = {"type": "contains", "value": "a.b", "file": "out.md", "negate": negate}
    (task,) = imported({"e.json": [{"prompt": "p", "assertions": [assertion]}], "out.md": "x\naxb"}).tasks
    assert passes(task, "a.b", tmp_path) == negate


@pytest.mark.parametrize(
    "data",
    [
        [{"prompt": "yes", "expected_skill": "notes"}, {"prompt": "no", "expected_skill": None}],
        {"prompts": [{"text": "yes", "should_trigger": True}, {"text": "no", "should_trigger": False}]},
        {"cases": [{"prompt": "yes", "expect": ["notes"]}, {"prompt": "no", "expect": ["none"]}]},
        {"should_trigger": ["yes"], "should_not_trigger": [{"query": "no"}]},
        {"skill": "notes", "trigger_tests": {"positive": ["yes"], "negative": ["no"]}},
        {"evals": [{"id": 1, "prompt": "yes", "should_trigger": 1}], "negative_cases": [{"id": 1, "prompt": "no"}]},
        {"test_cases": [{"type": "should_trigger", "prompt": "yes"}, {"type": "should-not-trigger", "prompt": "no"}]},
    ],
)
def test_each_trigger_layout_has_its_positive_and_its_negative(imported, data):
    file = imported({"triggers.json": data})
    assert {task.prompt: passes(task, "", skills_used=("notes",)) for task in file.tasks} == {"yes": True, "no": False}
    assert not file.warnings


def test_expected_is_words_to_hold_or_prose_for_the_judge(imported):
    cases = [{"prompt": "a", "expected": ["Dear", "Regards"]}, {"prompt": "b", "expected": "Asks who it is for"}]
    file = imported({"test-prompts.json": cases})
    assert [[check.kind for check in task.checks] for task in file.tasks] == [["contains", "contains"], ["judge"]]
    assert "Dear, Regards" in said(file)


@pytest.mark.parametrize(
    ("assertion", "good", "bad"),
    [
        ("{type: equals, value: 1.10}", "1.10", "1.1"),
        ("{type: not-equals, value: a}", "ab", "a"),
        ("{type: equals, value: {n: 1, m: '1'}}", '{"m": "1", "n": 1}', '{"m": 1, "n": 1}'),
        ("{type: icontains, value: '{{prompt}}'}", "HELLO", "bye"),
        ("{type: contains-any, value: [a.b, c]}", "c", "axb"),
        ("{type: contains-all, value: 'a, b'}", "b a", "a"),
        ("{type: not-contains-any, value: [a, b]}", "c", "b"),
        ("{type: not-icontains-all, value: [a, b]}", "a", "B\nA"),
        ("{type: starts-with, value: '[x'}", "[x]", "a [x"),
        (r"{type: regex, value: '\bAPI\b[^]+(?<n>x)\k<n>'}", "用API的\nxx", "APIs xx"),
        ("{type: is-json}", "[1]", "```\n[1]\n```"),
        ("{type: is-json, value: {type: array, minItems: 2}}", "[1, 2]", "[1]"),
        ("{type: assert-set, assert: [{type: contains, value: a}, {type: contains, value: b}]}", "ab", "a"),
    ],
)
def test_a_promptfoo_assertion_grades_as_promptfoo_does(imported, assertion, good, bad):
    config = f"prompts: ['{{{{prompt}}}}']\ntests:\n- vars: {{prompt: hello}}\n  assert: [{assertion}]"
    file = imported({"p.yaml": config})
    assert (passes(file.tasks[0], good), passes(file.tasks[0], bad), file.warnings) == (True, False, ())


def test_a_promptfoo_config_brings_in_its_files(imported, tmp_path):
    messages = [("system", "Be kind"), ("user", "Hi"), ("assistant", "Yes?"), ("user", 'Say "{{ word }}"{{skill}}')]
    config = {
        "prompts": ["file://chat.json"],
        "defaultTest": {"vars": {"skill": "file://SKILL.md"}, "assert": [{"$ref": "#/assertionTemplates/kind"}]},
        "assertionTemplates": {"kind": {"type": "llm-rubric", "value": "Says {{word}} kindly", "weight": 3}},
        "tests": ["file://more/*.csv", {"description": "two", "vars": {"word": ["b", "file://c.txt"]}}],
    }
    chat = [{"role": role, "content": content} for role, content in messages]
    rows = "word;__expected1;__expected2\na;icontains: A;note: a\n"
    file = imported({"p.yaml": config, "chat.json": chat, "more/t.csv": rows, "c.txt": "c\n", "SKILL.md": "Secret"})
    first, *others = file.tasks
    assert [task.prompt for task in file.tasks] == ['Say "a"', 'Say "b"', 'Say "c"']
    assert [task.id for task in others] == ["two", "two (2)"]
    assert [message.content for message in first.history] == ["Hi", "Yes?"]
    assert (first.checks[0].statement, first.marks[0].weight, first.checks[2].text) == ("Says a kindly", 3, "note: a")
    assert (tmp_path / "more/t.csv").resolve() in first.withheld.from_projects
    assert said(file).endswith("not in the prompt: SKILL.md, the system message.")


def test_code_never_runs_and_never_leaves_a_free_pass(imported, tmp_path):
    code = {"type": "python", "value": "file://make.py"}
    tests = [
        "file://make.py:tests",
        {"description": "kept", "vars": {"prompt": "a"}, "assert": [code, CONTAINS]},
        {"description": "only code", "vars": {"prompt": "b"}, "assert": [code, CONTAINS | {"transform": "f()"}]},
        {"description": "filter", "vars": {"prompt": "c"}, "assert": [CONTAINS | {"value": "{{ 7 * 7 }}"}]},
    ]
    file = imported({"p.yaml": {"tests": tests}, "make.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    assert [(task.id, len(task.checks)) for task in file.tasks] == [("kept", 1)]
    assert all(name in said(file) for name in ("make.py:tests", "python, contains", "only code, filter"))
    assert not (tmp_path / "ran").exists()


READ, WRITE = ToolCall("read_file", '{"path": "a"}'), ToolCall("write_file")


@pytest.mark.parametrize(
    ("grader", "good", "bad"),
    [
        ("type: regex\npattern: ^done$\nflags: im", {"reply": "a\nDONE\nb"}, {"reply": "a done"}),
        ("type: regex\npattern: a|b\nmatch: count:2", {"reply": "a\nb"}, {"reply": "a b a"}),
        ("type: regex\npattern: a.b\nflags: s\nmatch: not_contains", {"reply": "ab"}, {"reply": "a\nb"}),
        ('type: tool_used\ntool: Read\ninput_match: \'"path":"a"\'\nmax: 1', [READ], [READ, READ]),
        ("type: tool_used\ntool: Write\nmin: 0\nmax: 0\narm: both", [READ], [WRITE]),
        ("type: tool_order\nbefore: {tool: Read, input_match: a}\nafter: Write", [READ, WRITE], [WRITE, READ]),
        (
            "type: tool_used\ntool: Skill\n" + r"""input_match: '"skill"\s*:\s*"(?:[\w-]+:)?notes"'""",
            {"reply": "", "skills_used": ("notes",)},
            {"reply": "", "skills_used": ("other",)},
        ),
    ],
)
def test_a_grader_grades_as_claude_plugin_eval_does(imported, grader, good, bad):
    file = imported(case(grader), "evals")
    runs = [each if isinstance(each, dict) else {"reply": "", "tool_calls": tuple(each)} for each in (good, bad)]
    assert ([passes(file.tasks[0], **run) for run in runs], file.warnings) == ([True, False], ())


SUITE = {
    "evals/group/a/case.yaml": """\
schema_version: "1.1"
name: old
execution: {prompt: Replaced.}
context: {add_dirs: [data], history_file: before.jsonl}
graders: [{name: asks, type: tool_used, tool: mcp__plugin_p_db__drop, weight: 2}]
""",
    "evals/group/a/prompt.md": "---\nname: first\ntags: [db]\n---\n\nDrop it.\n",
    "evals/group/a/graders/kind.md": "---\ntype: llm\nfocus: {source: file, path: out.md}\n---\nIs kind.\n",
    "evals/group/a/data/x.txt": "x",
    "evals/group/a/before.jsonl": '{"message": {"role": "user", "content": "Hi"}}\n'
    '{"message": {"role": "assistant", "content": [{"type": "text", "text": "Yes?"}]}}\n',
    "evals/b/case.yaml": "schema_version: '1.1'\nexecution: {prompt: p}\ncontext: {scaffold_script: make.sh}",
    "evals/mocks/db/drop.md": "Dropped {{file:fixtures/name}}.",
    "evals/mocks/db/fixtures/name": "users",
    "evals/results/1/prompt.md": "Not a case.",
}


@pytest.mark.parametrize("name", [".", "evals", "evals/group/a/case.yaml"])
def test_a_suite_is_a_task_file(imported, tmp_path, name):
    file = imported(SUITE, name)
    (task,) = file.tasks
    assert (task.id, task.prompt, task.tags, list(task.files)) == ("first", "Drop it.", ("db",), ["data"])
    assert [message.content for message in task.history] == ["Hi", "Yes?"]
    assert [(stub.name, stub.result) for stub in task.tools] == [("drop", "Dropped users.")]
    assert [(mark.id, mark.weight) for mark in task.marks] == [("asks", 2), ("kind", 1)]
    assert (task.checks[0].name, task.checks[1].statement) == ("drop", "By the file out.md: Is kind.")
    assert (tmp_path / "evals").resolve() in task.withheld.from_projects
    assert ("scaffold_script" in said(file)) == (name in (".", "evals"))


def test_a_folder_is_run_and_exported(imported, cli, tmp_path):
    imported(case("type: regex\npattern: DONE") | {"notes/SKILL.md": "Be brief."})
    with FakeApi(lambda call: "ok DONE") as api:
        flags = ("--skill", "./notes", "--tasks", "evals", "--model", "openai/m", "--live", "--json")
        result = cli("harness", "eval", *flags, cwd=tmp_path, env={"OPENAI_BASE_URL": api.url})
    assert [(task["id"], task["status"]) for task in result.json["variants"][0]["tasks"]] == [("a", "passed")]
    assert cli("skillopt", "export", "./notes", "--tasks", "evals", "--project", "out", cwd=tmp_path).code == 0
    assert load_tasks(tmp_path / "out/eval-tasks.yaml").fingerprint == load_tasks(tmp_path / "evals").fingerprint


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        (case("type: regexp"), "evals", r'g\.md, line 2, type: "regexp" is no type .*"regex"'),
        (case("type: regex\npattern: a\ntarget: trace"), "evals", r"has no case that can be run.*: a/g\."),
        ({"p.json": {"tests": "file://a\0"}}, None, "other than a local text file"),
        ({"d/notes.txt": ""}, "d", "is a folder with no case"),
        (
            {"p.yaml": "tests: file://t.yaml", "t.yaml": "- vars: {prompt: b}\n  assert: [{}, {value: 1}]"},
            None,
            "t.yaml, line 2",
        ),
        ({"p.yaml": "tests: file://gone.yaml"}, None, "gone.yaml: cannot be read"),
        (
            {"p.yaml": {"prompts": ["p" * 9999], "tests": [{"vars": {n: [*"0123456789"] for n in "abcdef"}}]}},
            None,
            "limit",
        ),
        ({"e.json": {"skill_name": "notes", "items": [{"ask": "p"}]}}, None, "has no list of cases"),
        ({"e.jsonl": '{"input": "p", "ideal": "x"}'}, None, 'line 1.*unknown key "i'),
    ],
)
def test_what_cannot_be_read_gets_one_error(imported, files, name, message):
    with pytest.raises(InputError, match=message):
        imported(files, name)


def one_case(**keys):
    return {"evals/evals.json": {"evals": [{"prompt": "p", **keys}]}}


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [({"max": 0}, 0, 1), ({"min": 2}, 2, 1), ({"maxTimes": 1}, 1, 2), ({"count": 2}, 2, 3), ({"negate": True}, 0, 1)],
)
def test_the_bounds_of_a_tool_assertion_count(imported, options, good, bad):
    file = imported(one_case(assertions=[{"type": "tool_used", "tool": "Read"} | options]))
    assert [passes(file.tasks[0], "", tool_calls=(READ,) * count) for count in (good, bad)] == [True, False]
    assert not file.warnings


def test_the_text_of_a_contains_is_never_only_a_pattern(imported):
    banned, wanted = ({"type": kind, "pattern": "f(x)"} for kind in ("not_contains", "contains"))
    (task,) = imported(one_case(assertions=[banned])).tasks
    assert (passes(task, "fx"), passes(task, "f(x)")) == (True, False)
    assert passes(imported(one_case(assertions=[wanted])).tasks[0], "f(x)")


@pytest.mark.parametrize("more", [{"expected": False}, {"min_count": 2}, {"target": "stderr"}, {"flags": "m"}])
def test_an_assertion_with_an_option_that_no_check_has_goes_whole_to_the_judge(imported, more):
    (check,) = imported(one_case(assertions=[CONTAINS | more])).tasks[0].checks
    assert check.kind == "judge" and f'"{next(iter(more))}"' in check.statement and '"value": "a"' in check.statement


def test_a_scenario_ignores_case_and_brings_its_files(imported):
    assertions = [{"type": "output_contains", "value": "pears"}, {"type": "exit_success"}]
    copied = {"prompt": "p", "assertions": assertions, "setup": {"files": [{"path": "a/b.txt", "source": "c.txt"}]}}
    inline = copied | {"id": "inline", "setup": {"files": [{"path": "b.txt", "content": "x"}]}}
    file = imported({"eval.yaml": {"scenarios": [copied, inline]}, "c.txt": ""})
    (task,) = file.tasks
    assert (passes(task, "Pears."), passes(task, "Figs."), list(task.files)) == (True, False, ["a/b.txt"])
    assert said(file).endswith("from a `source`: inline.")


@pytest.mark.parametrize(
    ("prompt", "place"),
    [
        ("Look in evals/files/march.", "evals/files/march/a.csv"),
        ("Read files/march/a.csv", "files/march/a.csv"),
        ("Read the files.", "march/a.csv"),
    ],
)
def test_an_input_file_is_where_the_prompt_says(imported, prompt, place):
    files = one_case(prompt=prompt, files=["evals/files/march/a.csv"], assertions=["x"])
    assert list(imported(files).tasks[0].files) == [place]


def test_keys_may_be_in_camel_case(imported):
    file = imported({"e.json": {"skill": "notes", "testCases": [{"query": "q", "expectedBehavior": ["Is dated"]}]}})
    assert ([check.statement for check in file.tasks[0].checks], file.warnings) == (["Is dated"], ())


def test_a_case_may_have_any_key_of_a_task(imported):
    ours = {"history": [{"role": "user", "content": "Hi"}], "turns": [{"say": "Go on"}], "tools": [{"name": "drop"}]}
    ours["setup"] = "make"
    cases = [{"prompt": "p", "assertions": ["x"], **ours}, {"prompt": "q", "assertions": ["x"], "tools": ["Read"]}]
    file = imported({"evals.json": {"checks": [{"not_contains": "z"}], "setup": "npm ci", "evals": cases}})
    task = file.tasks[0]
    assert (task.history[0].content, task.turns, task.tools[0].name) == ("Hi", ("Go on",), "drop")
    assert [check.kind for check in task.checks] == ["not_contains", "judge"]
    assert [step.command for step in task.setup] == ["npm ci", "make"]
    assert said(file).endswith(": tools.")


def test_promptfoo_values_from_files_keep_their_types(imported):
    schema = {"type": "array", "items": {"type": "object", "additionalProperties": False}}
    tests = [
        {"vars": {"x": "file://v.json"}, "assert": [{"type": "equals", "value": "file://v.json"}]},
        {"vars": {"x": "file://v.yaml"}, "assert": [{"type": "is-json", "value": "file://s.json"}]},
        {"vars": {"x": {"id": 6}}, "assert": [{"type": "contains-all", "value": '"1,000",total'}]},
    ]
    order = '{"id":5,"paid":false}'
    files = {"v.json": order, "v.yaml": "id: 5\npaid: false", "s.json": schema}
    first, second, third = imported({"p.yaml": {"prompts": ["{{x}}"], "tests": tests}, **files}).tasks
    assert (first.prompt, second.prompt, third.prompt) == (order, '{"id": 5, "paid": false}', '{"id": 6}')
    assert passes(first, order) and not passes(first, '{"id": "5", "paid": "false"}')
    assert passes(second, "[{}]") and not passes(second, f"[{order}]")
    assert passes(third, "total 1,000")


@pytest.mark.parametrize("cell", ["finish-reason:stop", "rouge-l(0.5):a", "search-rubric:a", "trajectory:tool-used:a"])
def test_a_typed_cell_is_never_taken_for_the_expected_reply(imported, cell):
    file = imported({"t.csv": f"prompt,__expected1,__expected2\np,contains:a,{cell}\n"})
    assert [check.kind for check in file.tasks[0].checks] == ["contains"]
    assert "left out" in said(file)


def test_promptfoo_scenarios_and_a_variable_of_the_system_message_reach_the_prompt(imported):
    chat = [{"role": "system", "content": "{{role}} Reply in {{language}}."}, {"role": "user", "content": "{{word}}"}]
    configs = [{"vars": {"language": language}} for language in ("French", "Dutch")]
    scenario = {"config": configs, "tests": [{"vars": {"word": "pear"}, "assert": [CONTAINS]}]}
    config = {"prompts": ["file://c.json"], "defaultTest": {"vars": {"role": "Translate."}}, "scenarios": [scenario]}
    tasks = imported({"p.yaml": config, "c.json": chat}).tasks
    assert [task.prompt for task in tasks] == ["language: French\n\npear", "language: Dutch\n\npear"]


def test_a_test_of_a_router_asks_which_skill_is_loaded(imported):
    test = {"metadata": {"skill": "notes"}, "vars": {"prompt": "p"}, "assert": [{"type": "equals", "value": "notes"}]}
    (task,) = imported({"r.yaml": [test]}).tasks
    assert passes(task, "A note.", skills_used=("notes",)) and not passes(task, "notes")


@pytest.mark.parametrize(("bounds", "passed"), [("min: 1", True), ("min: 0\nmax: 0", False)])
def test_a_pattern_for_a_skill_is_searched_for_in_its_name(imported, bounds, passed):
    (task,) = imported(case(f"type: tool_used\ntool: Skill\ninput_match: release\n{bounds}"), "evals").tasks
    assert passes(task, "", skills_used=("release-notes",)) == passed
    assert passes(task, "", skills_used=("other",)) != passed


def test_a_file_grader_counts_only_new_files(imported, tmp_path):
    (check,) = imported(case("type: file_exists\npath: '**/*.md'"), "evals").tasks[0].checks
    added = (WorkFile("evals/a/prompt.md", "added"),)
    assert [check.run(Attempt(Transcript(""), tmp_path, changes=each)).passed for each in ((), added)] == [False, True]


def test_a_body_may_be_the_pattern_and_an_input_may_name_a_mock_s_file(imported):
    mock = {"evals/mocks/db/get.md": "{{file:fixtures/{input.id}.json}}", "evals/mocks/db/fixtures/5.json": "five"}
    (task,) = imported(case("") | {"evals/a/graders/g.md": "---\ntype: regex\n---\na+b\n"} | mock, "evals").tasks
    assert passes(task, "aab") and not passes(task, "b")
    assert [task.tools[0].result_for({"id": number}) for number in (5, 6)] == ["five", "There is nothing for that id."]
    with pytest.raises(InputError, match="outside its suite"):
        imported({"evals/mocks/db/get.md": "{{file:../../../key}}", "key": "x"}, "evals")


@pytest.mark.parametrize(
    ("files", "name", "format_name"),
    [
        ({"a/task.toml": "version = 1", "a/instruction.md": "Count."}, None, "Harbor"),
        ({"set/a/task.toml": "version = 1"}, "set", "Harbor"),
        ({"evals/a/task.md": "Write.", "evals/a/criteria.json": "{}"}, "evals", "Tessl"),
        ({"eval.yaml": {"name": "n", "skill": "notes", "tasks": ["tasks/*.yaml"]}}, None, "waza"),
        ({"t.yaml": {"id": "t", "inputs": {"prompt": "p"}, "expected": {"output_contains": ["a"]}}}, None, "waza"),
        (
            {"eval.yaml": {"skill": "s", "tasks": [{"name": "a", "instruction": "p", "graders": []}]}},
            None,
            "skillgrade",
        ),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(imported, files, name, format_name):
    with pytest.raises(InputError, match=f"looks like a {format_name}"):
        imported(files, name)
