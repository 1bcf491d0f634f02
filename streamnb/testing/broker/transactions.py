"""A transactional id: who holds it now, and what its open transaction has touched."""

import time
from dataclasses import dataclass, field

from kafka import errors

from streamnb.testing.broker.groups import Group
from streamnb.testing.broker.log import Log


@dataclass
class Transaction:
    """The state of one transactional id, through all of its transactions. Only the latest epoch may use it."""

    producer_id: int
    epoch: int = -1
    timeout: float = 0.0
    logs: set[Log] = field(default_factory=set)
    groups: set[Group] = field(default_factory=set)
    deadline: float | None = None  # None while no transaction is open
    last_outcome: bool | None = None

    def take_over(self, timeout: float) -> None:
        """Aborts what the last holder left open, and fences it."""
        self._fence()
        self.timeout = timeout

    def check_holder(self, producer_id: int, epoch: int) -> None:
        if producer_id != self.producer_id:
            raise errors.InvalidProducerIdMappingError
        if epoch != self.epoch:
            raise errors.ProducerFencedError

    def check_write(self, producer_id: int, epoch: int, target: Log | Group) -> None:
        if (producer_id, epoch) != (self.producer_id, self.epoch):
            raise errors.InvalidProducerEpochError
        if target not in self.logs and target not in self.groups:
            raise errors.InvalidTxnStateError

    def begin(self) -> None:
        if self.deadline is None:
            self.deadline = time.monotonic() + self.timeout

    def end(self, *, committed: bool) -> None:
        """Commits or aborts. Asking again for the last outcome is a retry, and succeeds."""
        if self.deadline is not None:
            self._finish(committed=committed)
        elif committed != self.last_outcome:
            raise errors.InvalidTxnStateError

    def abort_if_overdue(self, now: float) -> None:
        if self.deadline is not None and now > self.deadline:
            self._fence()

    def _fence(self) -> None:
        self.epoch += 1
        self._finish(committed=False)
        self.last_outcome = None

    def _finish(self, *, committed: bool) -> None:
        for log in self.logs:
            log.end_transaction(self.producer_id, self.epoch, committed=committed)
        for group in self.groups:
            group.end_transaction(self.producer_id, committed=committed)
        self.logs = set()
        self.groups = set()
        self.deadline = None
        self.last_outcome = committed
