from pathlib import Path

from superqode_opt.tasks.task import Task, twins


def test_a_held_in_task_stands_for_all_that_ask_the_same():
    tasks = [
        Task("out", "Write the  NOTE!", split="held-out"),
        Task("in", "write the note"),
        Task("again", "Write the note."),
        Task("near", "Write the note 2"),
        Task("with files", "Write the note", files={"a": Path("a")}),
        Task("with turns", "Write the note", turns=("Shorter.",)),
    ]
    assert twins(tasks) == {"again": "in", "out": "in"}
