import pytest
from kafka import TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.metadata import MetadataRequest

from tests.clusters import eventually, unique
from tools.kafka import NEEDS_ZOOKEEPER


def describe(cluster, topic):
    return cluster.admin.describe_topics([topic])[0]


def configs(cluster, topic, which):
    found = cluster.admin.describe_configs([ConfigResource("topic", topic)], config_filter=which)
    return {key: entry["value"] for key, entry in found["topic"][topic].items()}


def test_the_cluster_has_an_id_and_advertises_its_address(cluster):
    description = cluster.admin.describe_cluster()
    assert len(description["cluster_id"]) == 22
    assert {f"{b['host']}:{b['port']}" for b in description["brokers"]} == set(cluster.address.split(","))


def test_describing_a_missing_topic_does_not_create_it(cluster):
    name = unique("missing")
    assert describe(cluster, name)["error_code"] == errors.UnknownTopicOrPartitionError.errno
    assert name not in cluster.admin.list_topics()


def test_a_topic_appears_when_a_client_that_allows_it_asks(cluster, wire):
    name = unique("asked")
    wire.ask(MetadataRequest(version=8, topics=[name], allow_auto_topic_creation=True))
    assert len(eventually(lambda: describe(cluster, name)["partitions"])) == 1


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("no spaces", {}, errors.InvalidTopicError),
        ("none", {"num_partitions": 0}, errors.InvalidPartitionsError),
        ("copies", {"replication_factor": 9}, errors.InvalidReplicationFactorError),
        ("soon", {"configs": {"retention.ms": "soon"}}, errors.InvalidConfigurationError),
    ],
)
def test_an_impossible_topic_is_refused(cluster, name, options, error):
    with pytest.raises(error):
        cluster.admin.create_topics({unique(name): options})


def test_a_name_is_taken_once(cluster):
    with pytest.raises(errors.TopicAlreadyExistsError):
        cluster.new_topic(name=cluster.new_topic())


def test_validating_creates_nothing(cluster):
    name = unique("validated")
    cluster.admin.create_topics([name], validate_only=True)
    assert name not in cluster.admin.list_topics()


@pytest.mark.skipif(NEEDS_ZOOKEEPER, reason="an older Kafka may have no topic ids")
def test_a_topic_made_again_is_empty_and_has_a_new_id(cluster):
    topic = cluster.new_topic()
    cluster.send(topic, [b"old"])
    old_id = describe(cluster, topic)["topic_id"]
    cluster.admin.delete_topics([topic])
    eventually(lambda: topic not in cluster.admin.list_topics())
    cluster.new_topic(name=topic)
    assert describe(cluster, topic)["topic_id"] not in (old_id, None)
    assert cluster.read(topic) == []


def test_a_missing_topic_cannot_be_deleted(cluster):
    with pytest.raises(errors.UnknownTopicOrPartitionError):
        cluster.admin.delete_topics([unique("missing")])


def test_partitions_are_added_but_never_taken_away(cluster):
    topic = cluster.new_topic(2)
    cluster.admin.create_partitions({topic: 3})
    eventually(lambda: len(describe(cluster, topic)["partitions"]) == 3)
    assert cluster.send(topic, [b"a"], partition=2)[0].offset == 0
    with pytest.raises(errors.InvalidPartitionsError):
        cluster.admin.create_partitions({topic: 2})


def test_configs_tell_what_was_set_from_the_defaults(cluster):
    topic = cluster.new_topic(cleanup_policy="compact")
    assert configs(cluster, topic, "modified")["cleanup.policy"] == "compact"
    assert "max.message.bytes" not in configs(cluster, topic, "modified")
    defaults = {"max.message.bytes": "1048588", "retention.ms": "604800000", "message.timestamp.type": "CreateTime"}
    assert defaults.items() <= configs(cluster, topic, "all").items()


def test_records_cannot_be_deleted_past_the_end_or_from_a_compacted_topic(cluster):
    with pytest.raises(errors.OffsetOutOfRangeError):
        cluster.admin.delete_records({TopicPartition(cluster.new_topic(), 0): 1})
    with pytest.raises(errors.PolicyViolationError):
        cluster.admin.delete_records({TopicPartition(cluster.new_topic(cleanup_policy="compact"), 0): 0})
