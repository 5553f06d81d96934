"""The steps of action.yml, each run as `python steps.py NAME`. They need only the standard library."""

import hashlib
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

WORK = Path(os.environ["RUNNER_TEMP"], "superqode-opt")
PROGRAM = WORK / "venv" / "bin" / "superqode-opt"
AGENT_FOLDER = WORK / "agent"
COMMAND = WORK / "command.json"
SUMMARY = WORK / "summary.md"
JUNIT = WORK / "junit.xml"

USUAL_DOLLARS = 10
"""The cap where the workflow gives none."""
AGENTS = {
    "claude": ("@anthropic-ai/claude-code", "2.1.358"),
    "codex": ("@openai/codex", "0.177.3"),
    "opencode": ("opencode-ai", "1.19.5"),
    "pi": ("@earendil-works/pi-coding-agent", "1.10.0"),
}
"""Each agent's npm package, and the version that superqode-opt is tested with."""
SANDBOX_PACKAGES = {"bwrap": "bubblewrap", "socat": "socat", "rg": "ripgrep"}
"""By the program that each holds. Claude Code's sandbox needs socat, and OpenCode searches with ripgrep."""
APPARMOR_PROFILE = "abi <abi/4.0>,\nprofile superqode-opt-bwrap /usr/bin/bwrap flags=(unconfined) {\n  userns,\n}\n"
"""Ubuntu 24.04 denies user namespaces. This allows them to bubblewrap alone."""
MODEL_KEY = re.compile(r"API_KEY|OAUTH_TOKEN|^ANTHROPIC_|^OPENAI_|^AZURE_|^AWS_")

FROM_A_FORK = (
    "This pull request comes from a fork, so GitHub gave it none of the repository's secrets. If a key is what it "
    "lacks, a maintainer can read the change, push its commits to a branch here, and open a request from that."
)
FROM_DEPENDABOT = (
    "Dependabot gets none of the secrets of Actions. If a key is what it lacks, add it under Settings, Secrets and "
    "variables, Dependabot, or push a commit of your own to this branch."
)


class StepError(Exception):
    """The workflow is wrong. The message says how to mend it."""


def install() -> None:
    if sys.platform == "win32":
        raise StepError("This action needs a Linux or macOS runner.")
    extras = os.environ["EXTRAS"].replace(",", " ").split()
    if PROGRAM.exists() and not extras:  # An earlier step of this job installed it.
        return
    source = os.environ["GITHUB_ACTION_PATH"]
    if extras:
        source += f"[{','.join(extras)}]"
    run_installer(sys.executable, "-m", "venv", WORK / "venv")
    run_installer(PROGRAM.with_name("pip"), "install", "--quiet", "--no-compile", "--disable-pip-version-check", source)


def plan() -> None:
    """Settles the command, and asks it, for free, whether there is anything to run."""
    caps = {"--max-cost": os.environ["MAX_COST"].strip(), "--max-rollouts": os.environ["MAX_ROLLOUTS"].strip()}
    flags = [f"{flag}={value}" for flag, value in caps.items() if value]
    if not flags:
        flags.append(f"--max-cost={USUAL_DOLLARS}")
    try:
        flags += shlex.split(os.environ["ARGS"])
    except ValueError as error:
        raise StepError(f"The input args is not quoted as in a shell: {error}.") from None
    command = [str(PROGRAM), "skillopt", "check", f"--baseline=git:{baseline()}", "--changed", "--json", *flags]
    COMMAND.write_text(json.dumps(command))
    planned = subprocess.run(command, capture_output=True, text=True, check=False)
    # A plan that fails may only lack the sandbox or the agent. If it is something else, the gate will say so.
    spends = planned.returncode != 0 or json.loads(planned.stdout).get("plan") is not None
    set_output("spends", json.dumps(spends))


def baseline() -> str:
    """The commit that the change starts from."""
    kind = os.environ["GITHUB_EVENT_NAME"]
    happened = event()
    default_branch = happened.get("repository", {}).get("default_branch")
    if kind == "pull_request":
        target = f"origin/{os.environ['GITHUB_BASE_REF']}"
    elif kind == "merge_group":
        target = happened["merge_group"]["base_sha"]
    elif kind == "push" and happened["ref"] == f"refs/heads/{default_branch}":
        target = happened["before"]
    elif kind in ("push", "workflow_dispatch"):
        target = f"origin/{default_branch}"
    else:
        raise StepError(
            f"This action does not run on {kind}, which either checks out no change or gives a stranger's code your "
            "secrets. Use pull_request, merge_group, push or workflow_dispatch."
        )
    found = subprocess.run(["git", "merge-base", target, "HEAD"], capture_output=True, text=True, check=False)
    if found.returncode:
        raise StepError(f"The checkout has no history back to {target}. Give actions/checkout `fetch-depth: 0`.")
    return found.stdout.strip()


def prepare() -> None:
    name, _, version = os.environ["AGENT"].strip().lower().partition("@")
    if name and name not in AGENTS:
        raise StepError(f"There is no agent {name}. Use one of: {', '.join(AGENTS)}.")
    # A runner of your own outlives the job, so its packages and its security rules are yours to set.
    if sys.platform == "linux" and os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted":
        set_up_sandbox()
    if name:
        package, tested = AGENTS[name]
        quietly = ("--no-audit", "--no-fund", "--loglevel=error")
        run_installer("npm", "install", "--prefix", AGENT_FOLDER, *quietly, f"{package}@{version or tested}")


