"""Where a worker starts: the best snapshot, or else the seed, checked against the labeled topic."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.errors import Damaged, SnapshotError
from streamnb.model import Model
from streamnb.model.saved_settings import LearnedOtherwise
from streamnb.settings import Settings
from streamnb.settings.learning import teaching
from streamnb.snapshots.files import read_snapshot
from streamnb.snapshots.progress import Lineage, Marks, Offsets, Progress, digest
from streamnb.snapshots.store import Entry
from streamnb.topic_ids import may_be_same_topic

logger = logging.getLogger(__name__)

RELEARN = "`streamnb snapshots rewind --to nothing`"
_RESTORE_OR_RELEARN = f"Restore those settings, or run {RELEARN} with the new ones to relearn from the labeled topic"
_TRAIN_SEED = "Train the seed with the worker's settings"


class LabeledLog(NamedTuple):
    """The labeled topic as it is now."""

    cluster_id: str
    topic_id: str
    first: Offsets
    end: Offsets
    replaced: Callable[[Marks], list[int]]
    """The partitions that hold another record where the mark's was."""
    first_newer: Callable[[Marks], Offsets]
    """In each partition that has one, the first record that is newer than any up to its mark."""

    def taught(self, lineage: Lineage) -> bool:
        """Whether models of this lineage learned from this very topic."""
        return lineage.cluster_id == self.cluster_id and may_be_same_topic(lineage.topic_id, self.topic_id)


class Start(NamedTuple):
    """A model to start from, with its progress, and words for where it came from."""

    model: Model
    progress: Progress
    source: str

    def cautions(self) -> list[str]:
        """What whoever starts from here should know."""
        if not self.model.unsaved_keys or self.model.learned > self.progress.lineage.inherited:
            return []
        return [
            f"{self.source} was saved without its keyed samples, so a correction of one counts beside it: "
            "train the seed with --keep-samples"
        ]


def choose_start(entries: Sequence[Entry], log: LabeledLog, settings: Settings) -> Start:
    """Finds the start, logs its cautions, and only then sets damaged snapshots aside."""
    start, damaged = find_start(entries, log, settings)
    for entry in damaged:
        logger.warning("%s is damaged: it is kept, but not used", entry.store.describe(entry.id))
        entry.store.set_aside(entry.id)
    for caution in start.cautions():
        logger.warning(caution)
    return start


def find_start(entries: Sequence[Entry], log: LabeledLog, settings: Settings) -> tuple[Start, list[Entry]]:
    """Returns the start and the damaged snapshots that were passed over, and changes nothing."""
    damaged = [entry for entry in entries if entry.progress is None]
    for entry in _best_first(entries, log, settings):
        try:
            start = load_start(entry, settings)
            remedy = _RESTORE_OR_RELEARN
            break
        except Damaged:
            damaged.append(entry)
    else:
        # What a damaged snapshot held is unknown, so all that has left the topic counts as lost.
        start = new_start(log._replace(first=dict.fromkeys(log.first, 0)) if damaged else log, settings)
        remedy = _TRAIN_SEED
    with _refusing(start.source, remedy):
        start.model.encoder()
    _require_newest_lineage(start, damaged)
    _require_seed(start, settings)
    start = _follow_log(start, log, settings)
    return bridge_gap(start, log, settings), damaged


def _best_first(entries: Sequence[Entry], log: LabeledLog, settings: Settings) -> list[Entry]:
    """Sorts the snapshots by generation, then by whether they fit the topic, settings and seed, then by rank."""
    taught_as = teaching_digest(settings)
    seed = seed_digest(settings)
    ranked = []
    for entry in entries:
        if progress := entry.progress:
            lineage = progress.lineage
            fits = log.taught(lineage), lineage.teaching == taught_as, seed in ("", lineage.seed)
            if all(fits) or progress.learned or lineage.generation:  # An empty model is no reason to stop.
                ranked.append(((lineage.generation, fits, progress.rank), entry))
    ranked.sort(key=itemgetter(0), reverse=True)
    return [entry for _, entry in ranked]


