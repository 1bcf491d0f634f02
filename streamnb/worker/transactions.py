"""Exactly-once delivery: answers, their dead letters and the requests' offsets in one transaction."""

import logging
import uuid
from typing import NamedTuple

from streamnb.transport import Aborted, Cluster, Offsets, Send, TransactionalWriter
from streamnb.worker.crew import Crew, Line
from streamnb.worker.metrics import Metrics
from streamnb.worker.units import Share, Unit

logger = logging.getLogger(__name__)


class Parcel(NamedTuple):
    unit: Unit
    sends: list[Send]


class Transactions:
    """A thread that commits whatever has been answered since its last transaction."""

    def __init__(self, name: str, cluster: Cluster, crew: Crew, metrics: Metrics) -> None:
        self._id, self._cluster, self._crew, self._metrics = f"{name}-{uuid.uuid4()}", cluster, crew, metrics
        self._writer = self._new_writer()
        self.line: Line[Parcel] = Line()

    def deliver(self, unit: Unit, sends: list[Send]) -> None:
        self.line.put(Parcel(unit, sends))

    def run(self) -> None:
        try:
            for parcel in self.line:
                self._crew.beat()
                if parcel:
                    self._settle([parcel, *self.line.waiting()])
        finally:
            self._writer.close()

    def _settle(self, parcels: list[Parcel]) -> None:
        """All have one share, since the intake starts another only when none of its units is left."""
        share = parcels[0].unit.share
        committed = share is not None and not share.lapsed and self._commit(share, parcels)
        for unit, _ in parcels:
            if committed:
                unit.done.set_result(None)
            else:
                unit.done.cancel()

    def _commit(self, share: Share, parcels: list[Parcel]) -> bool:
        offsets: Offsets = {}
        for unit, _ in parcels:
            offsets |= unit.next_offsets
        try:
            self._writer.transact([send for _, sends in parcels for send in sends], share.member, offsets)
        except Aborted as error:
            logger.warning("%s; going back to the group's committed offsets", error)
            self._metrics.aborted.inc()
            share.lapsed = True
            self._writer.close()  # It would commit the aborted offsets with its next transaction.
            self._writer = self._new_writer()
            return False
        return True

    def _new_writer(self) -> TransactionalWriter:
        return self._crew.patiently(TransactionalWriter, self._cluster, self._id)
