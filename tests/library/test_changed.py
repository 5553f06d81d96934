"""`skillopt check --changed`."""

import re
import shutil
from xml.etree import ElementTree

import pytest

import superqode_opt
from tests.support.fake_api import failure

BOTH = ("--also-model", "openai/new", "--live")


def test_a_reference_that_breaks_one_of_twenty_skills_on_one_model_is_named(library):
    library.tested(*(f"s{n:02}" for n in range(20)))
    library.commit()
    library.rules("s03", "Say s03. Be brief.\n")
    library.rules("s07", "Say s07. Confuse new.\n")

    result = library.changed(*BOTH, "--json", "--junit", "out.xml", "--summary", "out.md")
    rows = [(row["skill"], row["model"], row["ok"]) for row in result.json["results"]]
    assert (result.code, result.json["ok"], result.stderr.count("Plan for")) == (2, False, 1)
    assert rows == [(s, f"openai/{m}", (s, m) != ("s07", "new")) for s in ("s03", "s07") for m in ("old", "new")]
    paid = [row["total_rollouts"] for row in result.json["results"]]
    assert result.json["total_rollouts"] == sum(paid) == len(library.api.calls)
    failing = [
        suite.get("name")
        for suite in ElementTree.parse(library.root / "out.xml").getroot()
        if suite.get("failures") != "0"
    ]
    assert failing == ["s07 on openai/new"]
    assert "| s07 | openai/new | regressed | 100% | 0% | t0, t1, t2 |" in (library.root / "out.md").read_text()
    assert "These did not pass: s07 on openai/new." in library.changed(*BOTH).stdout


def test_one_cap_holds_for_all_and_a_plan_spends_nothing(library):
    library.tested("a", "b")
    library.commit()
    for name in "ab":
        library.rules(name, "Say nothing.\n")
    assert library.changed("--json").json["plan"]["held_in"] == 6
    assert "The least is 24" in library.changed(*BOTH, "--max-rollouts", 23).stderr
    assert library.api.calls == []
    capped = library.changed(*BOTH, "--max-rollouts", 30)
    assert capped.code == 2 and "unsettled" in capped.stdout and "leaves 6 re-runs" in capped.stderr
    assert len(library.api.calls) <= 30


@pytest.mark.parametrize("flavor", ["no_tool", "coding"])
def test_a_second_push_pays_only_for_what_changed(library, flavor):
    library.tested("a", "b")
    library.commit()
    spec = library.write("h.yaml", {"flavor": flavor, "model_policy": {"primary": "openai/old"}})
    library.rules("a", "Say nothing.\n")
    library.rules("b", "Say b. Once.\n")
    flags = ("--harness", spec, "--live", "--json", "--cache-evaluation")
    first = library.changed(*flags)
    library.skill("b", body="Obey references/rules.md.")
    second = library.changed(*flags)
    assert [row["total_rollouts"] for row in second.json["results"]] == [0, 3]
    assert [row["regressions"] for row in second.json["results"]] == [
        row["regressions"] for row in first.json["results"]
    ]


def test_it_names_what_no_gate_can_see(library):
    library.tested("gone", "moved", "thinned", "hinted")
    library.skill("bare")
    library.write(".agents/skills/bare/evals/files/x/SKILL.md", "A fixture.")
    library.skill("beside")
    library.write(
        ".agents/skills/beside/evals/evals.json",
        [{"id": n, "prompt": f"p{n}", "assertions": ["Is kind"]} for n in (1, 2)],
    )
    library.commit()
    shutil.rmtree(library.root / ".agents/skills/gone")
    (library.root / ".agents/skills/moved").rename(library.root / ".agents/skills/elsewhere")
    library.skill("bare", body="Changed.")
    library.write(".agents/skills/bare/evals/files/x/SKILL.md", "A changed fixture.")
    library.write(
        "tasks/thinned.yaml",
        [
            {"id": f"t{n}", "prompt": f"Question {n}", "expect_contains": word}
            for n, word in enumerate(("thinned", "t"))
        ],
    )
    checks = [{"contains": "hinted", "hint": "Say it."}, {"contains": "more"}]
    library.write("tasks/hinted.yaml", [{"prompt": f"Question {n}", "checks": checks} for n in range(4)])
    library.write(".agents/skills/beside/evals/evals.json", [{"id": 1, "prompt": "p1", "assertions": ["Is kind"]}])
    status = library.git("status", "--porcelain")

    result = library.changed("--live", "--json", "--allow-untested", "--summary", ".git/out.md")
    assert (result.code, result.json["without_tasks"], result.json["deleted"]) == (0, ["bare"], ["gone"])
    assert [row["skill"] for row in result.json["results"]] == ["bare"]
    losses = {each["skill"]: (each["removed"], each["altered"]) for each in result.json["weakened"]}
    assert losses == {"thinned": (["t2"], ["t1"]), "beside": (["2"], [])}
    assert "weaken the tasks of thinned" in (library.root / ".git/out.md").read_text()
    assert library.changed("--strict").code == 1
    assert library.git("status", "--porcelain") == status


@pytest.mark.parametrize("thief", ["alpha", "added"])
def test_a_description_that_steals_is_refused_and_the_thief_is_named(library, thief):
    library.tested("alpha", "beta")
    library.queries("beta", ["beta"])
    library.commit()
    library.skill(thief, f"For {thief} and beta.")
    result = library.changed("--live")
    assert (result.code, "frontmatter" in result.stderr) == (2, False)
    assert re.search(f'"beta 0".*: expected the agent to load the skill beta, and it loaded {thief}', result.stdout)


