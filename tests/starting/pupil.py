"""A simulated model for the tutorial's skill: it drafts tasks, proposes an edit, and follows a rule once it is told."""

import json
import re
from itertools import count

from tests.support.docs import ROOT

SKILL = re.search(r"```markdown\n(.*?)```", (ROOT / "docs/improve.md").read_text(), re.DOTALL)[1]
RULE = "Start with the ticket number in square brackets, as [VT-number]."
VERBS = ("fix", "speed up", "document", "remove", "test", "log", "translate")
THINGS = ("the parser", "uploads", "invoices", "dark mode", "search", "the login page", "exports", "retries", "alerts")


def subject_task(number):
    ticket, summary = 100 + number, f"{VERBS[number % 7]} {THINGS[number % 9]}"
    return {
        "id": f"vt-{ticket}",
        "prompt": f"Ticket {ticket}: {summary}",
        "reference": f"[VT-{ticket}] {summary}",
        "checks": [{"contains": f"[VT-{ticket}]", "hint": RULE}],
    }


def asked_moments(prompt):
    """The id, ticket and summary of each moment in a request of `tasks import`."""
    return re.findall(r"^(log-\S+) \(.*?^Request: [^\n]*?icket (\d+): ([^\n]*)", prompt, re.MULTILINE | re.DOTALL)


class Pupil:
    def __init__(self):
        self.numbers = count()

    def __call__(self, call):
        return self.reply(call.system, call.prompt)

    def reply(self, system, prompt):
        if asked := re.search(r"Write (\d+) test (tasks|queries)", prompt):
            tasks = [subject_task(next(self.numbers)) for _ in range(int(asked[1]))]
            if asked[2] == "queries":
                tasks = [{"prompt": task["prompt"], "should_trigger": n % 2 == 0} for n, task in enumerate(tasks)]
            return f"Here they are:\n```json\n{json.dumps({'tasks': tasks})}\n```"
        if moments := asked_moments(prompt):
            tasks = [{"moment": id, "checks": [{"contains": f"[VT-{n}]", "hint": RULE}]} for id, n, _ in moments]
            return json.dumps({"tasks": tasks})
        if ticket := re.fullmatch(r"(?:Commit subject for t|T)icket (\d+): (.*)", prompt):
            return f"[VT-{ticket[1]}] {ticket[2]}" if "[VT-" in system else f"{ticket[2]} (#{ticket[1]})"
        return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "The style was never stated."}]})
