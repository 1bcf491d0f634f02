"""All that a model has learned, kept within its memory: statistics, names and remembered samples."""

from dataclasses import dataclass, field

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.model.budget import Budget
from streamnb.model.learning.fields import FieldNames, field_weights
from streamnb.model.learning.half_life import HalfLife
from streamnb.model.learning.keys import OUTCOMES, KeyedSamples, Stamps, Withdrawn
from streamnb.model.learning.pool import Pool, fingerprints
from streamnb.model.learning.provenance import origins_of, stamps_of, times_of
from streamnb.model.learning.ranges import Ranges
from streamnb.model.learning.recent import RecentSamples
from streamnb.model.rows import NOWHERE, RowLog, Rows, State, numbers_after, translate
from streamnb.model.saved import Saved
from streamnb.model.statistics.eviction import evict
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.statistics import Statistics, empty_moments
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.evidence import Numbers, Spellings, Tokens
from streamnb.samples.packed import Problem
from streamnb.samples.paths import KEY, WEIGHT
from streamnb.settings import Settings

CANCELLATION = 1e-6
"""A subtraction that leaves less than this share of a sum of squares has lost too many of its digits."""


@dataclass
class LearnResult:
    """What came of learning a batch."""

    learned: int
    problems: dict[int, Problem]
    keys: dict[str, int] = field(default_factory=dict)
    evicted: int = 0


