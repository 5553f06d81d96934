from tests.outside.world import RULE
from tests.support.docs import run_page


def test_harness_optimize(world):
    before = world.spec.read_text()
    result = run_page("docs/harness-optimize.md", world.root, replace={"--backend codex": "--backend fake"})
    assert "staged, 100%" in result.stdout
    assert world.spec.read_text() == before
    assert (world.root / "meta/metaharness.json").exists()


def test_outside(world):
    run_page("docs/extending.md", world.root, section="Another optimizer")
    assert RULE in world.skill.read_text()
