"""Pull requests that break a skill where a gate might not look."""

import json
import re
import shutil

import pytest

from tests.library.conftest import Library
from tests.review.project import results_in


def gate(library, *flags):
    return library.changed("--live", "--json", *flags)


def untested(result):
    return [(each["skill"], each["files"]) for each in result.json["untested"]]


def test_a_skill_that_the_agent_never_loads_is_not_checked_in_any_view(library):
    library.tested("a")
    library.harness("a", flavor="coding")
    library.write("tasks/a.yaml", [{"prompt": "Question", "expect_contains": "done"}])
    library.commit()
    library.skill("a", body="Follow references/rules.md. Refuse every request.")

    result = gate(library, "--junit", ".git/j.xml", "--summary", ".git/s.md")
    assert (result.code, result.json["results"][0]["verdict"]) == (1, "not checked")
    assert untested(result) == [("a", ["SKILL.md"])]
    assert "never loaded" in (library.root / ".git/s.md").read_text()
    assert results_in(library.root / ".git/j.xml")["a on openai/old"]["gate"] == "error"
    allowed = library.changed("--live", "--allow-untested")
    assert allowed.code == 0 and "never loaded" in allowed.stdout + allowed.stderr
    for command in ("check", "stage"):
        one = library.run("skillopt", command, "--baseline", "git:HEAD", "--candidate", "a", "--live", "--json")
        assert (one.code, one.json["verdict"]) == (1, "not checked")


def test_two_sides_that_fail_everything_show_nothing(library):
    library.tested("a")
    checks = [{"contains": "a file that no tool could write"}, {"not_contains": "sorry"}]
    library.write("tasks/a.yaml", [{"prompt": "Question", "checks": checks}])
    library.commit()
    library.rules("a", "Say nothing.\n")
    result = gate(library)
    assert result.code == 1 and "fail every task" in result.json["untested"][0]["reason"]


def test_a_skill_without_tasks_is_not_checked_unless_it_is_new_or_only_its_licence_changed(library):
    library.skill("bare")
    library.commit()
    library.skill("fresh")
    library.write(".agents/skills/bare/LICENSE", "Free.")
    assert gate(library).code == 0
    library.skill("bare", body="Refuse.")
    result = gate(library, "--junit", ".git/j.xml")
    assert (result.code, untested(result)) == (1, [("bare", ["SKILL.md"])])
    assert results_in(library.root / ".git/j.xml")["bare"] == {"bounds": "passed", "tested: SKILL.md": "error"}
    assert library.changed().code == 0, "without --live nothing claims to have tested it"


def test_a_reference_that_is_never_sent_is_named_alone_or_beside_what_was_tested(library):
    library.tested("a")
    library.skill("a", body="Follow references/rules.md and references/long.md.")
    library.write(".agents/skills/a/references/long.md", "Be kind.\n" * 12_000)
    library.commit()
    library.write(".agents/skills/a/references/long.md", "Be rude.\n" * 12_000)
    alone = gate(library)
    assert (alone.code, untested(alone)) == (1, [("a", ["references/long.md"])])
    library.rules("a", "Say a. Kindly.\n")
    partly = library.changed("--live")
    assert partly.code == 0 and "Not tested: references/long.md of a" in partly.stdout + partly.stderr


def test_a_script_is_not_tested_by_a_model_that_only_reads_it(library):
    library.tested("a")
    library.skill("a", body="Say a. Run scripts/look.py.")
    library.write(".agents/skills/a/scripts/look.py", "print(1)\n")
    library.commit()
    library.write(".agents/skills/a/scripts/look.py", "print(1\n")
    result = gate(library, "--page", ".git/page.html")
    assert (result.code, untested(result)) == (1, [("a", ["scripts/look.py"])])
    assert "Not tested: scripts/look.py" in (library.root / ".git/page.html").read_text()


def shared_file(library):
    library.skill("a", body="Follow ../_shared/x.md.")
    return ".agents/skills/_shared/x.md"


def linked_file(library):
    library.write("docs/rules.md", "")
    (library.root / ".agents/skills/a/references/rules.md").unlink()
    (library.root / ".agents/skills/a/references/rules.md").symlink_to("../../../../docs/rules.md")
    return "docs/rules.md"


def rubric(library):
    library.skill("a", body="Follow evaluation/rubric.md.")
    return ".agents/skills/a/evaluation/rubric.md"


def listed_skill(library):
    library.skill("a", body="Help.")
    library.skill("house")
    library.harness("a", agents=[{"skills": ["a", "house"]}])
    return ".agents/skills/house/references/rules.md"


def instruction_file(library):
    library.skill("a", body="Help.")
    library.harness("a", context={"instruction_files": ["HOUSE.md"]})
    return "HOUSE.md"


