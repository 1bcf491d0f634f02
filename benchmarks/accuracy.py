"""Test-then-train accuracy on each stream in a folder, as a Markdown table.

python -m benchmarks.accuracy FOLDER [STREAM...]

A stream is NAME.jsonl.gz. If the folder has a peers.tsv, its best figure for each stream is shown too.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

PEERS = ("sklearn_nb", "vowpal_wabbit", "river_forest")


def evaluate(file, *settings):
    command = [sys.executable, "-m", "streamnb", "evaluate", file, "--json", *settings]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def best_peers(folder):
    file = folder / "peers.tsv"
    rows = csv.DictReader(file.read_text().splitlines(), delimiter="\t") if file.exists() else []
    return {row["stream"]: max((float(row[peer]), peer) for peer in PEERS if row[peer]) for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("streams", nargs="*")
    args = parser.parse_args()
    names = args.streams or sorted(file.name.removesuffix(".jsonl.gz") for file in args.folder.glob("*.jsonl.gz"))
    if not names:
        parser.error(f"{args.folder} holds no .jsonl.gz file: name the folder with DATA=")
    peers = best_peers(args.folder)
    print("| stream | auto | calibration error | textbook | best peer |\n|---|---|---|---|---|")
    for name in names:
        file = args.folder / f"{name}.jsonl.gz"
        auto = evaluate(file)
        textbook = evaluate(file, "--set", "model.scoring=textbook")
        figures = (f"{100 * share:.2f}" for share in (auto["accuracy"], auto["ece"], textbook["accuracy"]))
        peer = "{:.1f} ({})".format(*peers[name]) if name in peers else ""
        print("|", " | ".join([name, *figures, peer]), "|", flush=True)


if __name__ == "__main__":
    main()
