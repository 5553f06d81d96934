import os
import time
from collections import Counter
from itertools import groupby

import pytest

from superqode_opt.core.transcript import Transcript
from superqode_opt.extras.local import PROBES, ROLES
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Attempt
from tests.support.docs import run_page
from tests.support.fake_api import FakeApi, Raw, failure
from tests.support.grading import grade
from tests.tui.driver import driving

BY_PROMPT = {task.prompt: task for task in load_tasks(PROBES).tasks}
KEY = "sk-local-0123456789"
TASKS = """\
- {id: a, prompt: first, tags: [Planner], expect_contains: right}
- {id: b, prompt: second, tags: [planner, reviewer], expect_contains: right}
- {id: c, prompt: secret, tags: [planner], split: held-out, expect_contains: right}
"""


def knows(call):
    """A model knows the probes that have its name as a tag."""
    task = BY_PROMPT.get(call.prompt)
    return task.reference if task and call.model.rpartition("/")[2] in task.tags else "no idea"


def server(models, handler=knows):
    """`models` is their names, or the `Raw` answer to a request for them."""
    api = FakeApi(handler)
    listing = models if isinstance(models, Raw) else Raw({"data": [{"id": name} for name in models]})

    class Listing(api.RequestHandlerClass):
        def do_GET(self):
            api.listed_with = self.headers["Authorization"]
            self._send(listing if self.path == "/v1/models" else failure(404))

    api.RequestHandlerClass = Listing
    return api


@pytest.fixture
def local(cli, tmp_path):
    (tmp_path / "tasks.yaml").write_text(TASKS)
    return lambda url, *args, **options: cli("local", "optimize", "--endpoint", url, *args, cwd=tmp_path, **options)


def test_probes_pass_on_their_answer_and_on_no_empty_or_echoed_reply():
    for task in BY_PROMPT.values():
        replies = (task.reference, task.prompt, "", "I do not know.")
        assert [grade(task, Attempt(Transcript(reply))).passed for reply in replies] == [1, 0, 0, 0], task.id
    levels = Counter(task.tags for task in BY_PROMPT.values() if task.split == "held-in")
    assert levels == {(role, level): 3 for role in ROLES for level in ("easy", "medium", "hard")}


def test_each_role_goes_to_its_best_model_and_the_harness_runs_so(local, cli, tmp_path):
    routes = {"planner": "openai/planner", "implementer": "easy", "reviewer": "ollama/reviewer", "utility": "easy"}
    with server(["easy", "openai/planner", "ollama/reviewer"]) as api:
        elsewhere = {"SUPERQODE_MODEL": "other", "SUPERQODE_PROVIDER": "anthropic"}
        result = local(api.url, "--generate", "h/routed.yaml", "--name", "no: 1", "--json", env=elsewhere)
        assert result.code == 0 and result.json["routes"] == routes
        assert [row["passed"] for row in result.json["roles"]["planner"]] == [9, 3, 0]
        assert len(api.calls) == result.json["plan"]["most_rollouts"] == result.json["total_rollouts"]
        assert len(list(groupby(call.model for call in api.calls))) == 3
        api.calls.clear()
        api.handler = lambda call: "right"
        flags = ("--spec", "h/routed.yaml", "--tasks", "tasks.yaml", "--split", "held-out", "--live", "--json")
        scored = cli("harness", "eval", *flags, cwd=tmp_path)
        assert scored.code == 0, scored.stderr
        assert (scored.json["baseline"], scored.json["variants"][0]["score"]) == ("no: 1", 1)
        assert [call.model for call in api.calls] == list(routes.values())


def test_speed_breaks_a_tie_and_loading_is_not_timed(local):
    def answer(call):
        loading = call.model == "quick" and call.prompt not in ("first", "second")
        time.sleep(1 if loading else 0.3 if call.model == "slow" else 0)
        return "wrong" if call.model == "poor" else "right"

    with server(["poor", "slow", "quick"], answer) as api:
        report = local(api.url, "--tasks", "tasks.yaml", "--max-tokens", 7, "--json").json
    assert [row["model"] for row in report["roles"]["planner"]] == ["quick", "slow", "poor"]
    assert list(report["roles"]) == ["planner", "reviewer"]
    assert Counter(call.prompt for call in api.calls)["second"] == 3
    assert all(call.prompt != "secret" and call.body["max_tokens"] == 7 for call in api.calls)


