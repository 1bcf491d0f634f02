"""Tries the settings against the cluster, and changes nothing."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from streamnb.admin.check_fields import Field, survey
from streamnb.admin.rewind import kept_snapshots
from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError, Unavailable
from streamnb.samples.advice import advice
from streamnb.samples.batch import Samples
from streamnb.samples.decoding import PACKED_BYTES
from streamnb.samples.encoding.encoder import load_encoder
from streamnb.samples.encoding.files import find_files
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings
from streamnb.snapshots.start import find_start
from streamnb.snapshots.topic import denied_operations, expiry_risk, snapshots_topic
from streamnb.transport import Cluster, Messages, NewTopic, RecordDecoder, Topic, TopicReader
from streamnb.worker.checkpoints.labeled_log import labeled_log
from streamnb.worker.inputs.batches import JOBS
from streamnb.worker.inputs.topics import feedback_group, output_topics

RECORDS = 200
"""How many of each input topic's latest records are read."""

Level = Literal["ok", "warning", "error"]


class Finding(NamedTuple):
    """One thing that the check found, in a sentence."""

    level: Level
    message: str


class Acl(NamedTuple):
    """The operations that a worker must be allowed on one resource."""

    resource: Literal["topic", "group", "transactional id prefix"]
    name: str
    operations: tuple[str, ...]


@dataclass
class Report:
    """All that a check found."""

    acls: list[Acl]
    findings: list[Finding] = field(default_factory=list)
    fields: dict[str, dict[str, Field]] = field(default_factory=dict)
    """For "labeled" and "unlabeled", each field by its name."""

    @property
    def passed(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)

    def attempt(self, step: Callable[[], Iterator[Finding]]) -> None:
        """Adds a step's findings, and its failure as one more, so that this does not hide what the others find."""
        try:
            for finding in step():
                self.findings.append(finding)
        except StreamnbError as error:
            failure = Finding("error", str(error))
            if failure not in self.findings:
                self.findings.append(failure)


@dataclass
class _Seen:
    """What the model and the records have shown so far."""

    reader: SampleReader
    classes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def check(settings: Settings) -> Report:
    """Checks the state folder, encoder, cluster, topics, group and snapshots, and the latest records."""
    report = Report(needed_acls(settings))
    report.attempt(partial(_check_folder, Path(settings.snapshots.dir)))
    report.attempt(partial(_check_encoder, settings.model.encoder))
    report.attempt(partial(_check_cluster, settings, report))
    return report


def needed_acls(settings: Settings) -> list[Acl]:
    """Lists the ACLs that a worker needs. Kafka grants DESCRIBE along with READ or WRITE."""
    topics: dict[str, list[str]] = {}
    for role, name in _topics(settings).items():
        topics.setdefault(name, []).extend(_operations(role, settings))
    acls = [Acl("topic", name, tuple(dict.fromkeys(operations))) for name, operations in topics.items()]
    acls.append(Acl("group", settings.name, ("READ",)))
    if settings.topics.feedback:
        acls.append(Acl("group", feedback_group(settings), ("READ",)))
    if settings.kafka.delivery == "exactly-once":
        acls.append(Acl("transactional id prefix", f"{settings.name}-", ("WRITE",)))
    return acls


def _topics(settings: Settings) -> dict[str, str]:
    roles = (*JOBS, "predictions", "dead_letters", "snapshots")
    return {role: name for role in roles if (name := getattr(settings.topics, role))}


def _operations(role: str, settings: Settings) -> list[str]:
    reads = role in (*JOBS, "snapshots")
    writes = role not in JOBS or (role == "labeled" and bool(settings.topics.feedback))
    return [operation for operation, is_needed in (("READ", reads), ("WRITE", writes)) if is_needed]


def _check_folder(folder: Path) -> Iterator[Finding]:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield Finding("ok", f"the state folder {folder} can be written")
    else:
        yield Finding("error", f"the state folder {folder} cannot be written: change snapshots.dir")


def _check_encoder(name: str) -> Iterator[Finding]:
    if name:
        files = find_files(name)
        size = load_encoder(files).size
        yield Finding("ok", f"the encoder {name} works: its {files.network} gives {size:,} numbers for a text")


def _check_cluster(settings: Settings, report: Report) -> Iterator[Finding]:
    seen = _Seen(SampleReader(settings))
    with Cluster(settings.kafka) as cluster:
        yield Finding("ok", f"reached cluster {cluster.id()} at {settings.kafka.bootstrap}")
        for role, name in _topics(settings).items():
            report.attempt(partial(_check_topic, cluster, settings, role, name))
        report.attempt(partial(_check_group, cluster, settings))
        report.attempt(partial(_check_start, cluster, settings, seen))
        for role in ("labeled", "unlabeled"):
            report.attempt(partial(_check_records, cluster, settings, role, report, seen))
    remarks = [*map(str, seen.reader.unmet_names(seen.classes)), *dict.fromkeys(seen.advice)]
    yield from (Finding("warning", remark) for remark in remarks)
    yield from _compare_fields(report.fields.get("labeled", {}), report.fields.get("unlabeled", {}))


def _check_topic(cluster: Cluster, settings: Settings, role: str, name: str) -> Iterator[Finding]:
    topic = cluster.require(name, f"topics.{role}") if role in JOBS else cluster.topic(name)
    if topic is None:
        cluster.create(_as_created(cluster, settings, name), validate_only=True)
        yield Finding("ok", f"{name} is missing: the worker will create it")
    elif denied := denied_operations(topic, _operations(role, settings)):
        yield Finding("error", f"this client may not {denied} the topic {name}: add the ACL")
    elif role == "snapshots" and (risk := expiry_risk(cluster, name)):
        yield Finding("error", risk)
    else:
        noun = "partitions" if topic.partitions > 1 else "partition"
        yield Finding("ok", f"{name} has {topic.partitions} {noun}")
    if role == "labeled" and (expiry := _expiry(cluster.config(name))):
        yield Finding(
            "warning",
            f"{name} deletes labels {expiry}, and a model cannot be learned again from what is gone: "
            "set its retention.ms and retention.bytes to -1",
        )


