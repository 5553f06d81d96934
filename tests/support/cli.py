"""Running the command line, in this process or as a child."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass

from click.testing import CliRunner


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout.strip(), f"exit {self.code} with nothing on stdout: {self.stderr}"
        return json.loads(self.stdout)


def run_cli(*args, cwd=None, input=None, env=None):
    """`env` is added to the test's environment; None removes a variable. A crash is raised, not turned into a code."""
    from superqode_opt.cli import main

    code = 0
    with chdir(cwd or "."), CliRunner().isolation(input=input, env=env) as (stdout, stderr, _):
        try:
            main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
        return Result(code, stdout.getvalue().decode(), stderr.getvalue().decode())


def spawn_cli(*args, cwd=None, env=None, **options):
    """A real process with text pipes. Other options go to `Popen`."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "superqode_opt", *map(str, args)]
    return subprocess.Popen(command, cwd=cwd, env={**os.environ, **(env or {})}, **(pipes | options))
