"""Scripts for a `FakeApi` whose model calls tools."""

import json
from dataclasses import dataclass, field

from tests.support.fake_api import Answer


@dataclass(frozen=True)
class Use(Answer):
    """A call of the tool named `text`."""

    arguments: object = field(default_factory=dict)

    def body(self, call):
        body, name = super().body(call), f"call-{call.number}"
        if call.path.endswith("/messages"):
            thought = {"type": "thinking", "thinking": "hm", "signature": "signed"}
            use = {"type": "tool_use", "id": name, "name": self.text, "input": self.arguments}
            return body | {"content": [thought, use], "stop_reason": "tool_use"}
        text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        if call.path.endswith("/responses"):
            thought = {"type": "reasoning", "id": f"rs_{call.number}", "summary": [], "encrypted_content": "signed"}
            use = {"type": "function_call", "id": f"fc_{call.number}", "call_id": name, "name": self.text}
            return body | {"output": [thought, use | {"arguments": text}]}
        use = {"id": name, "type": "function", "function": {"name": self.text, "arguments": text}}
        return body | {"choices": [{"message": {"content": None, "tool_calls": [use]}, "finish_reason": "tool_calls"}]}


def use(tool, /, **arguments):
    return Use(tool, arguments=arguments)


def results(call):
    """The tool results so far, in any API's shape."""
    found = []
    for message in call.messages:
        if message.get("type") == "function_call_output":
            found.append(message["output"])
        elif message.get("role") == "tool":
            found.append(message["content"])
        elif isinstance(message.get("content"), list):
            found += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return found


def offered(call):
    return [tool.get("function", tool)["name"] for tool in call.body.get("tools", [])]


def steps(*replies):
    """A handler that takes these steps in each conversation, and then says `done`."""
    return lambda call: (*replies, "done")[min(len(results(call)), len(replies))]
