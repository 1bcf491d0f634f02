"""Apache Kafka under settings that the shared test cluster does not have."""

from contextlib import closing

import pytest
from kafka.admin import ConfigResource
from kafka.protocol.admin import AlterClientQuotasRequest

from streamnb.admin.check import check
from streamnb.settings import load_settings
from tests.clusters import APACHE_KAFKA, Cluster
from tests.internals import send_request
from tests.worker.rig import Rig, requests
from tools.kafka import ApacheKafka

pytestmark = [pytest.mark.kafka, pytest.mark.skipif(not APACHE_KAFKA, reason="needs Java: run `make test-kafka`")]


@pytest.fixture(scope="module")
def kafka():
    properties = {
        "log.cleaner.min.compaction.lag.ms": 7_200_000,
        "default.replication.factor": 1,
        "min.insync.replicas": 1,
        "quota.window.num": 2,
    }
    with ApacheKafka(size=2, properties=properties) as kafka:
        yield kafka


@pytest.fixture
def rig(kafka, tmp_path, brisk):
    with closing(Cluster(kafka.address)) as cluster, closing(Rig(cluster, tmp_path)) as rig:
        yield rig


def test_new_topics_have_the_inputs_replicas_and_the_settings_that_the_broker_allows(rig):
    rig.labeled = f"{rig.name}-labels"
    rig.unlabeled = f"{rig.name}-requests"
    wanted = {"num_partitions": 1, "replication_factor": 2}
    rig.cluster.admin.create_topics({rig.labeled: wanted, rig.unlabeled: wanted}, wait_for_metadata=True)
    snapshots = f"{rig.name}-snapshots"
    assert check(load_settings(None, rig.overrides(f"topics.snapshots={snapshots}"), {})).passed
    rig.trained(f"topics.snapshots={snapshots}")
    made = rig.cluster.admin.describe_topics([snapshots, rig.predictions, rig.dead_letters])
    assert {len(partition["replica_nodes"]) for topic in made for partition in topic["partitions"]} == {2}
    config = rig.cluster.admin.describe_configs([ConfigResource("topic", snapshots)], config_filter="all")
    assert config["topic"][snapshots]["cleanup.policy"]["value"] == "compact"


def test_exactly_once_answers_a_backlog_under_a_quota(rig):
    set_quota(rig.cluster.admin, rig.name, "producer_byte_rate", 102_400)
    rig.ask(requests(range(16_000)))
    worker = rig.trained("kafka.delivery=exactly-once", f"kafka.client.client_id={rig.name}")
    worker.until(lambda: worker.metric("predictions_total") >= 6000)
    worker.stop()
    ids = rig.answered_ids(6000)
    assert ids == list(range(len(ids)))
    assert len(ids) < 16_000, "the quota had no effect"


def set_quota(admin, client_id, name, value):
    request = AlterClientQuotasRequest(entries=[([("client-id", client_id)], [(name, float(value), False)])])
    assert send_request(admin, request).entries[0].error_code == 0
