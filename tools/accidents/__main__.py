"""A long run of accidents, on generated streams and on any `*.jsonl.gz` files that are named."""

import argparse
import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

from tools.accidents.kinds import Record
from tools.accidents.streams import GENERATED
from tools.accidents.trials import TOLERANCE, Trials

LEARNED = 8000
TESTED = 4000


def streams(files: list[Path]) -> Iterator[tuple[str, list[Record]]]:
    for generate in GENERATED:
        yield generate.__name__, generate(LEARNED + TESTED, 1)
    for file in files:
        with gzip.open(file) as lines:
            records = [json.loads(line) for line in lines]
        yield file.name, Random(0).sample(records, min(len(records), LEARNED + TESTED))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=28, help="for each stream")
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    options = parser.parse_args()
    failures = 0
    for place, (name, records) in enumerate(streams(options.files)):
        split = len(records) * LEARNED // (LEARNED + TESTED)
        trials = Trials(records[:split], records[split:])
        first = options.seed + place * options.trials
        outcomes = {seed: trials.run(seed) for seed in range(first, first + options.trials)}
        losses = [outcome.loss for outcome in outcomes.values()]
        print(f"{name}: mean loss {sum(losses) / len(losses):.2f}, worst {max(losses):.2f}", flush=True)
        for seed, (story, loss) in outcomes.items():
            if loss > TOLERANCE:
                print(f"  seed {seed} lost {loss:.1f}: {story}", flush=True)
                failures += 1
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
