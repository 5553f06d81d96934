"""Real processes to kill, without paying for the imports each time: one warm parent forks them on request."""

import json
import os
import subprocess
import sys
from importlib import import_module


class Forker:
    def __init__(self):
        pipe = subprocess.PIPE
        self._parent = subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def start(self, arguments, cwd):
        """Gives the child's process id."""
        print(json.dumps([str(cwd), *map(str, arguments)]), file=self._parent.stdin)
        return int(self._parent.stdout.readline())

    def wait(self):
        """Gives its exit code."""
        return int(self._parent.stdout.readline())

    def close(self):
        self._parent.communicate(timeout=30)


def _serve():
    for name in ("openai", "superqode_opt.jobs.optimize_skill", "superqode_opt.search.gepa_engine"):
        import_module(name)
    from superqode_opt.cli import main

    for line in sys.stdin:
        cwd, *arguments = json.loads(line)
        if not (child := os.fork()):
            os.chdir(cwd)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            main(arguments)
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
