"""How long report.html takes to open for a 2,000-task run on the referee (a simulated model), beside an empty page."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.support.referee import Referee

OPENINGS = 5


def make_run(root: Path) -> Path:
    with closing(Referee(root, seed=1, noise=0.0, held_in=1200, held_out=800)):
        flags = "--harness harness.yaml --tasks eval-tasks.yaml --reflection-lm openai/reflector --output run"
        command = [sys.executable, "-m", "superqode_opt", "skills", "optimize", "house-style", *flags.split()]
        subprocess.run([*command, "--allow-regressions", "--live"], cwd=root, check=True, stdout=subprocess.DEVNULL)
    return root / "run" / "report.html"


def seconds_to_paint(browser: Browser, file: Path) -> float:
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report, empty = make_run(Path(folder)), Path(folder) / "empty.html"
        empty.write_text("<!doctype html><title>Empty</title>")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for file in (empty, report):
            times = [seconds_to_paint(browser, file) for _ in range(OPENINGS)]
            size = file.stat().st_size / 1e6
            print(f"{file.name}: {size:.1f} MB, median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
        with browser.new_page() as page:
            page.goto(report.as_uri())
            print("Tasks drawn:", page.inner_text("#count"))


if __name__ == "__main__":
    main()
