"""All that a model has learned, and the order of the steps by which it learns a batch."""

from dataclasses import dataclass, field

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s
from streamnb.model.budget import COVERED_BYTES, Budget, working_copies
from streamnb.model.learning.classes import Classes
from streamnb.model.learning.corrections import Corrections
from streamnb.model.learning.fields import Fields, field_weights
from streamnb.model.learning.half_life import HalfLife
from streamnb.model.learning.keys import Withdrawn
from streamnb.model.learning.pool import Pool, fingerprints_of, with_labels
from streamnb.model.learning.provenance import Identities, origins_of, places_of, stamps_of, times_of
from streamnb.model.learning.ranges import SETTLED, Ranges
from streamnb.model.learning.recent import RecentSamples
from streamnb.model.learning.row_log import RowLog
from streamnb.model.learning.tally import Tally
from streamnb.model.learning.unchanged import with_unchanged
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape, translate
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.eviction import evict
from streamnb.model.statistics.units import TINY, units_of
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.channels import VALUE, by_field
from streamnb.samples.labels import as_spelt_in
from streamnb.samples.packed import Problem
from streamnb.settings import ModelSettings

_COVERED_KEYS = Budget.of(COVERED_BYTES).keys


@dataclass
class LearnResult:
    """What a change to the learned state came to."""

    learned: int = 0
    problems: dict[int, Problem] = field(default_factory=dict)
    keys: dict[str, int] = field(default_factory=dict)
    """How many keyed samples had each outcome."""
    evicted: int = 0
    """How many tokens made way."""
    overturned: float = 0
    """How many samples were retracted or got another label. A heavy one counts as several."""
    kept: list[Kept] = field(default_factory=list)
    """For each time that classes or fields went, those that stayed."""


