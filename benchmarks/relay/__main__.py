"""python -m benchmarks.relay serve|status FOLDER, or take|give FOLDER/MODEL[/VERSION]

`take` waits for a batch of prompts and prints it. `give` saves the replies on stdin, each under a line
`=== reply ID ===`, and with --next then takes the next batch.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.relay import batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["serve", "status", "take", "give"])
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--most", type=int, default=10, help="prompts in a batch")
    parser.add_argument("--wait", type=float, default=batches.WAIT_SECONDS, help="seconds to wait for a batch")
    parser.add_argument("--next", action="store_true")
    options = parser.parse_args()
    if options.step == "serve":
        from benchmarks.relay.server import Relay

        with Relay(options.folder, options.port) as relay:
            print(relay.url, flush=True)
            relay.serve_forever()
    if options.step == "status":
        print("\n".join(batches.status(options.folder)) or "No prompt is waiting.")
    if options.step == "give":
        print(batches.give(options.folder, sys.stdin.read()), flush=True)
    if options.step == "take" or options.next:
        print(batches.take(options.folder, options.most, options.wait))


if __name__ == "__main__":
    main()