class LearnedState:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.budget = Budget.of(settings.model.max_bytes)
        self.is_blended = settings.model.scoring == "auto"
        self.learned = 0
        self.classes: list[str] = []
        self._class_numbers: dict[str, int] = {}
        self.fields = FieldNames(self.budget.fields)
        self.evictions: list[Ints] = []
        """The fields that each eviction has kept since this was last emptied, for those who keep weights by field."""
        self.statistics = Statistics(settings.model)
        self.ranges = Ranges()
        self.pool = Pool(self.budget.pool)
        self.window = RecentSamples(self.budget.window)
        self.keyed = KeyedSamples(self.budget.keys)
        self.unsaved_keys = False
        self.clock = HalfLife(settings.model.half_life) if settings.model.half_life else None
        self._settled: Moments | None = None
        """Once there are keys: the moments of the samples that can no longer be withdrawn."""
        self._peaks = np.zeros((0, 0))
        self._evicted = 0
        """Tokens, since the last lesson."""

    @property
    def nbytes(self) -> int:
        parts = (self.statistics.counts, self.pool.log, self.window.log, self.keyed)
        covariances = self.statistics.moments.covariance_bytes
        return sum(part.nbytes for part in parts) + covariances + self.fields.nbytes(len(self.classes))

    def class_weights(self) -> dict[str, float]:
        weights = zip(self.classes, (self.statistics.scale * self.statistics.classes).tolist(), strict=True)
        return {name: weight for name, weight in sorted(weights, key=lambda item: (-item[1], item[0])) if weight}

    def rows_of(self, samples: Samples, labels: Int32s, *, share_columns: bool) -> Rows:
        """With `share_columns`, the caller promises not to change the tokens' columns."""
        starts, columns, hashes = samples.evidence.tokens
        numbers = samples.evidence.numbers
        fields, field_columns, is_same = self.fields.find(samples.plan.fields)
        if not (share_columns and is_same):
            columns = translate(columns[: starts[-1]], field_columns)
        numeric = translate(numbers.fields[: numbers.starts[-1]], fields)
        return Rows(
            Tokens(starts, columns, hashes), Numbers(numbers.starts, numeric, numbers.values), labels, samples.weights
        )

    def learn(self, samples: Samples, positions: Positions | None) -> LearnResult:
        labels, keys, problems = self._number_classes(samples)
        lesson = LearnResult(int(np.count_nonzero(labels != NOWHERE)), problems)
        self._admit_fields(samples, labels)
        rows = self.rows_of(samples, labels, share_columns=True)
        self.ranges.screen(rows, guard=self.is_blended)
        rows, epochs = self._age(rows, samples, positions)
        prints = fingerprints(rows, origins_of(samples, keys, positions, self.learned)) if self.is_blended else keys
        withdrawn = None
        if keys.any():
            stamps = stamps_of(samples, positions, self.keyed.newest)
            lesson.keys, withdrawn = self._resolve_keys(rows, keys, stamps, prints, epochs)
        self._add(rows, samples.evidence.spellings, keys, prints, epochs)
        if withdrawn:
            self._withdraw(withdrawn)
        self.learned += lesson.learned
        self._fit_in_memory()
        lesson.evicted = self._evicted
        self._evicted = 0
        return lesson

    def _resolve_keys(
        self, rows: Rows, keys: Hashes, stamps: Stamps, prints: Hashes, epochs: Floats
    ) -> tuple[dict[str, int], Withdrawn]:
        """Unlabels the rows that are not the latest of their key, and finds the samples that the others replace."""
        self._settled = self._settled or self.statistics.moments.copy()
        outcomes, overtaken, withdrawn = self.keyed.resolve(rows, keys, stamps, prints, epochs)
        rows.labels[overtaken] = NOWHERE
        self.window.withdraw(withdrawn.keys)
        return dict(zip(OUTCOMES, outcomes.tolist(), strict=True)), withdrawn

    def _add(self, rows: Rows, spellings: Spellings, keys: Hashes, prints: Hashes, epochs: Floats) -> None:
        self.statistics.add(rows, spellings)
        if self._settled:
            self._settled.add(rows._replace(labels=np.where(keys, np.int32(NOWHERE), rows.labels)))
        if self.is_blended:
            self.pool.offer(rows, prints, epochs)
            self.window.append(rows, keys)

    def _number_classes(self, samples: Samples) -> tuple[Int32s, Hashes, dict[int, Problem]]:
        """Each row's class and key. The rows of a class past the limit are refused."""
        if any(name not in self._class_numbers for name in samples.label_names):
            used = dict.fromkeys(samples.labels[samples.labels != NOWHERE].tolist())
            self._admit_classes([samples.label_names[label] for label in used])
        numbers = [self._class_numbers.get(name, NOWHERE) for name in samples.label_names]
        labels = translate(samples.labels, np.array(numbers, np.int32))
        keys = np.zeros(samples.size, np.uint64) if samples.keys is None else samples.keys.copy()
        if NOWHERE not in numbers:
            return labels, keys, dict(samples.problems)
        refused = (labels == NOWHERE) & (samples.labels != NOWHERE)
        keys[refused] = 0
        return labels, keys, samples.problems | dict.fromkeys(refused.nonzero()[0].tolist(), self.too_many_classes())

    def too_many_classes(self) -> Problem:
        limit = self.settings.model.max_classes
        return Problem(
            "too_many_classes",
            f"there would be over {limit:,} classes: check samples.label, or raise model.max_classes",
        )

    def _admit_classes(self, names: list[str]) -> None:
        for name in names:
            if name not in self._class_numbers and len(self.classes) < self.settings.model.max_classes:
                self._class_numbers[name] = len(self.classes)
                self.classes = [*self.classes, name]  # A new list: answers on their way hold the old one.
        self._make_room((), np.zeros(0))  # More classes leave room for fewer fields.

    def _admit_fields(self, samples: Samples, labels: Int32s) -> None:
        unknown = (self.fields.find(samples.plan.fields).numbers == NOWHERE) & (samples.evidence.last_rows > 0)
        if unknown.any() or len(self.fields) > self.fields.limit(len(self.classes)):
            self._make_room(samples.plan.fields, np.where(unknown, field_weights(samples, labels), 0))

    def _make_room(self, names: tuple[str, ...], candidates: Floats) -> None:
        before = self.statistics.counts.token_count
        dropped, admitted = self.fields.choose(self.statistics.field_weights(), candidates, len(self.classes))
        self.drop_fields(dropped)
        self._evicted += before - self.statistics.counts.token_count
        self.fields.admit([names[number] for number in admitted.nonzero()[0]])
        self._resize()

    def drop_fields(self, dropped: Flags) -> None:
        if not dropped.any():
            return
        kept = np.flatnonzero(~dropped)
        self.fields = self.fields.keep(kept)
        self.evictions.append(kept)
        for part in (self.statistics, self.ranges, self._settled):
            if part is not None:
                part.keep_fields(kept)
        for log in self._logs:
            log.renumber_fields(numbers_after(kept, dropped.size))
        self._peaks = np.full_like(self.statistics.moments.alone.squares, self._peaks.max(initial=0))

    @property
    def _logs(self) -> tuple[RowLog, ...]:
        return self.pool.log, self.window.log, self.keyed.log

    def _resize(self) -> None:
        shape = len(self.classes), len(self.fields.names)
        self.statistics.resize(*shape)
        self.ranges.resize(shape[1])
        self.pool.resize(self.classes)
        if self._settled:
            self._settled.resize(*shape)

    def _age(self, rows: Rows, samples: Samples, positions: Positions | None) -> tuple[Rows, Floats]:
        """Gives each row its stored weight, and its epoch."""
        if self.clock is None:
            return rows, np.zeros(rows.size)
        epochs = self.clock.advance(times_of(samples, positions), rows.labels != NOWHERE)
        self._follow(self.clock)
        return rows._replace(weights=rows.weights * np.exp2(epochs - self.clock.origin)), epochs

    def _follow(self, clock: HalfLife) -> None:
        if (factor := clock.rebase()) != 1:
            self.statistics.multiply(factor)
            self._peaks *= factor
            for log in self._logs:
                log["weights"][:] *= factor
            if self._settled:
                self._settled.multiply(factor)
        self.statistics.scale = clock.scale

    def _withdraw(self, withdrawn: Withdrawn) -> None:
        if withdrawn.rows.size == 0:
            return
        squares = self.statistics.moments.alone.squares
        self._peaks = np.maximum(padded(self._peaks, squares.shape), squares)
        self.statistics.remove(withdrawn.rows)
        if self._settled and (squares < CANCELLATION * self._peaks).any():
            self.statistics.moments = self._settled.copy()
            self._peaks = np.zeros((0, 0))
            self.statistics.moments.add(self.keyed.log.rows)
        if self.is_blended:
            self.pool.offer(withdrawn.rows, withdrawn.prints, withdrawn.epochs, -1.0)

    def _fit_in_memory(self) -> None:
        if self._settled and (forgotten := self.keyed.shed()) is not None:
            self._settled.add(forgotten)
        counts = self.statistics.counts
        if counts.nbytes > self.budget.tokens:
            self._evicted += evict(counts, self.budget.tokens, self.statistics.scale)

    def number_like(self, other: "LearnedState") -> tuple[Int32s, Int32s]:
        """Admits the other's fields and classes, and returns their numbers here."""
        self._admit_classes(other.classes)
        names = tuple(other.fields.names)
        unknown = self.fields.find(names).numbers == NOWHERE
        self._make_room(names, np.where(unknown, other.statistics.field_weights(), 0))
        classes = np.array([self._class_numbers[name] for name in other.classes], np.int32)
        return self.fields.find(names).numbers, classes

    def merge(self, other: "LearnedState", fields: Int32s, classes: Int32s) -> None:
        """Uses up `other`. Of a key that both remember, the later sample counts; among equals, the other's."""
        if self.clock and other.clock:
            self.clock.align(other.clock)
            self._follow(self.clock)
            other._follow(other.clock)
        factor = other.statistics.scale / self.statistics.scale
        if other.keyed.size or self._settled:
            self._settled = self._settled or self.statistics.moments.copy()
            self._settled.merge(other._settled or other.statistics.moments, fields, classes, factor)
        self.statistics.merge(other.statistics, fields, classes)
        self.ranges.merge(other.ranges, fields)
        self.pool.merge(other.pool, fields, classes, factor)
        self.window = RecentSamples(self.budget.window)
        self.learned += other.learned
        self.unsaved_keys |= other.unsaved_keys
        if other.keyed.size:
            for withdrawn in self.keyed.merge(other.keyed, fields, classes, factor):
                self._withdraw(withdrawn)
        self._fit_in_memory()

    def state(self, keep_samples: bool) -> State:
        if not keep_samples:
            self.statistics.counts.drop_withdrawn()
        state = {
            "learned": self.learned,
            "classes": self.classes,
            "fields": list(self.fields.names),
            "statistics": self.statistics.state(),
            "ranges": self.ranges.state(),
            "clock": self.clock and self.clock.state(),
            "unsaved_keys": self.unsaved_keys or (self.keyed.size > 0 and not keep_samples),
        }
        if keep_samples:
            state["samples"] = {
                "pool": self.pool.state(),
                "window": self.window.state(),
                "keyed": self.keyed.state(),
                "settled": self._settled and self._settled.state(),
                "peaks": self._peaks.copy(),
            }
        return state

    def load(self, saved: Saved) -> None:
        self.learned = saved.count("learned")
        self.classes = saved.value("classes", list[str])
        self._class_numbers = {name: number for number, name in enumerate(self.classes)}
        saved.require("classes", len(self._class_numbers) == len(self.classes), "a name repeats")
        # A field that was evicted may have left a hole, which no reader takes for a field.
        names = saved.value("fields", list[str | None])
        self.fields = FieldNames(self.budget.fields, [WEIGHT if name is None else name for name in names])
        shape = len(self.classes), len(names)
        saved.require("fields", len({*names} - {None}) == len(names) - names.count(None), "a name repeats")
        self.statistics.load(saved.part("statistics"), shape)
        self.ranges.load(saved.part("ranges"), shape[1])
        self._resize()
        if self.clock:
            self.clock.load(saved.part("clock"))
        if saved.has("samples"):
            self._load_samples(saved.part("samples"), shape)
        # Format 1 did not always say, and then the settings are all that can tell.
        has_key_path = not saved.has("samples") and self.settings.samples.key != KEY
        self.unsaved_keys = saved.value("unsaved_keys", bool) if saved.has("unsaved_keys") else has_key_path
        self._fit_in_memory()

    def _load_samples(self, saved: Saved, shape: tuple[int, int]) -> None:
        self.pool.load(saved.part("pool"), shape)
        self.window.load(saved.part("window"), shape)
        self.keyed.load(saved.part("keyed"), shape)
        self._peaks = saved.amounts("peaks", None, None).copy()
        fits = np.less_equal(self._peaks.shape, self.statistics.moments.alone.squares.shape).all()
        saved.require("peaks", fits, "it is larger than the moments")
        if saved.has("settled"):
            self._settled = empty_moments(self.settings.model)
            self._settled.load(saved.part("settled"), shape)