class LearnedState:
    """The statistics, the numbering of their classes and fields, and the samples that are kept beside them."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.budget = Budget.of(settings.max_bytes)
        self.is_auto = settings.scoring == "auto"
        """Whether it keeps samples for tuning."""
        self.follows_drift = self.is_auto and settings.drift == "auto"
        self.learned = 0
        self.classes = Classes(settings.max_classes)
        self.fields = Fields(self.budget.fields)
        self.statistics = Statistics(settings)
        self.ranges = Ranges()
        self.half_life = HalfLife(settings.half_life) if settings.half_life else None
        self.pool = Pool(self.budget.pool)
        self.recent = RecentSamples(self.statistics, self.budget.recent)
        self.corrections = Corrections(self.statistics, self.budget.keys)
        self.unsaved_keys = False
        """Whether it learned keyed samples, and was then saved without them."""
        self._tally = Tally()
        self.fitted_count_bytes = 0
        """What the last fit's copy of the token counts took, which is the best guess at the next one's."""

    @property
    def shape(self) -> Shape:
        return Shape(len(self.classes), len(self.fields))

    @property
    def nbytes(self) -> int:
        parts = (self.statistics, self.pool.log, self.recent.log, self.corrections.keyed)
        return sum(part.nbytes for part in parts) + self.fields.nbytes(len(self.classes))

    def class_weights(self) -> dict[str, float]:
        """The weight of each class that has samples, the commonest first."""
        weights = zip(self.classes.names, self.statistics.class_weights().tolist(), strict=True)
        return {name: weight for name, weight in sorted(weights, key=lambda item: (-item[1], item[0])) if weight}

    def counters(self) -> Flags:
        """[fields] whether each is a row number or a clock."""
        statistics = self.statistics
        totals = statistics.counts.totals
        spreads = statistics.moments.by_field(units_of(statistics.moments).spreads)
        # Only the whole numbers that may be codes are counted one by one.
        coded_share = by_field(totals.tokens)[:, VALUE].sum(axis=1) / np.maximum(totals.samples.sum(axis=1), TINY)
        codes = coded_share * self.ranges.counts
        return self.ranges.counters(spreads, (codes - by_field(totals.distinct)[:, VALUE]) / np.maximum(codes, SETTLED))

    def learn(self, samples: Samples, positions: Positions | None, *, in_order: bool) -> LearnResult:
        """Unless they are `in_order`, the order of the samples only says which is the latest of a key."""
        result = LearnResult(problems=dict(samples.problems))
        labels, keys = self._admit_classes(samples, result)
        self._admit_fields(samples, labels, result)
        rows = self._rows_of(samples, labels, keys)
        result.learned = int(np.count_nonzero(rows.is_labeled))
        serials = self.learned + np.cumsum(rows.is_labeled) - 1
        self.ranges.widen(rows, in_order=in_order)
        rows, epochs = self._age(rows, samples, positions)
        places = places_of(positions, serials) if in_order else None
        identities = Identities(keys, self._fingerprints(rows, samples, keys, places), epochs)
        withdrawn = self._resolve(rows, identities, samples, positions, result)
        self._add(rows, identities)
        if self.follows_drift:
            is_timed = in_order or samples.times is not None
            stamps = stamps_of(samples, positions, self.recent.newest) if is_timed else None
            self.recent.follow(rows, identities, withdrawn, stamps, serials)
        if withdrawn:
            self._withdraw(withdrawn)
            usual = max(self.statistics.total_weight() / max(self.learned, 1), 1) / self.statistics.decay
            result.overturned = withdrawn.overturned(with_labels(keys, rows.labels), usual)
        self.learned += result.learned
        self._drop_empty_classes(result)
        self._make_room_for_copies()
        result.evicted += self._fit_in_memory()
        return result

    def _admit_classes(self, samples: Samples, result: LearnResult) -> tuple[Int32s, Hashes]:
        """Returns each row's class and key. The rows of a class past the limit get a problem instead."""
        if not self.classes.knows(samples.label_names):
            used = dict.fromkeys(samples.labels[samples.labels != NOWHERE].tolist())
            self.classes.admit(samples.label_names[label] for label in used)
            self._make_room((), np.zeros(0), result)  # More classes leave room for fewer fields.
        labels = translate(samples.labels, self.classes.find(samples.label_names))
        keys = np.zeros(samples.size, np.uint64) if samples.keys is None else samples.keys.copy()
        if not self.classes.knows(samples.label_names):
            refused = np.flatnonzero((labels == NOWHERE) & (samples.labels != NOWHERE))
            keys[refused] = 0
            result.problems |= dict.fromkeys(refused.tolist(), self.classes.too_many)
        return labels, keys

    def _admit_fields(self, samples: Samples, labels: Int32s, result: LearnResult) -> None:
        is_new = (self.fields.find(samples.plan.fields).fields == NOWHERE) & (samples.evidence.last_rows > 0)
        if is_new.any() or len(self.fields) > self.fields.limit(len(self.classes)):
            self._make_room(samples.plan.fields, np.where(is_new, field_weights(samples, labels), 0), result)

    def _rows_of(self, samples: Samples, labels: Int32s, keys: Hashes) -> Rows:
        rows = self.fields.rows_of(samples, labels)
        if not samples.unchanged.size:
            return rows
        places, fields = samples.unchanged.T
        unchanged = np.column_stack([places, self.fields.find(samples.plan.fields).fields[fields]])
        return with_unchanged(rows, keys, unchanged, self.corrections.keyed)

    def _make_room(self, names: tuple[str, ...], candidates: Floats, result: LearnResult) -> None:
        """Admits those of `names` whose weight in `candidates` earns a place, and evicts the fields that lose one."""
        is_evicted, is_admitted = self.fields.choose(self.statistics.field_weights(), candidates, len(self.classes))
        self.evict_fields(is_evicted, result)
        self.fields.admit([names[number] for number in is_admitted.nonzero()[0]])
        self._resize()

    def evict_fields(self, is_evicted: Flags, result: LearnResult) -> None:
        if is_evicted.any():
            tokens_before = self.statistics.counts.token_count
            self._keep(Kept(np.arange(len(self.classes)), np.flatnonzero(~is_evicted)), result)
            result.evicted += tokens_before - self.statistics.counts.token_count

    def _drop_empty_classes(self, result: LearnResult) -> None:
        weights = self.statistics.classes.weights
        if not weights.all():
            self._keep(Kept(weights.nonzero()[0], np.arange(len(self.fields))), result)

    def _keep(self, kept: Kept, result: LearnResult) -> None:
        """Forgets the other classes and fields everywhere, and notes that in `result`."""
        renumbering = kept.renumbering(self.shape)
        sized = kept.within(self.statistics.shape)  # New classes get their room only once fields have made way.
        self.classes = self.classes.only(kept.classes)
        self.fields = self.fields.only(kept.fields)
        for log in self._logs:
            log.renumber(renumbering)
        for part in (self.statistics, self.ranges, self.corrections, self.pool):
            part.reindex(sized)
        result.kept.append(kept)

    @property
    def _logs(self) -> tuple[RowLog, ...]:
        return self.pool.log, self.recent.log, self.corrections.keyed.log

    def _resize(self) -> None:
        self.statistics.resize(self.shape)
        self.corrections.resize(self.shape)
        self.ranges.resize(len(self.fields))
        self.pool.resize(self.classes.names)

    def _age(self, rows: Rows, samples: Samples, positions: Positions | None) -> tuple[Rows, Floats]:
        """Gives each row its stored weight, and its epoch."""
        if self.half_life is None:
            return rows, np.zeros(rows.size)
        epochs = self.half_life.advance(times_of(samples, positions), rows.is_labeled)
        self._decay(self.half_life)
        return rows._replace(weights=rows.weights * np.exp2(epochs - self.half_life.origin)), epochs

    def _decay(self, half_life: HalfLife) -> None:
        """Brings what a stored weight is worth up to the half-life's time."""
        if (factor := half_life.rebase()) != 1:
            self.statistics.scale(factor)
            self.corrections.scale(factor)
            for log in self._logs:
                log["weights"][:] *= factor
        self.statistics.decay = half_life.decay

    def _fingerprints(self, rows: Rows, samples: Samples, keys: Hashes, places: Hashes | None) -> Hashes:
        if not self.is_auto:
            return keys  # Only the pool and the recent samples read them.
        if places is None:
            places = self._tally.places(rows, is_wanted=origins_of(samples, keys, np.zeros_like(keys)) == 0)
        return fingerprints_of(rows, origins_of(samples, keys, places))

    def _resolve(
        self, rows: Rows, identities: Identities, samples: Samples, positions: Positions | None, result: LearnResult
    ) -> Withdrawn | None:
        """Unlabels the rows that are not the latest of their key, and returns the samples that the others replace."""
        if not identities.keys.any():
            return None
        stamps = stamps_of(samples, positions, self.corrections.keyed.newest)
        result.keys, _, withdrawn = self.corrections.resolve(rows, identities, stamps)
        return withdrawn

    def _add(self, rows: Rows, identities: Identities) -> None:
        self.statistics.add(rows)
        self.corrections.settle_unkeyed(rows, identities.keys)
        if self.is_auto:
            self.pool.offer(rows, identities.fingerprints, identities.epochs)

    def _withdraw(self, withdrawn: Withdrawn) -> None:
        rows, identities = withdrawn
        if rows.size:
            self.corrections.withdraw(rows)
            if self.is_auto:
                self.pool.offer(rows, identities.fingerprints, identities.epochs, sign=-1.0)

    def _make_room_for_copies(self) -> None:
        """Sheds keys if a large model is so full that the working copies of fits and answers would not fit in it."""
        keys = self.corrections.keyed.nbytes
        if keys > _COVERED_KEYS:
            samples = self.pool.log.nbytes + self.recent.log.nbytes
            copies = working_copies(self.statistics.dense_bytes, samples, self.fitted_count_bytes)
            self.corrections.shed(self.budget.room_for_keys(self.nbytes - keys, copies))

    def _fit_in_memory(self) -> int:
        """Sheds keys and tokens that are past their share of memory. Returns how many tokens."""
        budget = self.budget
        if self.statistics.vectors.spaces:
            budget = budget.beside_vectors(self.statistics.vectors.nbytes, self.pool.borrowed_bytes)
        self.corrections.shed(budget.keys)
        if self.statistics.counts.nbytes <= budget.tokens:
            return 0
        return evict(self.statistics.counts, budget.tokens, self.statistics.decay)

    def admit_all_of(self, other: "LearnedState", result: LearnResult) -> Renumbering:
        """Makes room for the other's classes and fields, before a merge."""
        classes = as_spelt_in(self.classes.names, other.classes.names)
        self.classes.admit(classes)
        self._make_room((), np.zeros(0), result)
        names = tuple(other.fields.names)
        is_new = self.fields.find(names).fields == NOWHERE
        self._make_room(names, np.where(is_new, other.statistics.field_weights(), 0), result)
        return Renumbering(self.classes.find(classes), self.fields.find(names).fields)

    def merge(self, other: "LearnedState", renumbering: Renumbering) -> LearnResult:
        """Adds `other`, and uses it up. Of a key that both have, the later sample counts; among equals, the other's."""
        if self.half_life and other.half_life:
            self.half_life.align(other.half_life)
            self._decay(self.half_life)
            other._decay(other.half_life)
        renumbering = renumbering._replace(factor=other.statistics.decay / self.statistics.decay)
        self.corrections.merge_settled(other.corrections, renumbering)
        self.statistics.merge(other.statistics, renumbering)
        self.ranges.merge(other.ranges, renumbering.fields)
        self.pool.merge(other.pool, renumbering)
        self.recent = RecentSamples(self.statistics, self.budget.recent)
        self.learned += other.learned
        self.unsaved_keys |= other.unsaved_keys
        if other.corrections.keyed.size:
            for withdrawn in self.corrections.keyed.merge(other.corrections.keyed, renumbering):
                self._withdraw(withdrawn)
        result = LearnResult()
        self._drop_empty_classes(result)
        self._fit_in_memory()
        return result

    def state(self, keep_samples: bool) -> State:
        state = {
            "count": self.learned,
            "classes": self.classes.names,
            "fields": list(self.fields.names),
            "statistics": self.statistics.state(),
            "ranges": self.ranges.state(),
            "half_life": self.half_life and self.half_life.state(),
            "unsaved_keys": self.unsaved_keys or (self.corrections.keyed.size > 0 and not keep_samples),
        }
        if keep_samples:
            state["samples"] = {
                "pool": self.pool.state(),
                "recent": self.recent.state(),
                "corrections": self.corrections.state(),
            }
        return state

    def load(self, saved: Saved) -> None:
        self.learned = saved.count("count")
        self.unsaved_keys = saved.value("unsaved_keys", bool)
        self.classes = Classes(self.settings.max_classes, saved.names("classes"))
        self.fields = Fields(self.budget.fields, saved.names("fields"))
        self.statistics.load(saved.part("statistics"), self.shape)
        self.ranges.load(saved.part("ranges"), len(self.fields))
        self._resize()
        if self.half_life:
            self.half_life.load(saved.part("half_life"))
        if saved.has("samples"):
            samples = saved.part("samples")
            self.pool.load(samples.part("pool"), self.shape)
            if self.follows_drift:
                self.recent.load(samples.part("recent"), self.shape)
            self.corrections.load(samples.part("corrections"), self.shape)
        self._fit_in_memory()
