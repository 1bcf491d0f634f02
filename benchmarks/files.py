"""`train` and `predict` on a million JSON lines beside pandas with scikit-learn, each as a whole process."""

import subprocess
import sys
import time
from functools import partial

from benchmarks.workloads import repeated

LINES = 1_000_000


def rate(*command):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", *command], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return LINES / (time.perf_counter() - started)


def measure(samples, folder):
    for job in ("train", "predict"):
        file = folder / f"{job}.jsonl"
        with file.open("wb") as lines:
            lines.writelines(line + b"\n" for line in repeated(samples, LINES, labeled=job == "train"))
        ours = partial(rate, "streamnb", job, file, "--model", folder / "model.snb")
        yield job, ours, partial(rate, "benchmarks.peer", job, file, folder / "model.pickle")
