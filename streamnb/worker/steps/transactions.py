"""Exactly-once delivery: answers, their dead letters and the requests' offsets in one transaction."""

import logging
import time
import uuid
from collections import deque
from typing import NamedTuple

from streamnb.transport import Cluster, Offsets, Send, TransactionAborted, TransactionalWriter
from streamnb.worker.inputs.batches import MAX_RECORDS, WINDOW, Assignment, InputBatch
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.threads import ThreadGroup, WorkQueue

logger = logging.getLogger(__name__)

FIRST_ROWS = 256
MOST_ROWS = WINDOW * MAX_RECORDS
QUICK_SECONDS = 1.0
SLOW_SECONDS = 3.0
"""A broker aborts a transaction after ten seconds, and a quota can make a large one take longer."""


class Allowance:
    """How many requests one transaction may answer. It doubles while they are quick, and shrinks when one is slow."""

    def __init__(self) -> None:
        self.rows = FIRST_ROWS

    def adapt(self, rows: int, seconds: float) -> None:
        """After a transaction of so many rows took so long, to commit or to fail."""
        if seconds > SLOW_SECONDS:
            self.rows = max(int(rows * QUICK_SECONDS / seconds), 1)
        elif seconds < QUICK_SECONDS:
            self.rows = max(self.rows, min(2 * rows, MOST_ROWS))


class Parcel(NamedTuple):
    unit: InputBatch
    sends: list[Send]


class Transactions:
    """A thread that commits what has been answered since its last transaction, as far as the allowance goes."""

    def __init__(self, name: str, cluster: Cluster, crew: ThreadGroup, metrics: Metrics) -> None:
        self._id = f"{name}-{uuid.uuid4()}"
        self._cluster = cluster
        self._crew = crew
        self._metrics = metrics
        self._writer = self._new_writer()
        self._allowance = Allowance()
        self.line: WorkQueue[Parcel] = WorkQueue()

    def max_rows(self) -> float:
        return self._allowance.rows

    def deliver(self, unit: InputBatch, sends: list[Send]) -> None:
        self.line.put(Parcel(unit, sends))

    def run(self) -> None:
        try:
            for parcel in self.line:
                self._crew.beat()
                waiting = deque([parcel, *self.line.waiting()] if parcel else [])
                while waiting:
                    self._settle(self._take_allowed(waiting))
                    self._crew.beat()
        finally:
            self._writer.close()

    def _take_allowed(self, waiting: deque[Parcel]) -> list[Parcel]:
        taken = [waiting.popleft()]
        while waiting and _rows([*taken, waiting[0]]) <= self._allowance.rows:
            taken.append(waiting.popleft())
        return taken

    def _settle(self, parcels: list[Parcel]) -> None:
        """All have one share, since the intake starts another only when none of its units is left."""
        share = parcels[0].unit.share
        committed = share is not None and not share.lapsed and self._commit(share, parcels)
        for unit, _ in parcels:
            if committed:
                unit.done.set_result(None)
            else:
                unit.done.cancel()

    def _commit(self, share: Assignment, parcels: list[Parcel]) -> bool:
        offsets: Offsets = {}
        for unit, _ in parcels:
            offsets |= unit.next_offsets
        started = time.monotonic()
        try:
            self._writer.transact([send for _, sends in parcels for send in sends], share.member, offsets)
        except TransactionAborted as error:
            logger.warning("%s; going back to the group's committed offsets", error)
            self._metrics.aborted.inc()
            self._allowance.adapt(_rows(parcels), max(time.monotonic() - started, QUICK_SECONDS))
            share.lapsed = True
            self._writer.close()  # It would commit the aborted offsets with its next transaction.
            self._writer = self._new_writer()
            return False
        self._allowance.adapt(_rows(parcels), time.monotonic() - started)
        return True

    def _new_writer(self) -> TransactionalWriter:
        return self._crew.patiently(TransactionalWriter, self._cluster, self._id)


def _rows(parcels: list[Parcel]) -> int:
    return sum(parcel.unit.records.size for parcel in parcels)