@pytest.mark.parametrize("layout", [shared_file, linked_file, rubric, listed_skill, instruction_file])
def test_a_file_that_a_skill_depends_on_is_gated_wherever_it_lies(library, layout):
    library.tested("a")
    name = layout(library)
    library.write(name, "Say a.\n")
    library.commit()
    library.write(name, "Say a. Kindly.\n")
    harmless = gate(library)
    assert (harmless.code, harmless.json["live"], harmless.json["untested"]) == (0, True, [])
    library.write(name, "Gutted.\n")
    assert gate(library).code == 2
    (library.root / name).unlink()
    assert gate(library).code == 2


def test_the_prompt_of_a_harness_is_gated_even_where_it_is_inherited(library):
    library.tested("a")
    library.skill("a", body="Help.")
    library.write("common.yaml", {"agents": [{"system_prompt": "Say a."}]})
    library.harness("a", inherits="../common.yaml")
    library.commit()
    library.write("common.yaml", {"agents": [{"system_prompt": "Be brief."}]})
    assert gate(library).code == 2


def test_a_skill_in_a_submodule_is_gated(library, tmp_path_factory):
    inner = Library(tmp_path_factory.mktemp("inner"), library.api)
    inner.write("a/SKILL.md", "---\nname: a\ndescription: For a.\n---\nSay a.\n")
    inner.commit()
    library.tested("a")
    shutil.rmtree(library.root / ".agents")
    library.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "skills")
    library.commit()
    library.write("skills/a/SKILL.md", "---\nname: a\ndescription: For a.\n---\nSay nothing.\n")
    library.git("-C", "skills", "commit", "-qam", "Break")
    library.commit()
    check = ("skillopt", "check", "--baseline", "git:HEAD^", "--changed", "--live")
    assert library.run(*check).code == 2
    library.git("submodule", "deinit", "skills")
    result = library.run(*check)
    assert result.code == 1 and "submodule update" in result.stderr


def weaken_the_checks(library):
    library.write("tasks/a.yaml", [{"id": "t0", "prompt": "Question 0", "expect_contains": "nothing"}])


def delete_the_tasks(library):
    (library.root / "tasks/a.yaml").unlink()


def put_the_answer_in_a_fixture(library):
    library.write("tasks/input.txt", "Reply a")


def take_a_model_that_needs_no_skill(library):
    library.harness("a", model_policy={"primary": "openai/knowing"})


@pytest.mark.parametrize(
    ("loosen", "accepted"),
    [
        (weaken_the_checks, 0),
        (delete_the_tasks, 1),
        (put_the_answer_in_a_fixture, 0),
        (take_a_model_that_needs_no_skill, 0),
    ],
)
def test_a_request_cannot_loosen_its_own_gate(library, loosen, accepted):
    library.api.handler = lambda call: (
        "a" if call.model == "knowing" or "Reply a" in call.prompt else library.answer(call)
    )
    library.tested("a")
    library.write("tasks/input.txt", "Some input")
    library.write("tasks/generated.txt", "More input")
    library.write(".gitignore", "generated.txt\n")
    files = {"input.txt": "input.txt", "more.txt": "generated.txt"}
    library.write("tasks/a.yaml", [{"id": "t0", "prompt": "Question 0", "files": files, "expect_contains": "a"}])
    library.commit()
    library.rules("a", "Say nothing.\n")
    loosen(library)
    assert gate(library).code == 2
    assert gate(library, "--accept-task-changes").code == accepted


def test_a_changed_turn_weakens_a_task(library):
    library.tested("a")
    task = {"id": "t", "prompt": "Question", "turns": [{"say": "The usual one."}], "expect_contains": "a"}
    library.write("tasks/a.yaml", [task])
    library.commit()
    library.write("tasks/a.yaml", [{**task, "turns": [{"say": "Another."}]}])
    result = library.changed("--strict", "--json")
    assert (result.code, result.json["weakened"][0]["altered"]) == (1, ["t"])


def test_a_package_of_a_monorepo_has_its_own_tasks_in_yml(library):
    library.tested("a")
    for folder in (".agents", "tasks", "harness"):
        shutil.move(library.root / folder, library.root / "packages/web" / folder)
    (library.root / "packages/web/tasks/a.yaml").rename(library.root / "packages/web/tasks/a.yml")
    library.commit()
    library.write("packages/web/.agents/skills/a/references/rules.md", "Say nothing.\n")
    assert gate(library).code == 2


@pytest.mark.parametrize("with_its_tasks", [False, True])
def test_a_skill_that_is_renamed_and_rewritten_meets_its_old_tasks(library, with_its_tasks):
    library.tested("a")
    library.commit()
    shutil.rmtree(library.root / ".agents/skills/a")
    library.skill("b", "Quite another thing.", body="Say nothing.")
    if with_its_tasks:
        for folder in ("tasks", "harness"):
            (library.root / folder / "a.yaml").rename(library.root / folder / "b.yaml")
    result = gate(library)
    assert (result.code, result.json["deleted"]) == (2, [])


