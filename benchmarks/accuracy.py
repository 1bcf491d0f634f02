"""Test-then-train accuracy on each stream in a folder, as a Markdown table.

python -m benchmarks.accuracy FOLDER [STREAM...]

A stream is NAME.jsonl.gz. If the folder has a peers.tsv, the best batch model and the best online
learner of each stream are shown too.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

BATCH = {"lightgbm": "LightGBM", "extra_trees": "extra trees", "tfidf_svm": "SVM"}
ONLINE = {"sklearn_nb": "NB", "vowpal_wabbit": "VW", "river_forest": "River"}
COLUMNS = ("stream", "auto", "calibration error", "textbook", "best batch model", "lead", "best online learner")


def evaluate(file, *settings):
    command = [sys.executable, "-m", "streamnb", "evaluate", file, "--json", *settings]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def read_peers(folder):
    file = folder / "peers.tsv"
    rows = csv.DictReader(file.read_text().splitlines(), delimiter="\t") if file.exists() else []
    return {row["stream"]: row for row in rows}


def best(figures, peers):
    """The highest figure among these peers with its name, or None."""
    return max(((float(figures[key]), name) for key, name in peers.items() if figures.get(key)), default=None)


def shown(peer):
    return "{:.1f} ({})".format(*peer) if peer else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("streams", nargs="*")
    args = parser.parse_args()
    names = args.streams or sorted(file.name.removesuffix(".jsonl.gz") for file in args.folder.glob("*.jsonl.gz"))
    if not names:
        parser.error(f"{args.folder} holds no .jsonl.gz file: name the folder with DATA=")
    peers = read_peers(args.folder)
    print("|", " | ".join(COLUMNS), "|\n|" + "---|" * len(COLUMNS))
    for name in names:
        file = args.folder / f"{name}.jsonl.gz"
        auto = evaluate(file)
        textbook = evaluate(file, "--set", "model.scoring=textbook")
        figures = (f"{100 * share:.2f}" for share in (auto["accuracy"], auto["ece"], textbook["accuracy"]))
        batch = best(peers.get(name, {}), BATCH)
        online = best(peers.get(name, {}), ONLINE)
        lead = f"{100 * auto['accuracy'] - batch[0]:+.2f}" if batch else ""
        print("|", " | ".join([name, *figures, shown(batch), lead, shown(online)]), "|", flush=True)


if __name__ == "__main__":
    main()
