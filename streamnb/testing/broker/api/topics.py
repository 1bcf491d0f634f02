"""Describing, creating and deleting topics."""

from kafka import errors

from streamnb.testing.broker.api.wire import Reply, Request, reply_with
from streamnb.testing.broker.log import Log
from streamnb.testing.broker.state import HOST, NODE_ID, BrokerState
from streamnb.testing.broker.topics import StoredTopic

BROKER_DEFAULT = -1
TOPIC_RESOURCE = 2
SET_ON_TOPIC = 1
LEFT_AT_DEFAULT = 5


def metadata(state: BrokerState, request: Request) -> Reply:
    def describe(name: str) -> Reply:
        with reply_with(name=name) as reply:
            if name not in state.topics and state.auto_create and request.allow_auto_topic_creation:
                state.create_topic(name, 1, {})
            topic = state.topic(name)
            reply.update(topic_id=topic.id, partitions=[_partition(*each) for each in enumerate(topic.logs)])
        return reply

    names = {topic.id: name for name, topic in state.topics.items()}
    if request.topics is None:
        wanted = list(names.values())
    else:
        wanted = [topic.name or names.get(topic.topic_id, "") for topic in request.topics]
    return {
        "brokers": [{"node_id": NODE_ID, "host": HOST, "port": state.port}],
        "cluster_id": state.id,
        "controller_id": NODE_ID,
        "topics": [describe(name) for name in wanted],
    }


def _partition(index: int, log: Log) -> Reply:
    return {
        "partition_index": index,
        "leader_id": NODE_ID,
        "leader_epoch": log.epoch,
        "replica_nodes": [NODE_ID],
        "isr_nodes": [NODE_ID],
    }


def create_topics(state: BrokerState, request: Request) -> Reply:
    def create(wanted: Request) -> Reply:
        with reply_with(name=wanted.name, error_message=None) as reply:
            if wanted.replication_factor not in (1, BROKER_DEFAULT):
                raise errors.InvalidReplicationFactorError
            partitions = wanted.num_partitions
            if partitions == BROKER_DEFAULT:
                partitions = len(wanted.assignments) or 1
            config = {entry.name: entry.value for entry in wanted.configs}
            topic = state.create_topic(wanted.name, partitions, config, validate_only=request.validate_only)
            reply.update(topic_id=topic.id, num_partitions=partitions, replication_factor=1)
        return reply

    return {"topics": [create(wanted) for wanted in request.topics]}


def delete_topics(state: BrokerState, request: Request) -> Reply:
    def delete(name: str) -> Reply:
        with reply_with(name=name) as reply:
            state.delete_topic(name)
        return reply

    return {"responses": [delete(name) for name in request.topic_names]}


def create_partitions(state: BrokerState, request: Request) -> Reply:
    def grow(wanted: Request) -> Reply:
        with reply_with(name=wanted.name) as reply:
            topic = state.topic(wanted.name)
            if request.validate_only:
                topic.check_growth(wanted.count)
            else:
                topic.grow(wanted.count)
        return reply

    return {"results": [grow(wanted) for wanted in request.topics]}


def describe_configs(state: BrokerState, request: Request) -> Reply:
    def describe(wanted: Request) -> Reply:
        with reply_with(resource_type=wanted.resource_type, resource_name=wanted.resource_name) as reply:
            if wanted.resource_type == TOPIC_RESOURCE:
                reply.update(configs=_configs(state.topic(wanted.resource_name), wanted.configuration_keys))
        return reply

    return {"results": [describe(wanted) for wanted in request.resources]}


def _configs(topic: StoredTopic, keys: list[str] | None) -> list[Reply]:
    return [
        {"name": key, "value": value, "config_source": SET_ON_TOPIC if key in topic.overrides else LEFT_AT_DEFAULT}
        for key, value in topic.config.items()
        if not keys or key in keys
    ]
