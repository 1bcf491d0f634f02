"""A tape to samples: evidence in columns, with labels, weights and keys, all validated."""

import math
import reprlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamnb.arrays.jit import Bytes, Flags, Hashes
from streamnb.samples import extraction, flatten
from streamnb.samples.batch import Samples
from streamnb.samples.capture import ABSENT, as_text
from streamnb.samples.channels import VALUE, column_of
from streamnb.samples.extraction import Extractor
from streamnb.samples.flatten import PART_BYTES, SMALL_PART_BYTES, Flat, Flattener
from streamnb.samples.packed import NESTED_TOO_DEEPLY, PackedRows, Problem, pack_rows
from streamnb.samples.paths import EXPLAIN, WEIGHT, Router
from streamnb.samples.reserved import read_explain, read_label, read_milliseconds, read_scalar_text, read_weight
from streamnb.settings import Settings
from streamnb.settings.learning import Filter


class SampleReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._samples = settings.samples
        blended = settings.model.scoring == "auto"
        self._router = Router(settings.samples, settings.predictions.echo)
        may_ignore = bool(self._samples.ignore or self._samples.only or self._samples.root)
        self._flattener = Flattener(self._samples.max_depth, self._samples.max_fields, may_ignore=may_ignore)
        self._extractor = Extractor(
            blended=blended,
            distinct=blended or settings.model.text in ("binary", "bernoulli"),
            max_fields=self._samples.max_fields,
        )
        self._categories = {
            name: self._hash_categories(name, kind)
            for name, kind in self._samples.fields.items()
            if isinstance(kind, list)
        }

    def read(self, packed: PackedRows, *, labeled: bool, is_tight: Callable[[], bool] = bool) -> Iterator[Samples]:
        """The tape's rows in order, in as many batches as it takes to bound the memory of each.

        A batch can take 30 times its bytes, so batches are small while memory `is_tight`.
        """
        rest: PackedRows | None = packed
        while rest:
            must_be_small = rest.data.size > SMALL_PART_BYTES and is_tight()
            flat = self._flattener.flatten(rest, SMALL_PART_BYTES if must_be_small else PART_BYTES)
            rest = flat.rest
            yield self._validated(flat, labeled)

    def _validated(self, flat: Flat, labeled: bool) -> Samples:
        samples = self._extract(flat)
        retracted = self._apply_filters(samples, labeled)
        self._refuse_faults(samples, flat.faults)
        self._refuse_unlisted_categories(samples)
        if labeled:
            self._read_teaching(samples, retracted)
        else:
            self._read_request(samples)
        return samples

    def _extract(self, flat: Flat) -> Samples:
        packed = flat.packed
        plan = self._router.plan(flat.names)
        evidence = self._extractor.extract(flat, plan.routes, len(plan.slots))
        skipped = np.zeros(packed.size, np.bool_)
        if packed.tombstones:
            skipped[packed.tombstones] = True
        return Samples(packed.size, evidence, dict(packed.problems), skipped, self._settings, packed, flat.leaves, plan)

    def _apply_filters(self, samples: Samples, labeled: bool) -> Flags | None:
        """Skips what is not for this topic's job, and returns the rows that retract their key."""
        wanted = self._samples.labeled_when if labeled else self._samples.unlabeled_when
        retracted = _matches(samples, self._samples.retract_when) if self._samples.retract_when else None
        if wanted:
            readable = np.diff(samples.leaves.row_starts) > 0
            samples.skipped |= readable & ~_matches(samples, wanted)
        if retracted is not None:
            samples.skipped[retracted] = not labeled
        return retracted

    def _refuse_faults(self, samples: Samples, faults: Bytes) -> None:
        for row in faults.nonzero()[0].tolist():
            if not samples.skipped[row]:
                samples.problems.setdefault(row, _problem(faults[row], samples, row))

    def _hash_categories(self, name: str, values: list[Any]) -> Hashes:
        prefix = f"{self._samples.root}." if self._samples.root else ""
        tokens = self._extract(self._flattener.flatten(pack_rows([{prefix + name: _as_texts(values)}]))).evidence.tokens
        return tokens.hashes[: tokens.starts[-1]]

    def _refuse_unlisted_categories(self, samples: Samples) -> None:
        for name, allowed in self._categories.items():
            if name in samples.plan.fields:
                starts, columns, hashes = samples.evidence.tokens
                column = column_of(samples.plan.fields.index(name), VALUE)
                tokens = (columns[: starts[-1]] == column).nonzero()[0]
                tokens = tokens[~np.isin(hashes[tokens], allowed)]
                rows = (starts.searchsorted(tokens, "right") - 1).tolist()
                for row, value in zip(rows, samples.evidence.spellings.of_each(tokens), strict=True):
                    if not samples.skipped[row]:
                        samples.problems.setdefault(row, _unlisted(name, value))

    def _refuse_rootless(self, samples: Samples, expected: Flags) -> None:
        if self._samples.root:
            root = samples.capture(self._router.root)
            message = f"the message has nothing at {self._samples.root!r}: check samples.root"
            samples.refuse(expected & (root.found < 0 if root else True), Problem("no_root", message))

    def _read_request(self, samples: Samples) -> None:
        samples.labels = _NO_LABEL.repeat(samples.size)
        samples.label_names = []
        samples.weights = _UNIT_WEIGHT.repeat(samples.size)
        if self._samples.root:
            self._refuse_rootless(samples, ~samples.skipped)
        explain = samples.numbers_at(EXPLAIN, read_explain, self._settings.predictions.explain)
        samples.explain = None if explain is None else explain.astype(np.int64)

    def _read_teaching(self, samples: Samples, retracted: Flags | None) -> None:
        weights = samples.numbers_at(WEIGHT, read_weight, 1.0)
        samples.weights = _UNIT_WEIGHT.repeat(samples.size) if weights is None else weights
        if retracted is not None:
            samples.weights[retracted] = 0
        samples.times = samples.numbers_at(self._samples.time, read_milliseconds, math.nan)
        samples.read_at = 1000 * time.time()
        samples.keys = self._keys(samples)
        teaches = samples.weights > 0
        self._refuse_rootless(samples, teaches)
        self._read_labels(samples, teaches)
        samples.refuse(teaches & (samples.evidence.field_counts == 0), _NO_FIELDS)
        samples.skipped |= ~teaches if samples.keys is None else ~teaches & (samples.keys == ABSENT)
        unusable = samples.skipped.copy()
        unusable[list(samples.problems)] = True
        samples.skipped[list(samples.problems)] = False
        samples.labels[unusable | ~teaches] = -1
        if samples.keys is not None:
            samples.keys[unusable] = ABSENT

    def _keys(self, samples: Samples) -> Hashes | None:
        keys = None
        for capture in filter(None, map(samples.capture, self._router.keys)):
            keys = capture.hashes() if keys is None else np.where(keys == ABSENT, capture.hashes(), keys)
        return keys

    def _read_labels(self, samples: Samples, teaches: Flags) -> None:
        codes, names = samples.interpret(self._samples.label, read_label) or (np.zeros(samples.size, np.int32), [None])
        samples.label_names = [name for name in dict.fromkeys(names) if name]
        numbers = {name: number for number, name in enumerate(samples.label_names)}
        samples.labels = np.array([numbers.get(name, -1) for name in names], np.int32)[codes]
        if None in names:
            message = f"the sample has no {self._samples.label!r}: add it, or name the right field in samples.label"
            samples.refuse(teaches & (samples.labels < 0), Problem("no_label", message))