def load_start(entry: Entry, settings: Settings) -> Start:
    source = entry.store.describe(entry.id)
    snapshot = entry.store.load(entry.id)
    if snapshot.progress is None:
        raise Damaged(f"{source} holds no offsets")
    with _refusing(source, _RESTORE_OR_RELEARN):
        return Start(Model.restore(snapshot.state, settings), snapshot.progress, source)


@contextmanager
def _refusing(source: str, remedy: str) -> Iterator[None]:
    """Adds to a model's fault where it came from, and what to do."""
    try:
        yield
    except Damaged as error:
        raise Damaged(f"cannot start from {source}: {error}") from None
    except SnapshotError as error:
        cause = error.cause if isinstance(error, LearnedOtherwise) else str(error).rstrip(".")
        raise SnapshotError(f"cannot start from {source}: {cause}. {remedy}") from None


def new_start(log: LabeledLog, settings: Settings) -> Start:
    """Starts from the seed if there is one, or else from an empty model."""
    lineage = Lineage(0, log.cluster_id, log.topic_id, teaching_digest(settings), seed_digest(settings))
    if not settings.snapshots.seed:
        return Start(Model(settings), Progress(lineage, log.first, log.first), "an empty model")
    source = f"the seed {settings.snapshots.seed}"
    seed = read_snapshot(settings.snapshots.seed)
    with _refusing(source, _TRAIN_SEED):
        model = Model.restore(seed.state, settings)
    if seed.progress and log.taught(seed.progress.lineage):  # A backup: it has read part of this topic.
        lineage = replace(seed.progress.lineage, seed=lineage.seed)
        return Start(model, replace(seed.progress, lineage=lineage), source)
    return onto_topic(Start(model, Progress(lineage, {}, {}), source), log)


def onto_topic(start: Start, log: LabeledLog) -> Start:
    """Keeps a model that learned elsewhere, and reads this topic from its beginning."""
    start.model.forget_positions()
    lineage = replace(
        start.progress.lineage,
        cluster_id=log.cluster_id,
        topic_id=log.topic_id,
        inherited=start.model.learned,
        skips=(),
    )
    return start._replace(progress=Progress(lineage, log.first, log.first))


def in_generation(generation: int, start: Start) -> Start:
    lineage = replace(start.progress.lineage, generation=generation)
    return start._replace(progress=replace(start.progress, lineage=lineage))


def teaching_digest(settings: Settings) -> str:
    return digest(teaching(settings.samples, settings.model))


def seed_digest(settings: Settings) -> str:
    if not settings.snapshots.seed:
        return ""
    try:
        with Path(settings.snapshots.seed).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise SnapshotError(
            f"cannot read {settings.snapshots.seed} ({error.strerror}): correct or remove snapshots.seed"
        ) from None


def _require_newest_lineage(start: Start, damaged: list[Entry]) -> None:
    for entry in damaged:
        if entry.progress and entry.progress.lineage.generation > start.progress.lineage.generation:
            raise SnapshotError(
                f"{entry.store.describe(entry.id)} is damaged and its lineage has no other snapshot. An "
                "older one could bring back labels that were undone: run `streamnb snapshots rewind` again"
            )


def _require_seed(start: Start, settings: Settings) -> None:
    if seed_digest(settings) not in ("", start.progress.lineage.seed):
        raise SnapshotError(
            f"{start.source} did not grow from the seed {settings.snapshots.seed}. Remove snapshots.seed "
            f"to keep that model, or run {RELEARN} to start again from the seed"
        )


def _follow_log(start: Start, log: LabeledLog, settings: Settings) -> Start:
    """Stops if the offsets belong to another log, unless the operator has accepted this very change."""
    progress = start.progress
    topic = settings.topics.labeled
    beyond = {p: offset for p, offset in progress.next.items() if offset > log.end.get(p, 0)}
    replaced = log.replaced(progress.marks) if log.taught(progress.lineage) else []
    if log.taught(progress.lineage) and not beyond and not replaced:
        return start
    change = _change(progress, log, beyond, replaced, topic)
    token = digest([progress.lineage, log.cluster_id, log.topic_id])
    if settings.snapshots.accept_new_topic != token:
        raise SnapshotError(
            f"cannot resume from {start.source}: {change}. To keep the model and read on, set "
            f'snapshots.accept_new_topic = "{token}". If the topic repeats labels that the model has '
            f"learned, that counts them twice: run {RELEARN} instead"
        )
    logger.warning("%s: keeping the model, as snapshots.accept_new_topic allows", change)
    if log.taught(progress.lineage):
        moved = _onto_changed_log(start, log, {*beyond, *replaced})
    else:
        moved = onto_topic(start, log)
    return in_generation(progress.lineage.generation + 1, moved)


