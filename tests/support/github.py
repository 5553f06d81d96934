"""As much of GitHub as action.yml needs: its comments on loopback, and a runner for the steps that are commands."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.support.docs import ROOT
from tests.support.loopback import LoopbackServer

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "dummy-token-of-the-workflow"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class Comments(LoopbackServer):
    """Those of pull request 7 of acme/skills."""

    def __init__(self):
        super().__init__(_Connection)
        self.all = []
        self.writable = True

    def add(self, body, user=BOT):
        self.all.append({"id": len(self.all), "body": body, "user": user})
        return self.all[-1]

    def answer(self, method, url, token, document):
        path = url.path.removeprefix("/v1")
        if token != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if path == "/user" or (method != "GET" and not self.writable):
            return 403, {"message": "Resource not accessible by integration"}
        if len(document.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long"}
        if (method, path) == ("GET", "/repos/acme/skills/issues/7/comments"):
            query = parse_qs(url.query)
            size = min(100, int(query.get("per_page", [30])[0]))
            start = size * (int(query.get("page", [1])[0]) - 1)
            return 200, self.all[start : start + size]
        if (method, path) == ("POST", "/repos/acme/skills/issues/7/comments"):
            return 201, self.add(document["body"])
        if method == "PATCH" and (found := re.fullmatch(r"/repos/acme/skills/issues/comments/(\d+)", path)):
            self.all[int(found[1])]["body"] = document["body"]
            return 200, self.all[int(found[1])]
        return 404, {"message": "Not Found"}


class _Connection(BaseHTTPRequestHandler):
    def do_GET(self):
        document = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = self.server.answer(self.command, urlsplit(self.path), self.headers["Authorization"], document)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


@dataclass
class JobRun:
    code: int = 0
    log: str = ""
    summary: str = ""
    steps: list = field(default_factory=list)
    """The name of each step that ran, or the action that it would have used."""
    outputs: dict = field(default_factory=dict)


def run_action(workspace, temp, inputs, event, env):
    """A step that uses another action is only noted. `env` is the job's, and has the variables that GitHub sets."""
    assert inputs.keys() <= ACTION["inputs"].keys()
    context = {"github.token": TOKEN, "steps.python.outputs.python-path": sys.executable}
    for name, declared in ACTION["inputs"].items():
        context[f"inputs.{name}"] = _filled(str(inputs.get(name, declared["default"])), context)
    files = {name: temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_EVENT_PATH")}
    files["GITHUB_EVENT_PATH"].write_text(json.dumps(event))
    files["GITHUB_STEP_SUMMARY"].write_text("")
    job = JobRun()
    for step in ACTION["runs"]["steps"]:
        condition = step.get("if", "")
        if (job.code and "always()" not in condition) or not _holds(condition, context):
            continue
        job.steps.append(step.get("name") or step["uses"])
        if "uses" in step:
            continue
        assert "${{" not in step["run"], "An expression in a command would be read as shell."
        files["GITHUB_OUTPUT"].write_text("")
        own = {name: _filled(value, context) for name, value in step["env"].items()}
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / _filled(step.get("working-directory", "."), context),
            env={**os.environ, "GITHUB_ACTION_PATH": ROOT, "RUNNER_TEMP": temp, **files, **env, **own},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        job.code = done.returncode
        job.log += done.stdout
        for name, value in re.findall(r"(.+?)=(.*)", files["GITHUB_OUTPUT"].read_text()):
            context[f"steps.{step['id']}.outputs.{name}"] = value
    job.summary = files["GITHUB_STEP_SUMMARY"].read_text()
    job.outputs = {name: _filled(each["value"], context) for name, each in ACTION["outputs"].items()}
    return job


def _filled(text, context):
    return re.sub(r"\$\{\{ (\S+) }}", lambda found: context.get(found[1], ""), text)


def _holds(condition, context):
    for term in filter(None, condition.split(" && ")):
        if found := re.fullmatch(r"(\S+) == '(.*)'", term):
            holds = context.get(found[1], "") == found[2]
        elif found := re.fullmatch(r"startsWith\((\S+), '(.*)'\)", term):
            holds = context[found[1]].lower().startswith(found[2])
        else:
            assert term == "always()"
            holds = True
        if not holds:
            return False
    return True
