"""`--also-model`."""

BOTH = ("--also-model", "openai/new", "--live")


def test_a_check_must_pass_on_each_model(library):
    library.tested("a")
    library.commit()
    library.rules("a", "Say a. Confuse new.\n")
    check = ("skillopt", "check", "--baseline", "git:HEAD", "--candidate", "a", "--confirm-rollouts", 0)
    result = library.run(*check, *BOTH, "--also-model", "openai/old", "--json", "--summary", "out.md")
    assert (result.code, result.json["model"], result.json["regressions"]) == (2, "openai/new", ["t0", "t1", "t2"])
    assert [(row["model"], row["ok"]) for row in result.json["results"]] == [
        ("openai/old", True),
        ("openai/new", False),
    ]
    assert "## a on openai/new: regressed" in (library.root / "out.md").read_text()
    assert "a on openai/new: " in library.run(*check, *BOTH).stdout


def test_eval_gates_a_variant_against_the_baseline_on_the_same_model(library):
    library.tested("a")
    agents = [{"id": "main", "system_prompt": "Confuse new"}]
    library.write("v.yaml", {"name": "v", "model_policy": {"primary": "openai/old"}, "agents": agents})
    result = library.run("harness", "eval", "--skill", "a", "--variant", "v.yaml", *BOTH, "--json")
    assert (result.code, result.json["regressed_variants"]) == (2, ["v on openai/new"])


def test_the_table_shows_which_model_no_longer_needs_the_skill(library):
    library.tested("a", count=12)
    library.api.handler = lambda call: "a" if call.model == "new" else library.answer(call)
    result = library.run("harness", "eval", "--skill", "a", "--without-skill", *BOTH, "--summary", "out.md")
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("openai/")]
    assert [(row[:3], row[-2:]) for row in rows][1] == (["openai/new", "100%", "100%"], ["not", "needed"])
    assert (result.code, rows[0][:3], "not" in rows[0]) == (0, ["openai/old", "100%", "0%"], False)
    assert "| not needed |" in (library.root / "out.md").read_text()


def optimize(library, *edits):
    library.tested("a", count=8)
    library.write(
        "tasks/a.yaml",
        [{"id": f"t{n}", "prompt": f"Question {n}", "expect_contains": "a" if n < 2 else "zed"} for n in range(8)],
    )
    library.proposals += [{"edits": [edit]} for edit in edits]
    return library.run("skills", "optimize", "a", *BOTH, "--json")


def test_a_search_repairs_what_it_breaks_on_another_model_and_reports_each_gain(library):
    def model(call):
        """The new model stumbles over a clause, but only on the tasks that it solved."""
        if call.model == "new" and "Loudly" in call.system and call.prompt[-1] in "01":
            return "Huh?"
        return library.answer(call)

    library.api.handler = model
    result = optimize(library, {"op": "append", "text": "Say zed. Loudly."}, {"op": "delete", "anchor": "Loudly."})
    assert (result.code, [edit["text"].strip() for edit in result.json["edits"]]) == (0, ["Say zed."])
    gains = [
        (each["model"], each["held_in"]["baseline_score"], each["held_in"]["best_score"])
        for each in result.json["models"]
    ]
    assert gains == [("openai/old", 0.25, 1), ("openai/new", 0.25, 1)]
    assert "On openai/new, held-in tasks went from 25% to 100%." in result.json["summary"]
    first, repair = [call.prompt for call in library.api.calls if not call.system][:2]
    assert "on openai/new" not in first and "on openai/new" in repair

    paid = len(library.api.calls)
    again = library.run("skills", "optimize", "--resume", "latest", "--live", "--json")
    assert (again.json["models"], len(library.api.calls)) == (result.json["models"], paid)


def test_an_edit_that_breaks_only_the_other_model_is_not_staged(library):
    result = optimize(library, {"op": "append", "text": "Say zed. Confuse new."})
    assert result.json["edits"] == []
    assert any("t0 on openai/new" in entry["broke"] for entry in result.json["candidates"])


def test_a_shrink_keeps_what_only_the_other_model_needs_and_bounds_the_loss_on_each(library):
    library.tested("a", count=6)
    library.skill(
        "a",
        body="Say a.\n\nRemember the new model, which needs this line.\n\nSay a. That is the rule, again.",
    )
    library.api.handler = lambda call: (
        "Huh?" if call.model == "new" and "Remember" not in call.system else library.answer(call)
    )
    shrink = ("skills", "shrink", "a", "--cut-untested", "--margin", 20, "--reflection-lm", "none", "--json")
    assert "-Remember" in library.run(*shrink, "--live").json["diff"]
    library.api.calls.clear()
    run = library.run(*shrink, *BOTH).json
    assert (run["advice"], bool(run["edits"]), "-Remember" in run["diff"]) == ("adopt", True, False)
    last = [call.model for call in library.api.calls[-12:]]
    assert last == ["new"] * 12, "the second model's bound is drawn last"
