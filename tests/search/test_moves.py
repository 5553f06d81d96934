from types import SimpleNamespace

from superqode_opt.artifacts.artifact import Artifact
from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.artifacts.changes import Change
from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.search.moves import Screen


def test_rewording_an_edit_into_the_twin_of_another_leaves_one():
    artifact = Artifact("shop", None, "# Shop\n")
    parent = Candidate(Snapshot(artifact.text), (Edit(1, 1, "- Use metres.\n"), Edit(1, 1, "- Use metres, always.\n")))
    screen = Screen(SimpleNamespace(artifact=artifact, tasks=(), ledger=None))
    move = screen.move(parent, [Change("replace", "- Use metres.", "- Use metres, always.")])
    assert move.apply(parent).text == "# Shop\n- Use metres.\n"
