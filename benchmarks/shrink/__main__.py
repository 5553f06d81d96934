"""python -m benchmarks.shrink [--worlds 30] [--first-seed 1700] [--recorded outcomes.csv]

Seeds 1700 to 1729 are the test worlds. Tune on seeds under 100.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from benchmarks.shrink.methods import line_by_line, shrink, single_rewrite
from benchmarks.shrink.world import RECORDED, Result, Setting, Simulation, recorded_rates

Method = Callable[[Simulation], Result]
cutting = partial(shrink, cut_untested=True)


def blind(simulation: Simulation) -> Result:
    """As if no task shared a word with the rule that it needs."""
    with patch("superqode_opt.search.shrinking.ablation.Affinity.of", lambda *_, **__: {}):
        return cutting(simulation, max_rollouts=None)


def rows(recorded: Path) -> Iterator[tuple[Setting, str, Method]]:
    noises = [Setting("noise 0.05")]
    if recorded.exists():
        noises.append(Setting("recorded rates", rates=recorded_rates(recorded)))
    else:
        print(f"{recorded} is missing, so the recorded rates are left out.\n")
    for noise in noises:
        for setting in (noise, replace(noise, name=f"{noise.name}, length is free", length_hurts=False)):
            yield setting, "shrink --cut-untested", cutting
            yield setting, "shrink", shrink
            yield setting, "line by line", line_by_line
            yield setting, "single rewrite", single_rewrite
    free = Setting("noise 0.05, length is free", length_hurts=False)
    yield free, "line by line, no cap", partial(line_by_line, budget=math.inf)
    uncapped = partial(cutting, max_rollouts=None)
    if noises[1:]:
        yield (
            replace(noises[1], name="recorded rates, length is free", length_hurts=False),
            "shrink --cut-untested, no cap",
            uncapped,
        )
    for setting in (
        free,
        replace(free, name="2,000 lines", lines=2000),
        replace(free, name="16 rules", all_rules=True),
    ):
        yield setting, "shrink --cut-untested, no cap", uncapped
        yield setting, "the same, blind to words", blind


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=1700)
    parser.add_argument("--recorded", type=Path, default=RECORDED)
    parser.add_argument("--only", default="", help="Run the rows whose setting and method hold this text.")
    options = parser.parse_args()
    print(
        "| Setting | Method | Passed | Tokens saved | Advised | Advised, and a needed rule lost | Untested rule lost "
        "| Rollouts | Of those, searching |\n| --- | --- | --: | --: | --: | --: | --: | --: | --: |"
    )
    for setting, name, method in rows(options.recorded):
        if options.only in f"{setting.name} | {name} |":
            worlds = options.worlds if "no cap" not in name and method is not blind else -(-options.worlds // 3)
            results = [method(Simulation(setting, options.first_seed + number)) for number in range(worlds)]
            passed, advised = [each for each in results if each.passed], [each for each in results if each.advised]
            cells = (
                f"{len(passed)} of {worlds}",
                f"{fmean(each.saved for each in passed):.0%}" if passed else "",
                len(advised),
                sum(each.loses_needed for each in advised),
                sum(each.loses_untested for each in passed),
                f"{fmean(each.rollouts for each in results):,.0f}",
                f"{fmean(each.searched for each in results):,.0f}" if results[0].searched else "",
            )
            print(f"| {setting.name} | {name} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