def test_a_model_that_cannot_chat_stops_no_other(local):
    refusals = {
        "embed": failure(400, "does not support chat"),
        "gone": failure(404, "model not found"),
        "busy": failure(503, retry_after=9999),
    }

    def answer(call):
        if call.model == "patchy" and call.prompt == "first":
            return failure(400)
        return refusals.get(call.model, "right")

    with server([*refusals, "patchy", "good"], answer) as api:
        result = local(api.url, "--tasks", "tasks.yaml", "--role", "PLANNER", "--json")
        assert result.code == 0 and list(result.json["skipped"]) == list(refusals)
        rows = [(row["model"], row["failed"], row["errors"]) for row in result.json["roles"]["planner"]]
        assert rows == [("good", 0, 0), ("patchy", 0, 1)]
        assert sum(call.model == "embed" for call in api.calls) == 1
        alone = local(api.url, "--model", "embed", "--generate", "h.yaml", "--json")
    assert alone.code == 1 and "does not support chat" in alone.stderr and alone.json["generated"] is None


def test_the_key_reaches_the_server_and_nothing_else(local, tmp_path):
    with server(["easy", "rude"], lambda call: failure(401, f"bad {KEY}") if call.model == "rude" else "x") as api:
        url = api.url.removeprefix("http://").removesuffix("/v1")
        result = local(url, "--api-key", KEY, "--role", "utility", "--generate", "h.yaml")
    assert result.code == 0 and "No model passed a utility task" in result.stderr
    assert {api.listed_with, *(call.headers["authorization"] for call in api.calls)} == {f"Bearer {KEY}"}
    assert KEY not in result.stdout + result.stderr + (tmp_path / "h.yaml").read_text() + str(os.environ)
    assert load_spec(tmp_path / "h.yaml").model_policy.config.base_url == api.url


@pytest.mark.parametrize(
    ("models", "args", "said"),
    [
        (["a"], ("--generate", "tasks.yaml"), "already exists"),
        (["a"], ("--name", "x"), "Add --generate"),
        (["a"], ("--tasks", "tasks.yaml", "--role", "utility"), "no held-in task for utility"),
        (["a"], ("--api-key", "kéy"), "--api-key holds"),
        (Raw({"data": None}), (), "lists no model"),
        (Raw(b"<html>"), (), "no list of models"),
        (failure(401), (), "Check --api-key"),
    ],
)
def test_bad_input_spends_nothing(local, tmp_path, models, args, said):
    with server(models) as api:
        result = local(api.url, *args)
    assert result.code == 1 and said in result.stderr
    assert not api.calls and (tmp_path / "tasks.yaml").read_text() == TASKS


def test_with_no_endpoint_the_first_server_with_a_model_is_used(cli, monkeypatch):
    with server([]) as empty, server(failure(404)) as other, server(["easy"]) as api:
        monkeypatch.setattr("superqode_opt.extras.local.usual_urls", lambda: [empty.url, other.url, api.url])
        assert cli("local", "optimize", "--role", "planner", "--json").json["endpoint"] == api.url


def test_the_page_runs(tmp_path):
    with server(["easy", "reviewer"], lambda call: knows(call) if call.prompt in BY_PROMPT else "VT-170") as api:
        result = run_page("docs/local.md", tmp_path, replace={"http://127.0.0.1:8000/v1": api.url})
    assert "9/9" in result.stdout and "100%" in result.stdout
    assert load_spec(tmp_path / "local.yaml").agents[2].model == "openai-compatible/reviewer"


async def test_it_runs_as_a_colon_command(tmp_path):
    with server(["planner"]) as api:
        async with driving(tmp_path) as tui:
            await tui.enter(f"local optimize --endpoint {api.url} --role planner")
            await tui.until(lambda: "9/9" in tui.output)
    assert len(api.calls) == 10


def test_a_judge_check_is_refused_before_any_call(local, tmp_path):
    (tmp_path / "judged.yaml").write_text("- {id: a, prompt: Hello, checks: [{judge: It is polite.}]}\n")
    with server(["easy"]) as api:
        result = local(api.url, "--tasks", "judged.yaml")
    assert result.code == 1 and "has a judge check" in result.stderr and not api.calls
