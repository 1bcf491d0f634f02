"""What three pieces of plumbing gain, each measured with it and without, as a Markdown table.

python -m benchmarks.plumbing [FOLDER OF STREAMS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import floods, memory
from benchmarks.workloads import load, repeated

LINES = 1_000_000
ROUNDS = 5

NO_HELPERS = "from streamnb import compiling; compiling._fill_cache = lambda: None"
NO_GLIBC = "from streamnb import process; process._glibc = lambda *_: None"
NO_STRUCTS = "from streamnb.samples.formats import json; json.USE_STRUCTS = False"

COMMAND = "from streamnb.cli import main; main()"
COMPILE = """
from streamnb.worker.warming import compile_kernels
from streamnb.process import _resident_bytes
compile_kernels()
print(_resident_bytes() // 2**20)
"""


def first_start(change):
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        command = [sys.executable, "-c", change + COMPILE]
        resident = int(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))
        return f"{time.perf_counter() - started:.0f} s, {resident} MB"


def lines_a_second(change, *arguments):
    """The medians with the plumbing and without, which take turns."""

    def rate(prelude):
        started = time.perf_counter()
        command = [sys.executable, "-c", f"{prelude}\n{COMMAND}", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return LINES / (time.perf_counter() - started)

    rounds = [(rate(""), rate(change)) for _ in range(ROUNDS)]
    return [f"{round(statistics.median(rates), -3):,.0f}" for rates in zip(*rounds, strict=True)]


def flood_peak(change):
    flood = floods.megabytes_of_words
    return f"{next(memory.peaks(flood, floods.FLOODS[flood], commands=['run'], prelude=change))} MB"


def rows(streams, folder):
    yield "helper processes", "compiling at the first start", first_start(""), first_start(NO_HELPERS)
    file = folder / "samples.jsonl"
    model = folder / "model.snb"
    file.write_bytes(b"\n".join(repeated(load("numbers", streams), LINES, labeled=True)))
    yield (
        "JSON structs",
        "`train` on numbers, lines a second",
        *lines_a_second(NO_STRUCTS, "train", file, "--model", model),
    )
    yield "glibc's allocator", "`predict` on the same", *lines_a_second(NO_GLIBC, "predict", file, "--model", model)
    yield "glibc's allocator", "a worker's peak under megabytes of words", flood_peak(""), flood_peak(NO_GLIBC)


if __name__ == "__main__":
    print("| plumbing | measure | with it | without |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for row in rows(Path(sys.argv[1]) if sys.argv[1:] else None, Path(name)):
            print("|", " | ".join(row), "|", flush=True)
