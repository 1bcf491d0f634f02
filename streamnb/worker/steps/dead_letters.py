"""Bad records, whole and with their cause, on their way to the dead-letter topic."""

import logging
from collections import Counter

import numpy as np

from streamnb.arrays.slices import NULL, Slices
from streamnb.samples.packed import Problem
from streamnb.settings.service import TopicSettings
from streamnb.transport import Header, Messages, Send, encode_headers
from streamnb.worker.inputs.batches import JOBS, InputBatch, Job
from streamnb.worker.monitoring.metrics import Metrics

logger = logging.getLogger(__name__)

PREFIX = "__streamnb.errors."
_MAX_MESSAGE = 500


class DeadLetters:
    """Makes the dead letters of bad records, and counts and logs them. Its callers send them."""

    def __init__(self, topics: TopicSettings, room: int, metrics: Metrics) -> None:
        """`room` is the size of the largest message that the dead-letter topic takes."""
        self._topic = topics.dead_letters
        self._room = room
        self._metrics = metrics
        self._sources: dict[Job, str] = {job: getattr(topics, job) for job in JOBS}

    def sends(self, batch: InputBatch, problems: dict[int, Problem]) -> list[Send]:
        """Returns the dead letters of the rows that have `problems`."""
        if not problems:
            return []
        problems = dict(sorted(problems.items()))
        self._report(batch, problems)
        return [Send(self._topic, self._messages(batch, problems))]

    def _messages(self, batch: InputBatch, problems: dict[int, Problem]) -> Messages:
        """Copies each bad record, with headers that give the cause. One that is too large keeps only those."""
        records = batch.records.take(np.fromiter(problems, np.int64))
        notes = [self._note(batch, row, problem) for row, problem in problems.items()]
        headers = [encode_headers(records.header_list(index) + note) for index, note in enumerate(notes)]
        too_large = Messages(records.values, records.keys, Slices.of(headers)).sizes() > self._room
        for index in too_large.nonzero()[0].tolist():
            records.values.lengths[index] = NULL
            records.keys.lengths[index] = NULL
            headers[index] = encode_headers([*notes[index], (PREFIX + "omitted", b"true")])
        return Messages(records.values, records.keys, Slices.of(headers))

    def _note(self, batch: InputBatch, row: int, problem: Problem) -> list[Header]:
        partition, offset = batch.records.position(row)
        facts = {
            "topic": self._sources[batch.job],
            "partition": partition,
            "offset": offset,
            "reason": problem.reason,
            "message": problem.message[:_MAX_MESSAGE],
        }
        return [(PREFIX + name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()]

    def _report(self, batch: InputBatch, problems: dict[int, Problem]) -> None:
        counts = Counter(problem.reason for problem in problems.values())
        for row, unreadable in batch.unreadable_rows().items():
            counts[problems[row].reason] += unreadable.records - 1
        for reason, count in counts.items():
            self._metrics.bad.labels(batch.job, reason).inc(count)
        row, first = next(iter(problems.items()))
        partition, offset = batch.records.position(row)
        source = self._sources[batch.job]
        logger.warning(
            "%d bad record(s) in %s go to %s; at %d:%d, %s",
            counts.total(),
            source,
            self._topic,
            partition,
            offset,
            first.message,
        )
