"""Topic ids, as the broker gives them and as commits carry them."""

from typing import Any

from kafka.structs import OffsetAndMetadata, TopicPartition

from streamnb.topic_ids import may_be_same_topic
from streamnb.transport.records import Offsets, Topic

_TOPIC_NOTE = "topic id "


def id_as_text(topic_id: object) -> str:
    """The id as text, which is empty where the broker gives none or Kafka's all-zero one."""
    return str(topic_id) if str(topic_id or "").strip("0-") else ""


def commits(topic: Topic, offsets: Offsets) -> dict[Any, Any]:
    """The offsets as kafka-python commits them, each with its topic's id in the metadata.

    Without the id, a commit would also apply to a new topic of the same name.
    """
    note = _TOPIC_NOTE + topic.id
    return {TopicPartition(topic.name, index): OffsetAndMetadata(at, note) for index, at in offsets.items()}


def offsets_in(topic: Topic, found: dict[Any, Any]) -> Offsets:
    """The offsets of those commits that were made for this very topic."""

    def applies(commit: Any) -> bool:
        note = commit.metadata or ""
        noted_id = note.removeprefix(_TOPIC_NOTE) if note.startswith(_TOPIC_NOTE) else ""
        return commit.offset >= 0 and may_be_same_topic(noted_id, topic.id)

    return {place.partition: commit.offset for place, commit in found.items() if applies(commit)}
