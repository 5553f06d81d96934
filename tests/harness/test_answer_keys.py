import json

from superqode_opt.harness.prompts import task_files
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import load_tasks
from tests.harness.test_workspaces import script

KEYS = [".agents/skills/fix/" + name for name in ("test-prompts.json", "eval/a.md", "grading.json", "results.tsv")]
KEYS += ["docs/promptfooconfig.yaml", "docs/Trigger_Evals.json", "fix-workspace/iteration-1/eval-1/grading.json"]
KEYS += ["plugin/evals/case/prompt.md"]
OTHERS = ["app/benchmark.json", "app/eval/parser.py", "plugin/.claude-plugin/plugin.json", "rust-workspace/a"]


def test_other_tools_eval_files_and_results_stay_out(coding):
    for name in KEYS + OTHERS:
        coding.write(name, "ZEBRA")
    coding.write("out.json", '{"evalId": "eval-1", "results": "ZEBRA"}')
    harness = script(coding, "grep -Rl 'ZEBR[A]' . | sort", options={"working_dir": coding.root})
    assert harness.run(Snapshot(coding.skill_text()), coding.task()).output.split() == [f"./{name}" for name in OTHERS]


def test_what_our_own_commands_wrote_stays_out_under_any_name(coding, cli):
    coding.write("tasks.json", json.dumps([{"prompt": "p", "checks": [{"contains": "ZEBRA"}, {"regex": "."}]}]))
    coding.write("new.md", coding.skill_text("Be brief.", "About fix."))
    coding.write("mine.xml", '<?xml version="1.0"?><testsuites name="pytest"/>')
    coding.write("mine.md", "## Plan: improve\n\nIt.")
    coding.api.handler = lambda call: "ZEBRA"
    pair = "--baseline .agents/skills/fix --candidate new.md"
    commands = ["harness eval --skill fix", f"skillopt check {pair}", f"skillopt stage {pair}"]
    for number, command in enumerate(commands):
        flags = f"--tasks tasks.json --model openai/m --live --json --junit out/{number}.x --summary out/{number}.y"
        result = cli(*command.split(), *flags.split(), cwd=coding.root, env={"OPENAI_BASE_URL": coding.api.url})
        assert result.code == 0, result.stderr
        coding.write(f"out/{number}", result.stdout)
    harness = script(coding, "find out mine.* -type f", options={"working_dir": coding.root})
    assert harness.run(Snapshot(), coding.task()).output.split() == ["mine.md", "mine.xml"]


def test_a_held_out_file_stays_out_of_a_held_in_tasks_folder(coding):
    for name in ("data/seen.txt", "data/unseen.txt"):
        coding.write(name, name)
    held_out = {"prompt": "q", "split": "held-out", "files": {"a": "data/unseen.txt"}}
    task = coding.task(files={"data": "data"}, others=[held_out])
    assert script(coding, "ls data").run(Snapshot(), task).output.split() == ["seen.txt"]
    assert [name for name, _ in task_files(task)] == ["data/seen.txt"]  # What a model without tools is sent.
    assert any("only held-out tasks list: unseen.txt" in each for each in load_tasks(task.withheld.task_file).warnings)