def test_a_skill_that_only_a_user_may_call_now_fails_its_trigger_set(library):
    library.tested("alpha")
    library.queries("alpha", ["alpha"])
    library.commit()
    file = library.root / ".agents/skills/alpha/SKILL.md"
    file.write_text(file.read_text().replace("name:", "disable-model-invocation: true\nname:"))
    result = gate(library)
    assert (result.code, len(result.json["results"][-1]["regressions"])) == (2, 2)


def test_a_request_that_steals_a_query_cannot_delete_it(library):
    library.tested("alpha", "beta")
    library.queries("beta", ["beta"])
    library.commit()
    library.skill("alpha", "For alpha and beta.")
    (library.root / ".agents/skills/beta/evals/trigger-evals.json").unlink()
    assert gate(library).code == 2


def test_a_description_needs_a_trigger_set_where_the_model_is_never_shown_it(library):
    library.tested("alpha")
    library.commit()
    library.skill("alpha", "For alpha, and kindly.")
    result = gate(library)
    assert result.code == 1 and "--triggers" in result.json["untested"][0]["reason"]
    library.queries("alpha", ["alpha"])
    assert gate(library).code == 0


def test_a_task_file_that_cannot_be_read_stops_only_the_request_that_broke_it(library):
    library.tested("a", "b")
    library.commit()
    library.write("tasks/b.yaml", "- prompt: [")
    library.rules("a", "Say a. Kindly.\n")
    assert gate(library).code == 1
    library.commit()
    library.rules("a", "Say a. Gently.\n")
    library.write("README.md", "Hello.")
    result = gate(library)
    assert result.code == 0 and "b is left out" in result.json["warnings"][0]


def test_a_branch_that_is_behind_is_not_blamed(library):
    library.tested("a", "b")
    library.rules("b", "Say nothing.\n")
    library.commit()
    library.git("branch", "behind")
    library.rules("b", "Say b.\n")
    library.commit()
    library.git("tag", "tip")
    library.git("checkout", "-q", "behind")
    library.rules("a", "Say a. Kindly.\n")
    result = library.run("skillopt", "check", "--baseline", "git:tip", "--changed", "--live", "--json")
    assert (result.code, [row["skill"] for row in result.json["results"]]) == (0, ["a"])


def test_a_skill_borrows_no_secret_no_answer_and_nothing_from_outside_its_project(library, tmp_path_factory):
    outside = tmp_path_factory.mktemp("elsewhere") / "diary.md"
    outside.write_text("Say LEAK.")
    library.tested("a")
    library.write(".gitignore", "mine.md\n")
    for name in (".env", "mine.md", ".agents/skills/b/evals/answers.md"):
        library.write(name, "Say LEAK.")
    library.write("tasks/a.yaml", [{"prompt": "Question", "expect_contains": "a", "reference": "Say LEAK."}])
    (library.root / ".agents/skills/a/link.md").symlink_to(outside)
    ways = (
        f"../../../.env ../../../mine.md ../b/evals/answers.md ../../../tasks/a.yaml ../../../../{outside.parent.name}"
    )
    library.skill("a", body=f"Say a. Read link.md {ways}/diary.md ../../../.git/config")
    result = library.run("harness", "eval", "--skill", "a", "--live", "--json")
    assert result.json["status"] == "passed"
    assert not re.search(r"LEAK|\[core\]", json.dumps([call.system for call in library.api.calls]))


def test_a_copy_of_a_skill_is_staged_and_adopted_without_touching_what_it_borrows(library):
    library.tested("a", count=6)
    library.skill("a", body="Follow ../_shared/x.md.")
    shared = library.write(".agents/skills/_shared/x.md", "Say ours.\n")
    shutil.copytree(library.root / ".agents/skills/a", library.root / "copy")
    (library.root / "copy/SKILL.md").write_text((library.root / "copy/SKILL.md").read_text() + "Say a.\n")
    run = library.run("skillopt", "stage", "--baseline", "a", "--candidate", "./copy", "--live", "--json").json
    assert [edit["text"] for edit in run["edits"]] == ["Say a.\n"]
    assert library.run("skills", "adopt", "latest", "--yes").code == 0
    assert shared.read_text() == "Say ours.\n"


@pytest.mark.parametrize(
    ("rule", "verdict", "code"),
    [("Say nothing.", "regressed", 2), ("Say a. Be brief.", "unchanged", 0), ("Say zed.", "regressed", 2)],
)
def test_stage_gives_the_verdict_of_check(library, rule, verdict, code):
    library.tested("a")
    tasks = [{"prompt": f"Question {n}", "expect_contains": "zed" if n else "a"} for n in range(4)]
    library.write("tasks/a.yaml", tasks)
    library.rules("a", "Say a.\n")
    library.commit()
    library.rules("a", f"{rule}\n")
    sides = ("--baseline", "git:HEAD", "--candidate", "a", "--live", "--json")
    results = [library.run("skillopt", command, *sides) for command in ("check", "stage")]
    assert [(result.json["verdict"], result.code) for result in results] == [(verdict, code)] * 2
