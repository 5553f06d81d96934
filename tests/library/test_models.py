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
    assert "On openai/new" in library.run(*check, *BOTH).stdout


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
