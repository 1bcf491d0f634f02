"""A worker whose encoder would take a minute over what it has fetched."""

import threading
import time

import pytest

from streamnb.admin.check import check
from streamnb.admin.rewind import rewind
from streamnb.samples.encoding import hub
from streamnb.settings import load_settings
from streamnb.transport import Cluster
from streamnb.worker.inputs import intake
from tests.encoders import FakeEncoders
from tests.worker.rig import HAM, SPAM, requests

BACKLOG = 3000
SECONDS_A_TEXT = 0.02


@pytest.fixture
def fake(monkeypatch, tmp_path, rig):
    monkeypatch.setattr(intake, "DRAIN_SECONDS", 30.0)  # So that a stop which waits for it is not taken for quick.
    return FakeEncoders(monkeypatch, tmp_path)


@pytest.fixture
def encoder(fake):
    return f"model.encoder={fake.folder()}"


def stop_quickly(running):
    started = time.monotonic()
    running.stop()
    assert time.monotonic() - started < 10


def test_a_backlog_of_labels_is_saved_part_by_part(rig, fake, encoder):
    rig.teach([SPAM, HAM] * (BACKLOG // 2))
    fake.seconds = SECONDS_A_TEXT
    running = rig.start(encoder, "metrics.watchdog=4s")
    running.until(lambda: running.worker.labeled_offsets.get(0, 0) > 20)
    assert running.get("/healthz")[0] == 200
    assert "catching up" in running.get("/readyz")[1]
    stop_quickly(running)

    fake.seconds = 0
    rig.start(encoder).ready().reaches("model_samples", BACKLOG)
    assert len(fake.texts) == BACKLOG


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_backlog_of_requests_holds_up_no_label_rebalance_or_stop(rig, fake, encoder, delivery):
    settings = (encoder, f"kafka.delivery={delivery}", "metrics.watchdog=4s")
    first = rig.trained(*settings)
    fake.seconds = SECONDS_A_TEXT
    for partition in (0, 1):
        rig.ask(requests(range(partition, BACKLOG, 2)), partition)
    first.until(lambda: rig.committed() > 30)
    assert first.get("/healthz")[0] == first.get("/readyz")[0] == 200

    rig.teach([SPAM, HAM] * 30)
    first.reaches("model_samples", 62)
    labels = [place for place, text in enumerate(fake.texts) if text != "cash"][2:]
    assert "cash" in fake.texts[labels[0] : labels[-1]]

    second = rig.start(*settings, state="second")
    second.until(lambda: second.metric("predictions_total"))
    assert first.metric("rebalances_total", topic="unlabeled") == 2
    stop_quickly(first)
    assert rig.committed() < BACKLOG / 2

    fake.seconds = 0
    second.until(lambda: rig.committed() == BACKLOG)
    assert rig.answered_ids(BACKLOG) == list(range(BACKLOG))


def test_a_snapshot_takes_its_own_encoder_under_any_name_and_a_rewind_another(rig, fake, encoder):
    rig.trained(encoder).stop()
    fake.texts.clear()
    rig.start(f"model.encoder={fake.folder('moved')}").ready().stop()
    assert not fake.texts
    assert "model.encoder was" in str(rig.start().failure())

    fake.folder(content="changed")
    refusal = str(rig.start(encoder).failure())
    assert "was learned with the encoder" in refusal
    assert "rewind --to nothing" in refusal
    settings = load_settings(None, rig.overrides(encoder), {})
    assert refusal in [finding.message for finding in check(settings).findings]
    with Cluster(settings.kafka) as cluster:
        rewind(settings, cluster, "nothing", [], unskip=False)
    rig.start(encoder).ready().reaches("model_samples", 2)


def test_check_tries_the_encoder_and_encodes_no_record(rig, fake, encoder):
    rig.teach([SPAM, HAM])
    findings = check(load_settings(None, rig.overrides(encoder), {})).findings
    assert any("gives 8 numbers" in finding.message for finding in findings)
    assert not fake.texts


def test_a_missing_encoder_ends_the_start(rig):
    absent = f"model.encoder={rig.folder / 'absent'}"
    refusal = str(rig.start(absent).failure())
    assert "is no folder" in refusal
    assert check(load_settings(None, rig.overrides(absent), {})).findings.count(("error", refusal)) == 1


def test_a_stop_does_not_wait_for_a_download(rig, fake, monkeypatch):
    began = threading.Event()
    monkeypatch.setattr(hub, "download", lambda _: began.set() or threading.Event().wait())
    running = rig.start("model.encoder=some/model")
    running.until(began.is_set)
    assert running.get("/healthz")[0] == 200
    stop_quickly(running)