_NO_LABEL = np.array([-1], np.int32)
_UNIT_WEIGHT = np.array([1.0])
_NO_FIELDS = Problem(
    "no_fields", "the sample has no field to learn from: add one, or check samples.ignore and samples.only"
)


def _as_texts(values: list[Any]) -> list[str]:
    return [value if isinstance(value, str) else as_text(value) for value in values]


def _matches(samples: Samples, conditions: Filter) -> Flags:
    matches = np.ones(samples.size, np.bool_)
    for name, wanted in conditions.items():
        allowed = {as_text(value) for value in (wanted if isinstance(wanted, list) else [wanted])}
        codes, texts = samples.interpret(name, read_scalar_text) or (np.zeros(samples.size, np.int32), [None])
        matches &= np.array([text in allowed for text in texts], np.bool_)[codes]
    return matches


def _unlisted(name: str, value: str | None) -> Problem:
    return Problem("wrong_type", f"{reprlib.repr(value)} is not a category of {name!r}: list it in samples.fields")


_FAULTS = {
    flatten.NOT_AN_OBJECT: Problem("not_an_object", "the sample is not an object: send named fields in {}"),
    flatten.TOO_DEEP: NESTED_TOO_DEEPLY,
    flatten.TOO_MANY_FIELDS: Problem(
        "too_many_fields", "the sample has too many fields: send fewer, or raise samples.max_fields"
    ),
    flatten.BAD_NAME: Problem(
        "wrong_type", f"a field's name is not text of at most {flatten.MAX_NAME:,} bytes: rename it"
    ),
}


def _problem(fault: int, samples: Samples, row: int) -> Problem:
    if fault in _FAULTS:
        return _FAULTS[fault]
    name = samples.plan.fields[samples.evidence.faulty_fields[row]]
    if fault == extraction.REPEATED_FIELD:
        return Problem("wrong_type", f"the field {name!r} has more than one value: send it once")
    return Problem(
        "wrong_type", f"the field {name!r} is declared a number and is not: mend it, or change samples.fields"
    )