def set_up_sandbox() -> None:
    missing = [package for program, package in SANDBOX_PACKAGES.items() if not shutil.which(program)]
    if missing:
        run_installer("sudo", "apt-get", "update", "-qq")
        run_installer("sudo", "apt-get", "install", "-qq", "-y", "--no-install-recommends", *missing)
    probe = subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True, check=False)
    if probe.returncode:
        profile = WORK / "bwrap.apparmor"
        profile.write_text(APPARMOR_PROFILE)
        run_installer("sudo", "apparmor_parser", "--replace", profile)


def gate() -> None:
    """It never fails, so that the result is cached and reported. `report` ends with its exit code."""
    SUMMARY.write_text("")
    results = ("--summary", str(SUMMARY), "--junit", str(JUNIT))
    command = [*json.loads(COMMAND.read_text()), "--live", "--cache-evaluation", *results]
    path = os.pathsep.join([str(AGENT_FOLDER / "node_modules" / ".bin"), os.environ["PATH"]])
    with plain_log():
        done = subprocess.run(command, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, text=True, check=False)
        summary = SUMMARY.read_text(encoding="utf-8") or "## Changed skills: error\n\nThe job's log has the cause.\n"
        if done.returncode == 1:
            summary += f"\n{note_on_secrets()}\n"
        print(summary)
    SUMMARY.write_text(summary, encoding="utf-8")
    append("GITHUB_STEP_SUMMARY", summary)
    changed = done.returncode != 0 or any(map(json.loads(done.stdout).get, ("results", "deleted", "weakened")))
    set_output("exit-code", str(done.returncode))
    set_output("changed", json.dumps(changed))
    set_output("junit", str(JUNIT))


def note_on_secrets() -> str:
    request = event().get("pull_request")
    if request is None:
        return ""
    origin = request["head"]["repo"] or {}  # It is null once the fork is deleted.
    if origin.get("full_name") != os.environ["GITHUB_REPOSITORY"]:
        return FROM_A_FORK
    if os.environ["GITHUB_ACTOR"] == "dependabot[bot]":
        return FROM_DEPENDABOT
    return ""


def report() -> None:
    request = event().get("pull_request")
    if request and os.environ["COMMENT_TOKEN"]:
        try:
            comment_on(request["number"], request["head"]["sha"])
        except (OSError, ValueError) as error:
            needs = "A comment needs `pull-requests: write`, which a fork never gets."
            annotate("warning", f"No comment was posted ({error}). {needs} The result is in the job's summary.")
    code = int(os.environ["EXIT_CODE"])
    if code == 2:
        annotate("error", "An edit breaks a task that the skill solved before. See the job's summary.")
    elif code:
        annotate("error", f"The changed skills did not pass the check. See the job's summary. {note_on_secrets()}")
    sys.exit(code)


def comment_on(number: int, commit: str) -> None:
    """One for each job, or leg of a matrix, which later pushes rewrite. A request that changes no skill gets none."""
    job = "\n".join(os.environ[name] for name in ("GITHUB_WORKFLOW", "GITHUB_JOB", "VARIANT"))
    mark = f"<!-- superqode-opt {hashlib.sha256(job.encode()).hexdigest()[:12]} -->"
    body = f"{mark}\n{SUMMARY.read_text(encoding='utf-8').rstrip()}\n\nThis is the result for {commit}."
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    for comment in comments_at(f"{issues}/{number}/comments"):
        if comment["body"].startswith(mark) and is_us(comment["user"]):
            github("PATCH", f"{issues}/comments/{comment['id']}", {"body": body})
            return
    if os.environ["CHANGED"] == "true":
        github("POST", f"{issues}/{number}/comments", {"body": body})


def comments_at(path: str) -> Iterator[dict[str, Any]]:
    for page in count(1):
        comments = github("GET", f"{path}?per_page=100&page={page}")
        yield from comments
        if len(comments) < 100:
            return


def is_us(author: dict[str, Any] | None) -> bool:
    """Anyone can copy the mark into a comment, and could then rewrite the result in it."""
    if author is None:
        return False
    try:
        return bool(author["login"] == github("GET", "/user")["login"])
    except HTTPError:  # The token of a workflow or an app is no user, and writes as a bot.
        return bool(author["type"] == "Bot")


def github(method: str, path: str, document: object = None) -> Any:
    request = Request(os.environ["GITHUB_API_URL"] + path, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['COMMENT_TOKEN']}")
    request.add_header("Accept", "application/vnd.github+json")
    if document is not None:
        request.data = json.dumps(document).encode()
        request.add_header("Content-Type", "application/json")
    with urlopen(request, timeout=30) as reply:
        return json.load(reply)


def run_installer(*command: str | Path) -> None:
    """A package's install script runs outside the checkout, and gets no key of a model."""
    WORK.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if not MODEL_KEY.search(name)}
    if subprocess.run(command, cwd=WORK, env=environment, check=False).returncode:
        raise StepError(f"This failed: {shlex.join(map(str, command))}")


@contextmanager
def plain_log() -> Iterator[None]:
    """The runner obeys a line of the log that starts with `::`, and a model can write one."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", flush=True)


def event() -> dict[str, Any]:
    happened: dict[str, Any] = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    return happened


def annotate(level: str, text: str) -> None:
    print(f"::{level} title=superqode-opt::{' '.join(text.split())}")


def set_output(name: str, value: str) -> None:
    append("GITHUB_OUTPUT", f"{name}={value}\n")


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    try:
        {"install": install, "plan": plan, "prepare": prepare, "gate": gate, "report": report}[sys.argv[1]]()
    except StepError as error:
        annotate("error", str(error))
        sys.exit(1)
