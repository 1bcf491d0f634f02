"""Exactly-once delivery: answers, their dead letters and the requests' offsets in one transaction."""

import logging
import time
import uuid
from collections import deque
from typing import NamedTuple

from streamnb.transport import Cluster, Offsets, Send, TransactionAborted, TransactionalWriter
from streamnb.worker.inputs.batches import MAX_IN_FLIGHT, MAX_RECORDS, Assignment, InputBatch
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.threads import ThreadGroup, WorkQueue

logger = logging.getLogger(__name__)

FIRST_ROWS = 256
MOST_ROWS = MAX_IN_FLIGHT * MAX_RECORDS
QUICK_SECONDS = 1.0
SLOW_SECONDS = 3.0
"""A broker aborts a transaction after ten seconds, and a quota can make a large one take longer."""


class TransactionLimit:
    """How many requests one transaction may answer. It doubles while they are quick, and shrinks when one is slow."""

    def __init__(self) -> None:
        self.rows = FIRST_ROWS

    def adapt(self, rows: int, seconds: float) -> None:
        """Takes note of a transaction of so many rows that took so long, to commit or to fail."""
        if seconds > SLOW_SECONDS:
            self.rows = max(int(rows * QUICK_SECONDS / seconds), 1)
        elif seconds < QUICK_SECONDS:
            self.rows = max(self.rows, min(2 * rows, MOST_ROWS))


class AnsweredBatch(NamedTuple):
    """A batch of requests with its answers and dead letters."""

    batch: InputBatch
    sends: list[Send]


class Transactions:
    """Commits, in a thread of its own, what has been answered since its last transaction, up to the limit."""

    def __init__(self, name: str, cluster: Cluster, threads: ThreadGroup, metrics: Metrics) -> None:
        self._id = f"{name}-{uuid.uuid4()}"
        self._cluster = cluster
        self._threads = threads
        self._metrics = metrics
        self._writer = self._new_writer()
        self._limit = TransactionLimit()
        self.queue: WorkQueue[AnsweredBatch] = WorkQueue()

    def max_rows(self) -> float:
        return self._limit.rows

    def deliver(self, batch: InputBatch, sends: list[Send]) -> None:
        self.queue.put(AnsweredBatch(batch, sends))

    def run(self) -> None:
        try:
            for answered in self.queue:
                self._threads.beat()
                waiting = deque([answered, *self.queue.waiting()] if answered else [])
                while waiting:
                    self._settle(self._take_allowed(waiting))
                    self._threads.beat()
        finally:
            self._writer.close()

    def _take_allowed(self, waiting: deque[AnsweredBatch]) -> list[AnsweredBatch]:
        taken = [waiting.popleft()]
        while waiting and _rows([*taken, waiting[0]]) <= self._limit.rows:
            taken.append(waiting.popleft())
        return taken

    def _settle(self, batches: list[AnsweredBatch]) -> None:
        """Commits the batches in one transaction, or else cancels them so that they are read again.

        All have one assignment, since the intake starts another only when none of its batches is left.
        """
        assignment = batches[0].batch.assignment
        committed = assignment is not None and not assignment.lapsed and self._commit(assignment, batches)
        for batch, _ in batches:
            if committed:
                batch.done.set_result(None)
            else:
                batch.done.cancel()

    def _commit(self, assignment: Assignment, batches: list[AnsweredBatch]) -> bool:
        """Runs one transaction, and says whether it committed. After a failure the assignment has lapsed."""
        offsets: Offsets = {}
        for batch, _ in batches:
            offsets |= batch.next_offsets
        sends = [send for answered in batches for send in answered.sends]
        started = time.monotonic()
        try:
            self._writer.transact(sends, assignment.member, offsets)
        except TransactionAborted as error:
            logger.warning("%s; going back to the group's committed offsets", error)
            self._metrics.aborted.inc()
            self._limit.adapt(_rows(batches), max(time.monotonic() - started, QUICK_SECONDS))
            assignment.lapsed = True
            self._writer.close()  # It would commit the aborted offsets with its next transaction.
            self._writer = self._new_writer()
            return False
        self._limit.adapt(_rows(batches), time.monotonic() - started)
        return True

    def _new_writer(self) -> TransactionalWriter:
        return self._threads.retrying(TransactionalWriter, self._cluster, self._id)


def _rows(batches: list[AnsweredBatch]) -> int:
    return sum(answered.batch.records.size for answered in batches)
