import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from superqode_opt.core.documents import parse_json, parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import Form, validate

PATH = Path("file.yaml")


class Agent(Form):
    id: str
    turns: int = 1
    skills: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)


class Spec(Form):
    agents: list[Agent] = Field(default_factory=list)


def read(text):
    return validate(Spec, parse_yaml(text, PATH), PATH, text)


@pytest.fixture(params=["libyaml", "python"])
def parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.delattr(yaml, "CBaseLoader", raising=False)


def test_scalars_stay_as_typed(parser):
    text = "\ufeffa: [1.10, no, 007, 2026-01-01, 'null', null, ~, !!str null]\r\nb:\r\n-\r\n- ''\r\n---\r\n"
    assert parse_yaml(text, PATH) == {"a": ["1.10", "no", "007", "2026-01-01", "null", None, None, "null"], "b": [""]}


def test_free_form_subtrees_keep_types():
    data = parse_yaml("Metadata: {a: [1, 2.5, true, no, '3']}\nparameters: {n: 1e3}\nother: 1", PATH)
    assert data == {"Metadata": {"a": [1, 2.5, True, "no", "3"]}, "parameters": {"n": 1000.0}, "other": "1"}


def test_an_alias_is_read_by_the_rule_of_its_own_place():
    data = parse_yaml("metadata: &a {n: 1.10, json_schema: 2}\nb: *a\nc: &c 3\njson_schema: *c", PATH)
    assert data["metadata"]["n"] == 1.1
    assert data["b"] == {"n": "1.10", "json_schema": 2}
    assert (data["c"], data["json_schema"]) == ("3", 3)


def test_own_keys_and_earlier_merges_win():
    data = parse_yaml("a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {x: c, <<: [*a, *b]}", PATH)
    assert data["c"] == {"x": "c", "y": "a", "z": "b"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", 'line 3: the key "a" is repeated'),
        ("[" * 100_000, "nested more than 64"),
        (CHAIN, "nested more than 64"),
        (BOMB, "aliases expand"),
        ("a: &a [*a]", "no anchor &a"),
        ("a: 1\n---\nb: 2", "line 3: starts a second document"),
        ("a: !include b", "tag !include"),
        ("a: {{name}}", "a key must be text"),
        ('a: 1\nb: "\\d"', "single quotes"),
        ("a: 1\nb: c: d", "line 2: is not valid YAML"),
        ("a: 1\nb: \x1b", "line 2: holds the control character U+001B"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused(parser, text, message):
    with pytest.raises(InputError) as caught:
        parse_yaml(text, PATH)
    assert message in str(caught.value)


def test_model_keys_ignore_case_and_other_keys_keep_it():
    assert read("AGENTS:\n- ID: a\n  Turns: 3\n  skills:\n  env: {Key: 1}").agents == [
        Agent(id="a", turns=3, env={"Key": "1"})
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents:\n-\n- id: a\n- Id: b\n  skils: []", 'line 5, agent "b": unknown key "skils". Did you mean "skills"?'),
        ("agents:\n- id: a\n  turns: x", 'line 3, agent "a", turns: is "x", but must be a whole number.'),
        ("agents:\n- turns: 1", 'line 2, agents[1]: "id" is missing'),
        ("agents:\n- id: a\n  ID: b", "repeated in another spelling"),
        ("agents:\n- id: a\n  skills: [b, null]", "skills[2]: has no value"),
    ],
)
def test_a_misfit_names_its_place(parser, text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert message in str(caught.value)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text("a1 .:#-é\n"),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "metadata"]), inner),
    )
)
def test_json_reads_as_the_same_yaml_does(value):
    text = json.dumps({"a": value, "metadata": value})
    assert parse_json(text, PATH) == parse_yaml(text, PATH)
    assert parse_json(text, PATH)["metadata"] == value
