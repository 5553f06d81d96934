from types import SimpleNamespace

import pytest

from superqode_opt.core.policy import Policy
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.harness.runtimes.tools import Toolbox
from superqode_opt.sandbox.shell import Shell
from superqode_opt.tasks.task import Attempt
from superqode_opt.tasks.tool_checks import ToolUsed


@pytest.mark.parametrize(
    ("name", "granted", "command", "used"),
    [
        ("bash", "bash", "false", True),
        ("bash", "bash", "ls", False),
        ("bash", "search", "false", False),
        ("invented", "bash", "false", False),
    ],
)
def test_a_refused_call_is_no_use_of_the_tool(tmp_path, name, granted, command, used):
    site = Shell(tmp_path, Policy(sandbox="none", allowed_commands=("false",)))
    assignment = SimpleNamespace(site=site, skills=(), stop_when_used=None, seconds_left=lambda: 30)
    toolbox = Toolbox(assignment, (granted,))
    calls = toolbox.answer([ToolCall(name, f'{{"command": "{command}"}}')])
    assert ToolUsed(name).run(Attempt(Transcript("", tool_calls=calls))).passed is used
