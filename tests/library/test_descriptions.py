"""`--target description` among other skills."""

import pytest

TUNE = ("--target", "description", "--model", "openai/m", "--live", "--json")


@pytest.fixture
def rivals(library):
    library.skill("alpha", "For ants.")
    library.skill("beta", "For bees.")
    library.queries("alpha", ["ants", "asps"], count=4)
    library.queries("beta", ["bees", "bats"], count=4)
    return library


def texts(library):
    return [(library.root / f".agents/skills/{name}/SKILL.md").read_text() for name in ("alpha", "beta")]


@pytest.mark.parametrize(("text", "staged"), [("For asps.", 1), ("For asps and bees.", 0)])
def test_a_skill_cannot_gain_by_stealing(rivals, text, staged):
    rivals.queries("alpha", ["ants", "asps"], count=6)
    rivals.proposals.append({"edits": [{"op": "append", "text": text}]})
    run = rivals.run("skills", "optimize", "alpha", *TUNE).json
    assert len(run["edits"]) == staged
    assert any(task.startswith("beta/") for entry in run["candidates"] for task in entry["broke"]) != staged
    shown = " ".join(rivals.run("skills", "review", "latest").stdout.split())
    assert ("(of the requests that the skill is meant for, 50% and 100%)" in shown) == staged


def test_several_descriptions_are_one_candidate_adopted_and_rolled_back_as_one(rivals):
    before = texts(rivals)
    edits = [
        {"op": "append", "text": f"For {word}.", "file": name} for name, word in (("alpha", "asps"), ("beta", "bats"))
    ]
    rivals.proposals.append({"edits": edits})
    run = rivals.run("skills", "optimize", "alpha", "beta", *TUNE).json
    assert (run["baseline_score"], run["best_score"], run["advice"], texts(rivals)) == (0.5, 1, "adopt", before)
    assert "+++ b/.agents/skills/beta/SKILL.md" in run["diff"]
    folder = rivals.root / run["output_dir"]
    assert (folder / "baseline/beta/SKILL.md").read_text() == before[1]
    assert "bats" in rivals.run("skills", "review", "latest").stdout
    paid = len(rivals.api.calls)
    assert rivals.run("skills", "optimize", "--resume", "latest", "--live", "--json").json["diff"] == run["diff"]
    assert len(rivals.api.calls) == paid

    rivals.skill("beta", "Edited since.")
    assert (rivals.run("skills", "adopt", "latest", "--yes").code, texts(rivals)[0]) == (1, before[0])
    rivals.skill("beta", "For bees.")
    for name in ("beta", "alpha"):
        adopted = rivals.run("skills", "adopt", "latest", "--yes")
        assert (adopted.code, "Warning" in adopted.stderr) == (0, False), adopted.stderr
        assert texts(rivals) == [
            before[0].replace("For ants.", '"For ants. For asps."'),
            before[1].replace("For bees.", '"For bees. For bats."'),
        ]
        assert (rivals.run("skills", "rollback", name, "--yes").code, texts(rivals)) == (0, before)


def test_what_cannot_be_tuned_together_is_refused(rivals):
    assert "Only descriptions" in rivals.run("skills", "optimize", "alpha", "beta").stderr
    assert "Name each skill once" in rivals.run("skills", "optimize", "alpha", "alpha", *TUNE).stderr
    assert "lone file" in rivals.run("skills", "optimize", "alpha", rivals.write("lone.md", "Text."), *TUNE).stderr
    assert rivals.api.calls == []
