"""One rollout, from the prompt to the last reply. A task of one prompt is a conversation of one reply."""

from collections.abc import Callable
from dataclasses import replace

from superqode_opt.core.attachments import Attachment
from superqode_opt.core.errors import CallError, RolloutError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.transcript import Transcript, Utterance
from superqode_opt.harness.played_user import MAX_MESSAGE_BYTES, UserPlayer
from superqode_opt.harness.runtimes.base import Assignment, Runtime
from superqode_opt.harness.runtimes.dialogue import Dialogue
from superqode_opt.sandbox.changes import changes_since, snapshot
from superqode_opt.tasks.grading import Unjudged, check_turn, grade_all_but_statements
from superqode_opt.tasks.task import Attempt, Task


def dialogue_of(task: Task, attachments: tuple[Attachment, ...]) -> Dialogue:
    sizes = (len(turn.encode(errors="replace")) for turn in task.turns)
    longest = max(sizes, default=MAX_MESSAGE_BYTES if task.user else 0)
    return Dialogue(task.history, task.tools, attachments, most_replies=task.most_replies, longest_message=longest)


def watching(assignment: Assignment) -> Callable[[Transcript], Attempt]:
    """Notes the workspace's files now, and gives a function that adds what has changed to a transcript."""
    shell, before = assignment.site, snapshot(assignment.site.workspace)
    # An agent CLI's copy of a skill may be adjusted for it. That is not its work, and no judge may see a skill.
    skills = {each.file for each in assignment.skills}

    def attempt_of(transcript: Transcript) -> Attempt:
        changes = (each for each in changes_since(before, shell.workspace) if shell.workspace / each.path not in skills)
        return Attempt(transcript, shell.workspace, shell.for_checks(), tuple(changes), assignment.skill_name)

    return attempt_of


class Conversation:
    def __init__(self, task: Task, player: UserPlayer | None, attempt_of: Callable[[Transcript], Attempt]) -> None:
        """`attempt_of` adds the workspace, as it is at that moment."""
        self._task, self._player, self._attempt_of = task, player, attempt_of
        self._said = [*(replace(each, given=True) for each in task.history), Utterance("user", task.prompt)]
        self._so_far = Transcript("")
        self._results: dict[int, CheckResult] = {}

    @property
    def skills_used(self) -> tuple[str, ...]:
        return self._so_far.skills_used

    def hold(self, runtime: Runtime, assignment: Assignment, dialogue: Dialogue) -> Unjudged:
        """A failure is raised with all that the conversation has cost."""
        try:
            with dialogue.kept:
                self._talk(runtime, assignment, dialogue)
            return grade_all_but_statements(self._task, self._attempt_of(self._so_far), self._results)
        except CallError as error:
            error.usage += self._so_far.usage
            raise
        except OSError as error:
            raise RolloutError(
                f"The workspace failed at {error.filename} ({error.strerror}).", self._so_far.usage
            ) from None

    def _talk(self, runtime: Runtime, assignment: Assignment, dialogue: Dialogue) -> None:
        """A failed `expect` does not end it, so that each later check still says something of its own."""
        for turn in range(self._task.most_replies):
            self._note(runtime.run(assignment, dialogue))
            if any(mark.turn == turn for mark in self._task.marks):
                self._results |= check_turn(self._task, turn, self._attempt_of(self._so_far))
            if turn + 1 == self._task.most_replies or self._so_far.out_of_turns:
                return
            if (message := self._next_message(turn)) is None:
                return
            assignment = replace(assignment, prompt=message)
            dialogue = replace(dialogue, history=tuple(self._said), attachments=(), invoked=False)
            self._said.append(Utterance("user", message))

    def _note(self, reply: Transcript) -> None:
        earlier = self._so_far
        self._said.append(Utterance("assistant", reply.reply, reply.tool_calls))
        self._so_far = replace(
            reply,
            usage=earlier.usage + reply.usage,
            truncated=earlier.truncated or reply.truncated,
            tool_calls=(*earlier.tool_calls, *reply.tool_calls),
            skills_used=tuple(dict.fromkeys((*earlier.skills_used, *reply.skills_used))),
            conversation=tuple(self._said) if self._task.history or self._task.most_replies > 1 else (),
        )

    def _next_message(self, turn: int) -> str | None:
        if self._task.user is None:
            return self._task.turns[turn]
        if self._player is None:
            raise RolloutError("a task with `user` needs a model to play it. Give --user-lm.")
        message, usage = self._player.next_message(self._task.user, self._said)
        self._so_far = replace(self._so_far, usage=self._so_far.usage + usage)
        return message
