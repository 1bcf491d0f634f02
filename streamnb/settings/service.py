"""The worker's own settings, and `Settings`, which holds every section."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from streamnb.errors import SettingsError
from streamnb.settings.learning import Count, ModelSettings, PredictionSettings, SampleSettings
from streamnb.settings.values import Section, seconds, size


class KafkaSettings(Section, frozen=True):
    """`[kafka]`: how to reach the cluster, and the delivery guarantee."""

    bootstrap: str = "localhost:9092"
    delivery: Literal["at-least-once", "exactly-once"] = "at-least-once"
    max_batch_size: str = "64MB"
    client: dict[str, Any] = {}

    def __post_init__(self) -> None:
        size(self.max_batch_size, "kafka.max_batch_size")

    @property
    def max_batch_bytes(self) -> int:
        return size(self.max_batch_size, "kafka.max_batch_size")


class TopicSettings(Section, frozen=True):
    """`[topics]`: the topic for each role. Loading replaces NAME in a topic with the worker's name."""

    labeled: str = "labeled-samples"
    unlabeled: str = "unlabeled-samples"
    predictions: str = "predictions"
    dead_letters: str = "NAME-dead-letters"
    snapshots: str = "NAME-snapshots"
    feedback: str = ""
    feedback_by: Literal["ref", "id"] = "ref"
    start: Literal["earliest", "latest"] = "earliest"

    def __post_init__(self) -> None:
        if self.feedback_by == "id" and not self.feedback:
            raise SettingsError('topics.feedback_by = "id" needs the topic of the late labels in topics.feedback')
        role_of: dict[str, str] = {}
        for role in ("labeled", "unlabeled", "predictions", "dead_letters", "snapshots", "feedback"):
            name = getattr(self, role)
            if not name and role in ("snapshots", "feedback"):
                continue
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
                raise SettingsError(f"topics.{role} must be letters, digits, '.', '_' and '-', not {name!r}")
            if name in role_of and role != "unlabeled":  # Labels and requests may share a topic.
                raise SettingsError(f"topics.{role_of[name]} and topics.{role} are both {name!r}: rename one")
            role_of[name] = role


class SnapshotSettings(Section, frozen=True):
    """`[snapshots]`: where and how often the model is saved, and what a worker may start from."""

    dir: str = "state"
    every: str = "30s"
    publish_every: str = "10m"
    keep_hourly: Count = 6
    keep_daily: Count = 3
    seed: str = ""
    accept_gap: str = ""
    accept_new_topic: str = ""

    def __post_init__(self) -> None:
        seconds(self.every, "snapshots.every")
        seconds(self.publish_every, "snapshots.publish_every")


class MetricSettings(Section, frozen=True):
    """`[metrics]`: where the HTTP endpoints listen, and the watchdog's time limit."""

    listen: str = "127.0.0.1:9464"
    watchdog: str = "2m"

    def __post_init__(self) -> None:
        seconds(self.watchdog, "metrics.watchdog")
        if self.listen and not _is_address(self.listen):
            raise SettingsError(f'metrics.listen must be like "127.0.0.1:9464", or "" for none, not {self.listen!r}')

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


def _is_address(text: str) -> bool:
    match = re.fullmatch(r".*:(?P<port>\d{1,5})", text)
    return match is not None and int(match["port"]) < 2**16


class LogSettings(Section, frozen=True):
    """`[log]`: the log's format and level."""

    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(Section, frozen=True):
    """All of a worker's settings: its name, and one attribute for each section."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "streamnb"
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    topics: TopicSettings = field(default_factory=TopicSettings)
    samples: SampleSettings = field(default_factory=SampleSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    predictions: PredictionSettings = field(default_factory=PredictionSettings)
    snapshots: SnapshotSettings = field(default_factory=SnapshotSettings)
    metrics: MetricSettings = field(default_factory=MetricSettings)
    log: LogSettings = field(default_factory=LogSettings)
