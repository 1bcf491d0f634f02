"""One worker learns words that never come again, while its memory is watched."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tools.chaos.replicas import Replica
from tools.chaos.traffic import Feed, Stalled, create_topics
from tools.chaos.trial import wait_for

RATE = 500  # labels a second, and as many requests
NEW_WORDS = 10
MAX_MEMORY = "16MB"
MB = 1e6


class Reading(NamedTuple):
    """The worker's figures at one moment."""

    seconds: float
    samples: float
    answers: float
    evicted: float
    model_mb: float
    resident_mb: float


def sample(number: int) -> dict[str, Any]:
    new_words = " ".join(f"w{number}x{index}" for index in range(NEW_WORDS))
    return {"id": number, "label": f"class{number % 3}", "text": f"hint{number % 3} {new_words}"}


def soak(address: str, folder: Path, seconds: float, readings: int = 15) -> Iterator[Reading]:
    """Feeds one worker for so many seconds, and yields evenly spaced readings."""
    topics = ["labeled-samples", "unlabeled-samples"]
    create_topics(address, topics)
    replica = Replica(folder / "soak", {"kafka.bootstrap": address, "model.max_memory": MAX_MEMORY})
    try:
        wait_for(lambda: replica.has_exited() or replica.is_ready(), "the worker to be ready")
        with Feed(address, topics[0], RATE, sample), Feed(address, topics[1], RATE, sample):
            began = time.monotonic()
            for _ in range(readings):
                time.sleep(seconds / readings)
                yield _read(replica, time.monotonic() - began)
    finally:
        replica.kill()


def _read(replica: Replica, seconds: float) -> Reading:
    if not (metrics := replica.metrics()):
        raise Stalled(f"the worker serves no metrics: {replica.last_log_line()}")
    return Reading(
        seconds,
        samples=metrics["streamnb_model_samples"],
        answers=metrics["streamnb_predictions_total"],
        evicted=metrics["streamnb_evicted_tokens_total"],
        model_mb=metrics["streamnb_model_bytes"] / MB,
        resident_mb=psutil.Process(replica.process.pid).memory_info().rss / MB,
    )