def _change(progress: Progress, log: LabeledLog, beyond: Offsets, replaced: list[int], topic: str) -> str:
    """Says in words how the log differs from the one that the model learned from."""
    lineage = progress.lineage
    if lineage.cluster_id != log.cluster_id:
        return f"the model learned on cluster {lineage.cluster_id}, and this is cluster {log.cluster_id}"
    if not log.taught(lineage):
        return f"{topic} is a new topic (its id is {log.topic_id}, not {lineage.topic_id})"
    if not beyond:
        partition = min(replaced)
        return (
            f"{topic} has lost records and used their offsets again (offset {progress.marks[partition].offset} "
            f"of partition {partition} is not the record that the model learned)"
        )
    partition = min(beyond)
    return (
        f"{topic} is shorter than the model's offsets (partition {partition} ends at "
        f"{log.end.get(partition, 0)}, and the model had read to {beyond[partition]})"
    )


def _onto_changed_log(start: Start, log: LabeledLog, changed: set[int]) -> Start:
    """In the `changed` partitions, goes back to the first record that is newer than all that the model read."""
    progress = start.progress
    newer = log.first_newer({p: mark for p, mark in progress.marks.items() if p in changed})
    reached = {p: min(progress.next.get(p, 0), newer.get(p, end)) for p, end in log.end.items()}
    first = {p: min(progress.first.get(p, 0), offset) for p, offset in reached.items()}
    unchanged_to = log.end | {p: reached.get(p, 0) for p in changed}
    skips = tuple(
        skip._replace(last=min(skip.last, end - 1))
        for skip in progress.lineage.skips
        if skip.first < (end := unchanged_to.get(skip.partition, 0))
    )
    lineage = replace(progress.lineage, skips=skips)
    marks = {p: mark for p, mark in progress.marks.items() if p not in changed}
    return start._replace(progress=replace(progress, lineage=lineage, first=first, next=reached, marks=marks))


def bridge_gap(start: Start, log: LabeledLog, settings: Settings) -> Start:
    """Stops if retention took unread records, unless the operator has accepted this very gap."""
    if gone := gap_size(start.progress, log):
        cause = f"{gone:,} offsets of {settings.topics.labeled} that the model had not read are gone"
        require_accepted_gap(start, settings, f"cannot resume from {start.source}: {cause}. Bring a newer snapshot")
        logger.warning("%s: going on without them, as snapshots.accept_gap allows", cause)
    return past_gap(start, log)


def gap_size(progress: Progress, log: LabeledLog) -> int:
    """How many offsets retention took before the model read them."""
    return sum(progress.lineage.wanted(p, progress.next.get(p, 0), first) for p, first in log.first.items())


def require_accepted_gap(start: Start, settings: Settings, refusal: str) -> None:
    """Raises the `refusal`, with the token that accepts this gap, unless the settings have that token."""
    # Accepting a gap adds to `lost`, so the token never fits a later one.
    token = digest([start.progress.lineage, start.progress.lost])
    if settings.snapshots.accept_gap != token:
        raise SnapshotError(f'{refusal}, or set snapshots.accept_gap = "{token}" to go on without them')


def past_gap(start: Start, log: LabeledLog) -> Start:
    """Moves the start over what retention took, and counts that as lost."""
    progress = start.progress
    resumed = {p: max(progress.next.get(p, 0), first) for p, first in log.first.items()}
    return start._replace(progress=replace(progress, next=resumed, lost=progress.lost + gap_size(progress, log)))