def test_a_body_runs_no_trigger_set_and_a_skill_outside_the_usual_folders_is_found(library):
    library.tested("alpha")
    library.queries("alpha", ["alpha"])
    (library.root / ".agents/skills").rename(library.root / "skills")
    library.commit()
    library.write("skills/alpha/references/rules.md", "Say alpha. Kindly.\n")
    report = superqode_opt.check_changed(baseline="git:HEAD", root=library.root)
    assert [(row.skill, row.trigger_sets) for row in report.results] == [("alpha", False)]


def test_an_outage_on_one_model_is_no_pass(library):
    library.tested("a")
    library.commit()
    library.rules("a", "Say a. Kindly.\n")
    library.api.handler = lambda call: failure(400) if call.model == "new" else library.answer(call)
    assert library.changed(*BOTH).code == 1


def test_no_change_passes_and_flags_that_do_not_fit_are_refused(library):
    library.tested("a")
    library.commit()
    assert (library.changed("--live", "--json").json["results"], library.api.calls) == ([], [])
    assert "Leave out --candidate" in library.changed("--tasks", "tasks/a.yaml").stderr
    assert "git:REF" in library.run("skillopt", "check", "--baseline", "a", "--changed").stderr


def test_an_edit_in_place_copies_only_the_edited_skill_from_the_base(library, monkeypatch):
    library.tested("a", "b")
    library.commit()
    library.rules("a", "Say a. Kindly.\n")
    library.write("README.md", "Hello.")
    copied = []
    copy = shutil.copy
    monkeypatch.setattr(shutil, "copy", lambda source, target: copied.append(source) or copy(source, target))
    report = superqode_opt.check_changed(baseline="git:HEAD", root=library.root)
    assert [row.skill for row in report.results] == ["a"]
    assert copied == [library.root / ".agents/skills/a/SKILL.md"]


@pytest.mark.parametrize(
    "fixture", ["../.agents/skills/a/references/rules.md", "../docs/input.md", "../docs", "linking"]
)
def test_a_fixture_that_is_edited_in_place_weakens_its_task(library, fixture):
    library.tested("a")
    library.write("docs/input.md", "Some input")
    library.write("tasks/linking/other.md", "More input")
    (library.root / "tasks/linking/input.md").symlink_to("../../docs/input.md")
    library.write("tasks/a.yaml", [{"id": "t", "prompt": "Question", "files": {"in": fixture}, "expect_contains": "a"}])
    library.commit()
    library.write(".agents/skills/a/references/rules.md" if "rules" in fixture else "docs/input.md", "Reply a")
    assert library.changed("--json").json["weakened"][0]["altered"] == ["t"]


def test_a_skill_that_takes_another_name_in_place_still_meets_its_old_tasks(library):
    library.tested("a")
    library.write("tasks/easy.yaml", [{"prompt": "Question", "expect_contains": "Nothing"}])
    library.commit()
    library.write(".agents/skills/a/SKILL.md", "---\nname: easy\ndescription: For a.\n---\nHelp.\n")
    assert library.changed("--live").code == 2


def test_an_outage_in_the_reruns_is_named_and_gives_no_score(library, short_pauses):
    library.tested("a", count=1)
    library.commit()
    library.rules("a", "Say b.\n")
    library.api.handler = lambda call: failure(503) if len(library.api.calls) > 2 else library.answer(call)
    result = library.changed("--live", "--max-workers", 1)
    assert result.code == 1 and "503" in result.stdout
    assert "%" not in result.stdout and "run this command again" in result.stdout
    library.api.handler = library.answer
    assert library.changed("--live").code == 2


def test_a_change_that_nothing_tested_is_not_said_to_fail(library):
    library.skill("a")
    library.commit()
    library.skill("a", body="Say a.")
    assert "These could not be tested: a." in library.changed("--live").stdout


def test_a_break_is_not_called_unnoticed(library):
    library.tested("a")
    library.rules("a", "Say a.\n\nNever guess a name.\n")
    library.commit()
    library.rules("a", "Say a.\n")
    assert "may go unnoticed" in library.changed("--live", "--json").json["results"][0]["warnings"][0]
    library.rules("a", "Never guess a name.\n")
    assert library.changed("--live", "--json").json["results"][0]["warnings"] == []


def test_evals_that_a_task_file_hides_are_named_when_they_change(library):
    library.tested("a")
    evals = {"evals": [{"prompt": "Question 0", "checks": [{"contains": "a"}]}]}
    library.write("testing/a/evals/evals.json", evals)
    library.commit()
    library.write("settings.json", {})
    assert library.changed("--json").json["warnings"] == []
    evals["evals"].append({"prompt": "Question 9", "checks": [{"contains": "b"}]})
    library.write("testing/a/evals/evals.json", evals)
    (warning,) = library.changed("--json").json["warnings"]
    assert warning.startswith("testing/a/evals/evals.json changed, but the tasks of a are in tasks/a.yaml")


def test_a_lost_check_of_a_task_that_never_passed_is_not_called_a_passed_task(library):
    library.tested("a")
    library.write("tasks/a.yaml", [{"prompt": "Question", "checks": [{"contains": "apple"}, {"contains": "pear"}]}])
    library.rules("a", "Say apple.\n")
    library.commit()
    library.rules("a", "Say plum.\n")
    assert "Tried again on that check, the old version passed" in " ".join(library.changed("--live").stdout.split())


def test_bills_outlast_a_change_of_the_workspace(library):
    library.tested("a")
    priced = {"primary": "openai/old", "config": {"price": {"input": 1.0, "output": 4.0}}}
    library.harness("a", flavor="coding", model_policy=priced)
    library.commit()
    library.run("harness", "eval", "--skill", "a", "--live")
    library.rules("a", "Say a. Kindly.\n")
    assert library.changed("--json").json["plan"]["measured"]