def _as_created(cluster: Cluster, settings: Settings, name: str) -> NewTopic:
    """A missing topic as the worker would create it."""
    names = settings.topics
    if name == names.snapshots:
        return snapshots_topic(name, cluster.require(names.labeled, "topics.labeled"))
    outputs = output_topics(names, cluster.require(names.unlabeled, "topics.unlabeled"))
    return next(wanted for wanted in outputs if wanted.name == name)


def _expiry(config: dict[str, str]) -> str:
    """When a topic's records are deleted, or nothing if they never are."""
    milliseconds = int(config.get("retention.ms") or -1)
    size = int(config.get("retention.bytes") or -1)
    limits = []
    if milliseconds >= 0:
        limits.append(f"after {milliseconds / 86_400_000:.3g} days")
    if size >= 0:
        limits.append(f"past {size / 2**20:,.0f} MB in a partition")
    return " or ".join(limits) if "delete" in config.get("cleanup.policy", "") else ""


def _check_group(cluster: Cluster, settings: Settings) -> Iterator[Finding]:
    topic = cluster.require(settings.topics.unlabeled, "topics.unlabeled")
    try:
        committed = cluster.committed(settings.name, topic)
    except Unavailable as error:  # A new cluster has no coordinator yet.
        yield Finding("warning", str(error))
        return
    ends = cluster.end_offsets(topic)
    behind = sum(ends[partition] - offset for partition, offset in committed.items())
    status = f"is {behind:,} requests behind" if committed else f"is new, and starts at the {settings.topics.start}"
    yield Finding("ok", f"the group {settings.name} {status}")


def _check_start(cluster: Cluster, settings: Settings, seen: _Seen) -> Iterator[Finding]:
    entries = kept_snapshots(settings, cluster)
    start, damaged = find_start(entries, labeled_log(cluster, settings), settings)
    seen.reader = start.model.reader(encodes=False)
    seen.classes += start.model.classes
    for entry in damaged:
        yield Finding("warning", f"{entry.store.describe(entry.id)} is damaged, and will be passed over")
    for caution in start.cautions():
        yield Finding("warning", caution)
    yield Finding("ok", f"a worker would start from {start.source}, with {start.model.learned:,} samples")


def _check_records(cluster: Cluster, settings: Settings, role: str, report: Report, seen: _Seen) -> Iterator[Finding]:
    topic = cluster.require(getattr(settings.topics, role), f"topics.{role}")
    records = _latest_records(cluster, topic)
    if not records.size:
        yield Finding("warning", f"{topic.name} is empty, so its fields are unknown")
        return
    samples = next(seen.reader.read(RecordDecoder(settings).decode(records), labeled=role == "labeled"))
    seen.classes += samples.label_names
    seen.advice += advice(samples)
    report.fields[role] = survey(samples)
    yield from _check_samples(samples, topic.name, role)


def _latest_records(cluster: Cluster, topic: Topic) -> Messages:
    first = cluster.first_offsets(topic)
    ends = cluster.end_offsets(topic)
    filled = [partition for partition, end in ends.items() if end > first[partition]]
    starts = {p: max(first[p], ends[p] - max(2, RECORDS // len(filled))) for p in filled}
    with TopicReader(cluster.settings, topic, starts) as reader:
        portions = []
        for records in reader.read_to(ends):
            portions.append((records.values, records.keys, records.headers))
            if sum(values.lengths.sum() for values, _, _ in portions) > PACKED_BYTES:
                break
    return Messages(*(Slices.of([item for portion in portions for item in portion[part].items()]) for part in range(3)))


def _check_samples(samples: Samples, topic: str, role: str) -> Iterator[Finding]:
    bad = len(samples.problems)
    skipped = int(samples.skipped.sum())
    usable = samples.size - bad - skipped
    summary = f"of the latest {samples.size} records of {topic}, {usable} are usable as {role} samples"
    if skipped:
        summary += f", and {skipped} are skipped"
    if usable:
        yield Finding("ok", summary)
    else:
        yield Finding("error" if bad else "warning", summary)
    examples = {problem.reason: problem.message for problem in samples.problems.values()}
    for reason, count in Counter(problem.reason for problem in samples.problems.values()).most_common():
        yield Finding("warning", f"{count} of them would be dead letters: {examples[reason]}")


def _compare_fields(labeled: dict[str, Field], requests: dict[str, Field]) -> Iterator[Finding]:
    """Warns of fields that only one of the topics has, and of numbers that look like codes."""
    if labeled and requests:
        if names := ", ".join(name for name in labeled if name not in requests):
            yield Finding(
                "warning",
                f"only labeled samples have {names}. A field that is filled in along with the label makes "
                "the model look better than it is: add it to samples.ignore",
            )
        if names := ", ".join(name for name in requests if name not in labeled):
            yield Finding("warning", f"only requests have {names}, which the model will pass over")
    if names := ", ".join(name for name, found in (requests | labeled).items() if found.looks_like_code):
        yield Finding(
            "warning",
            f'the numbers in {names} look like codes: if their size means nothing, declare each "category" '
            "in samples.fields, or add a row's own number to samples.ignore",
        )
