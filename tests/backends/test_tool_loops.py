"""The built-in agent against mocks that refuse what the real services refuse."""

import json

import pytest
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter

from tests.support.fake_api import Answer, Raw, failure
from tests.support.tool_model import results, steps, use

WORK = steps(use("load_skill", name="notes"), use("list_files"))


def outcome(result):
    (task,) = result.json["variants"][0]["tasks"]
    return task["status"], task["reason"], task["usage"]["calls"]


def openai_itself(call):
    if not call.path.endswith("/responses"):
        return failure(400, "Function tools with reasoning_effort are not supported here. Use /v1/responses instead.")
    items = call.body["input"]
    if call.body.get("store") is not False or any(tool.get("strict", True) for tool in call.body["tools"]):
        return failure(400, "Stored, or a strict schema with optional arguments.")
    for before, item in zip([{}, *items], items, strict=False):
        if "type" in item:
            TypeAdapter(ResponseInputItem).validate_python(item)
        if "id" in item and not item.get("encrypted_content"):
            return failure(404, f"Item with id '{item['id']}' not found. Items are not persisted.")
        if item.get("type") == "function_call" and before.get("type") != "reasoning":
            return failure(400, "Item of type 'function_call' was provided without its required item.")
    return WORK(call)


def test_openai_gets_its_reasoning_back_through_responses(api, evaluate):
    api.handler = openai_itself
    assert outcome(evaluate("responses", "--json", flavor="coding")) == ("passed", "", 3)


def test_a_gateway_that_wants_responses_stops_the_run_with_the_key_to_set(api, evaluate):
    api.handler = openai_itself
    result = evaluate("openai", flavor="coding")
    assert (result.code, "`api: responses`" in result.stderr) == (1, True)


def test_the_choice_of_api_is_not_ignored(evaluate):
    assert "model_policy.config.api is for OpenAI's APIs" in evaluate("anthropic", api="responses").stderr


def test_commentary_is_no_part_of_the_answer(api, evaluate):
    def talkative(call):
        aside, answer = (Answer(text).body(call)["output"][0] for text in ("wrong so far", "right"))
        return Raw({"status": "completed", "output": [aside | {"phase": "commentary"}, answer]})

    api.handler = talkative
    assert outcome(evaluate("responses", "--json"))[0] == "passed"


@pytest.mark.parametrize(
    "reasoning", [{"reasoning_content": "hm"}, {"reasoning_content": ""}, {"reasoning_details": [{"data": "signed"}]}]
)
def test_chat_servers_get_their_reasoning_back(api, evaluate, reasoning):
    def deepseek(call):
        if any(message["role"] == "assistant" and message | reasoning != message for message in call.messages):
            return failure(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        step = WORK(call)
        body = (Answer(step) if isinstance(step, str) else step).body(call)
        body["choices"][0]["message"] |= reasoning
        return Raw(body)

    api.handler = deepseek
    assert outcome(evaluate("openai-compatible", "--json", flavor="coding")) == ("passed", "", 3)


def test_anthropic_gets_its_blocks_back_in_their_order(api, evaluate):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "one"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "a", "name": "list_files", "input": {}},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "tool_use", "id": "b", "name": "load_skill", "input": {"name": "notes"}},
    ]

    def anthropic(call):
        if not results(call):
            return Raw({"content": [*blocks, {"type": "text", "text": "\n"}], "stop_reason": "tool_use"})
        if call.messages[1]["content"] != blocks:
            return failure(400, "`thinking` blocks in the latest assistant message cannot be modified.")
        return "done"

    api.handler = anthropic
    assert outcome(evaluate("anthropic", "--json", flavor="coding")) == ("passed", "", 2)
    assert api.calls[-1].messages[-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize(("context", "status"), [(9_000, "passed"), (1_500, "error")])
def test_ollama_drops_the_oldest_messages_to_fit_any_context(api, evaluate, context, status):
    def ollama(call):
        system, *rest = (len(json.dumps(message)) // 4 for message in call.messages)
        system += len(json.dumps(call.body["tools"])) // 4
        while len(rest) > 1 and system + sum(rest) > context:
            rest.pop(0)
        step = steps(*[use("load_skill", name="notes")] * 2)(call)
        body = (Answer(step) if isinstance(step, str) else step).body(call)
        return Raw(body | {"usage": {"prompt_tokens": system + sum(rest), "completion_tokens": 9}})

    api.handler = ollama
    got, reason, _ = outcome(evaluate("ollama", "--json", flavor="coding", skill="Keep it short. " * 130))
    assert (got, "OLLAMA_CONTEXT_LENGTH" in reason) == (status, status == "error")
