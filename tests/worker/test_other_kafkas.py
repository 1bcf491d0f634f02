"""Older brokers, and the services that imitate them."""

import time

import pytest

from streamnb.admin.check import check
from streamnb.settings import load_settings
from streamnb.testing import Broker
from streamnb.transport import Cluster as Admin
from tests.internals import upgrade
from tests.worker.rig import HAM, SPAM, requests

WITH_SNAPSHOTS = "topics.snapshots=NAME-snapshots"


@pytest.fixture
def broker(request):
    with Broker(version=getattr(request, "param", "2.7")) as broker:
        yield broker


def checked(rig, *settings):
    return check(load_settings(None, rig.overrides(*settings), {}))


@pytest.mark.parametrize(
    ("broker", "delivery"),
    [("2.7", "at-least-once"), ("2.7", "exactly-once"), ("2.4", "at-least-once")],
    indirect=["broker"],
)
def test_without_topic_ids_it_learns_answers_and_resumes_from_the_topic(rig, delivery):
    settings = WITH_SNAPSHOTS, f"kafka.delivery={delivery}"
    worker = rig.trained(*settings)
    rig.ask(requests([1]))
    worker.reaches("predictions_total", 1)
    worker.stop()
    assert checked(rig, *settings).passed
    rig.ask(requests([2]))
    worker = rig.start(*settings, state="another disk").ready()
    assert rig.answered_ids(2) == [1, 2]
    assert (worker.metric("model_samples"), worker.metric("samples_learned_total")) == (2, 0)


def test_without_topic_ids_a_labeled_topic_made_again_is_still_noticed(rig, broker):
    rig.trained().stop()
    broker.recreate_topic(rig.labeled)
    rig.teach([HAM, SPAM, SPAM], timestamp_ms=int(1000 * time.time()) + 1)
    assert "snapshots.accept_new_topic" in str(rig.start().failure())


def test_a_model_and_its_group_outlive_the_upgrade_that_brings_topic_ids(rig, broker):
    worker = rig.trained()
    rig.ask(requests([1]))
    worker.reaches("predictions_total", 1)
    worker.stop()
    upgrade(broker)
    rig.ask(requests([2]))
    assert rig.start().ready().metric("samples_learned_total") == 0
    assert rig.answered_ids(2) == [1, 2]


@pytest.mark.parametrize("broker", ["2.4"], indirect=True)
def test_exactly_once_is_refused_where_the_broker_cannot_keep_it(rig):
    assert "older than 2.5" in str(rig.start("kafka.delivery=exactly-once").failure())


def test_a_broker_that_forbids_prompt_compaction_gets_compaction_alone(rig, broker):
    broker.forbid_settings("segment.ms", "max.compaction.lag.ms")
    assert checked(rig, WITH_SNAPSHOTS).passed
    assert f"{rig.name}-snapshots" not in broker.topics()
    worker = rig.trained(WITH_SNAPSHOTS)
    with Admin(worker.worker.settings.kafka) as admin:
        assert admin.config(f"{rig.name}-snapshots")["cleanup.policy"] == "compact"


def test_a_topic_that_cannot_be_created_fails_the_check_as_it_stops_the_worker(rig, broker):
    broker.forbid_settings("cleanup.policy")
    (finding,) = (found for found in checked(rig, WITH_SNAPSHOTS).findings if found.level == "error")
    assert "create it yourself, with 2 partition(s), cleanup.policy=compact" in finding.message
    assert str(rig.start(WITH_SNAPSHOTS).failure()) == finding.message
