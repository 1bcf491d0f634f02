"""streamnb's speed beside its peers', as ratios from one run, in a Markdown table.

python -m benchmarks.speed [FOLDER] [--only workers library files] [--kinds text mixed numbers]

FOLDER may hold the public streams that docs/performance.md names; without them the samples are made up.
The workers need an Apache Kafka's address in STREAMNB_TEST_KAFKA, which `make bench` sees to.
"""

import argparse
import os
import statistics
import tempfile
from importlib import import_module
from pathlib import Path

INTERFACES = ["workers", "library", "files"]
KINDS = ["text", "mixed", "numbers"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    args = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For both sides, and before numpy loads.
    load = import_module("benchmarks.workloads").load

    print("| interface | samples | job | streamnb, a second | peer, a second | ratio |\n|---|---|---|---|---|---|")
    for interface in args.only:
        for kind in args.kinds:
            with tempfile.TemporaryDirectory() as scratch:
                for job, *sides in import_module(f"benchmarks.{interface}").measure(
                    load(kind, args.folder), Path(scratch)
                ):
                    rounds = [[side() for side in sides] for _ in range(args.rounds)]
                    ours, peer = map(statistics.median, zip(*rounds, strict=True))
                    print(
                        f"| {interface} | {kind} | {job} | {ours:,.0f} | {peer:,.0f} | {ours / peer:.1f} |", flush=True
                    )


if __name__ == "__main__":
    main()
