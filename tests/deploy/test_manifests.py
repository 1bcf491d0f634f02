"""The files that no test can start must at least give the worker settings that it accepts."""

import re
from pathlib import Path

import yaml

from streamnb.settings import load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"
IMAGE = dict(re.findall(r"(STREAMNB_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def test_the_pod_can_write_its_state_and_be_probed():
    settings = load_settings(DEPLOY / "kubernetes/base/streamnb.toml", environment=IMAGE)
    (container,) = read("kubernetes/base/deployment.yaml")["spec"]["template"]["spec"]["containers"]
    writable = {mount["mountPath"] for mount in container["volumeMounts"] if not mount.get("readOnly")}
    assert writable == {settings.snapshots.dir, "/tmp"}
    assert settings.metrics.address == ("0.0.0.0", container["ports"][0]["containerPort"])


def test_keda_watches_the_workers_requests_and_keeps_one_replica():
    settings = load_settings(DEPLOY / "kubernetes/base/streamnb.toml", environment={})
    scaled = read("kubernetes/keda/scaled-object.yaml")["spec"]
    watched = scaled["triggers"][0]["metadata"]
    assert (watched["consumerGroup"], watched["topic"]) == (settings.name, settings.topics.unlabeled)
    assert scaled["minReplicaCount"] >= 1


def test_compose_gives_the_worker_its_broker_and_topics():
    services = read("compose.yaml")["services"]
    settings = load_settings(environment=IMAGE | services["worker"]["environment"])
    assert f"://{settings.kafka.bootstrap}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    created = re.findall(r"--topic (\S+)", services["topics"]["command"][0])
    assert created == [settings.topics.labeled, settings.topics.unlabeled]
    assert services["worker"]["volumes"] == [settings.snapshots.dir]
