"""Producer ids and transactions."""

from kafka import errors

from streamnb.testing.broker.api.groups import store_offsets
from streamnb.testing.broker.api.wire import Reply, Request, reply_with
from streamnb.testing.broker.groups import CommittedOffset, Partition
from streamnb.testing.broker.state import BrokerState
from streamnb.testing.broker.transactions import Transaction

MAX_TIMEOUT_MS = 900_000


def init_producer_id(state: BrokerState, request: Request) -> Reply:
    if request.transactional_id is None:
        return {"producer_id": next(state.producer_ids), "producer_epoch": 0}
    with reply_with(producer_epoch=-1) as reply:
        if not 0 < request.transaction_timeout_ms <= MAX_TIMEOUT_MS:
            raise errors.InvalidTransactionTimeoutError
        unused = Transaction(next(state.producer_ids))
        transaction = state.transactions.setdefault(request.transactional_id, unused)
        if request.producer_id >= 0 and transaction is not unused:
            transaction.check_holder(request.producer_id, request.producer_epoch)
        transaction.take_over(request.transaction_timeout_ms / 1000)
        reply.update(producer_id=transaction.producer_id, producer_epoch=transaction.epoch)
    return reply


def add_partitions_to_txn(state: BrokerState, request: Request) -> Reply:
    def add(topic: str, partition: int) -> Reply:
        with reply_with(code="partition_error_code", partition_index=partition) as reply:
            transaction = state.transaction(request.v3_and_below_transactional_id)
            transaction.check_holder(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch)
            transaction.logs.add(state.log(topic, partition))
            transaction.begin()
        return reply

    return {
        "results_by_topic_v3_and_below": [
            {"name": t.name, "results_by_partition": [add(t.name, p) for p in t.partitions]}
            for t in request.v3_and_below_topics
        ]
    }


def add_offsets_to_txn(state: BrokerState, request: Request) -> Reply:
    with reply_with() as reply:
        transaction = _held(state, request)
        transaction.groups.add(state.groups[request.group_id])
        transaction.begin()
    return reply


def txn_offset_commit(state: BrokerState, request: Request) -> Reply:
    group = state.groups[request.group_id]

    def pending() -> dict[Partition, CommittedOffset]:
        transaction = state.transaction(request.transactional_id)
        transaction.check_write(request.producer_id, request.producer_epoch, group)
        if request.member_id or request.generation_id >= 0:
            group.check_in(request.member_id, request.generation_id)
        return group.pending.setdefault(request.producer_id, {})

    return store_offsets(state, request, pending)


def end_txn(state: BrokerState, request: Request) -> Reply:
    with reply_with() as reply:
        _held(state, request).end(committed=request.committed)
    return reply


def _held(state: BrokerState, request: Request) -> Transaction:
    """Finds the request's transaction, and raises unless its sender is the current holder."""
    transaction = state.transaction(request.transactional_id)
    transaction.check_holder(request.producer_id, request.producer_epoch)
    return transaction
