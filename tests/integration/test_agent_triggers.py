"""`skills triggers` through the real agent CLIs, against a mock of their API."""

import json

import pytest

from superqode_opt.models.agents.registry import AGENTS
from tests.support.agent_clis import loopback_only, use_agent
from tests.support.agent_mocks import AgentMock
from tests.support.agent_scripts import load_skill, write_skill

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("agent", AGENTS)
@loopback_only
def test_the_thief_is_named_and_the_rollout_ends_with_its_choice(agent, cli, tmp_path):
    for name in ("alpha", "beta"):
        write_skill(tmp_path / ".agents/skills", name, f"The {name.upper()} description.", "A body.")
    queries = [
        {"query": "Count the bees.", "should_trigger": True},
        {"query": "Count the cows.", "should_trigger": False},
    ]
    (tmp_path / ".agents/skills/beta/trigger-evals.json").write_text(json.dumps(queries))

    def model(turn):
        """It would load skills for ever."""
        return load_skill(agent, "alpha", turn) if "Count the bees." in turn.text else "Done."

    with AgentMock(model) as mock:
        use_agent(agent, mock)
        result = cli(
            "skills", "triggers", "--runtime", agent, "--count", 0, "--max-workers", 1, "--live", "--json", cwd=tmp_path
        )
    assert (result.code, result.json["right"]) == (0, 1), result.json["errors"]
    assert result.json["collisions"] == [
        {"wanted": "beta", "loaded": "alpha", "queries": ["Count the bees."], "rollouts": 1}
    ]
    assert "ALPHA description" in mock.turns[0].text and "BETA description" in mock.turns[0].text
