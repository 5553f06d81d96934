"""Ours, tuned GEPA and one rewrite on four routing jobs or a writing job, against `server.py` in FOLDER.

python -m benchmarks.search.real baseline|ours|gepa|rewrite|table --folder FOLDER --data DATA_FOLDER [--writing]

A method that is run again replays from the server's replies. So GEPA may go first: run it again after ours, and it
stops at, or goes on to, the rollouts that ours spent.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.search.real.methods import Trial
from benchmarks.search.real.routing import HELD_IN, UNSEEN, load_jobs, load_writing_job
from benchmarks.search.real.table import table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["baseline", "ours", "gepa", "rewrite", "table"])
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rollouts", type=int, default=480, help="GEPA's budget until ours has run")
    parser.add_argument("--held-in", type=int, default=HELD_IN, help="fewer for a smoke test")
    parser.add_argument("--unseen", type=int, default=UNSEEN, help="fewer for a smoke test")
    parser.add_argument("--writing", action="store_true", help="the job with free-text answers")
    options = parser.parse_args()
    if options.writing:
        jobs = [load_writing_job(options.data, options.held_in, options.unseen)]
    else:
        jobs = load_jobs(options.data, options.held_in, options.unseen)
    trials = [Trial(options.folder.resolve(), job, options.rollouts) for job in jobs]
    if options.method == "table":
        print(table(trials))
        return

    def run(trial: Trial) -> None:
        trial.save(options.method, getattr(trial, options.method)())
        print(f"{trial.job.name} is finished.", flush=True)

    finished = options.folder / options.method / "finished"
    finished.parent.mkdir(exist_ok=True)
    finished.unlink(missing_ok=True)
    try:
        with ThreadPoolExecutor(len(trials)) as pool:
            list(pool.map(run, trials))
    finally:
        finished.touch()


if __name__ == "__main__":
    main()
