"""A tape to samples: evidence in columns, with labels, weights and keys, all validated."""

import math
import reprlib
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamnb.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.samples import extraction, leaves
from streamnb.samples.captures import ABSENT, Capture, as_text
from streamnb.samples.cells import CHANNELS, VALUE, Evidence
from streamnb.samples.extraction import Extractor
from streamnb.samples.leaves import Flattener, Leaves
from streamnb.samples.routing import EXPLAIN, WEIGHT, Plan, Router
from streamnb.samples.slices import NULL, Slices
from streamnb.samples.tape import TOO_DEEP, Problem, Tape, tape_of
from streamnb.settings import Settings
from streamnb.settings.learning import MAX_EXPLAIN, Filter

MAX_WEIGHT = 1e9
MAX_LABEL = 256


class Positions(NamedTuple):
    """Where each record stood in its topic."""

    partitions: Ints
    offsets: Ints
    timestamps: Ints  # in milliseconds


@dataclass(slots=True)
class Samples:
    """One row for each row of the tape, whether it is usable or not."""

    size: int
    evidence: Evidence
    problems: dict[int, Problem]
    skipped: Flags
    """Tombstones and the rows that a filter passes over: they are no fault, and get no answer."""
    settings: Settings
    tape: Tape
    leaves: Leaves
    plan: Plan
    labels: Int32s = field(init=False)
    """An index into `label_names`, or -1 for a row that teaches nothing."""
    label_names: list[str] = field(init=False)
    weights: Floats = field(init=False)
    keys: Hashes | None = None
    """ABSENT for a row with none. A row with a key and no label retracts that key."""
    times: Floats | None = None
    """In milliseconds, or NaN, for samples that tell their own time."""
    explain: Ints | None = None

    def capture(self, name: str) -> Capture | None:
        """The values at a path that the settings name, if any row has it."""
        slot = self.plan.slots.get(name)
        return None if slot is None else Capture(self.tape.data, self.leaves, self.evidence.captured[slot])

    def json(self, name: str) -> Slices:
        if capture := self.capture(name):
            return capture.json()
        return Slices(self.tape.data[:0], np.zeros(self.size, np.int64), np.full(self.size, NULL))

    def ids(self) -> Slices:
        return self.json(self.settings.samples.id)

    def refuse(self, rows: Flags, problem: Problem) -> None:
        """A row keeps the first problem found in it."""
        for row in (rows & ~self.skipped).nonzero()[0].tolist():
            self.problems.setdefault(row, problem)

    def interpret(self, name: str, meaning: Callable[[Any], Any]) -> tuple[Int32s, list[Any]] | None:
        """Like `Capture.distinct`, but refuses the rows whose meaning is a Problem, and makes it None."""
        capture = self.capture(name)
        if capture is None:
            return None
        codes, meanings = capture.distinct(meaning)
        if any(type(found) is Problem for found in meanings):
            refused = np.array([type(found) is Problem for found in meanings])[codes] & ~self.skipped
            for row in refused.nonzero()[0].tolist():
                self.problems.setdefault(row, meanings[codes[row]])
        return codes, [None if type(found) is Problem else found for found in meanings]

    def numbers_at(self, name: str, meaning: Callable[[Any], Any], default: float) -> Floats | None:
        if found := self.interpret(name, meaning):
            return np.array([default if number is None else number for number in found[1]], float)[found[0]]
        return None


class Reader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._samples = settings, settings.samples
        blended = settings.model.scoring == "auto"
        self._router = Router(settings.samples, settings.predictions.echo)
        self._flattener = Flattener(self._samples.max_depth, self._samples.max_fields)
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

    def read(self, tape: Tape, *, labeled: bool) -> Samples:
        samples, faults = self._extract(tape)
        retracted = self._apply_filters(samples, labeled)
        self._refuse_faults(samples, faults)
        self._refuse_unlisted_categories(samples)
        if labeled:
            self._read_teaching(samples, retracted)
        else:
            self._read_request(samples)
        return samples

    def is_field(self, name: str) -> bool:
        return self._router.is_field(name)

    def _extract(self, tape: Tape) -> tuple[Samples, Any]:
        flat = self._flattener.flatten(tape)
        plan = self._router.plan(flat.names)
        evidence = self._extractor.extract(tape, flat, plan.routes, len(plan.slots))
        skipped = np.zeros(tape.size, np.bool_)
        if tape.tombstones:
            skipped[tape.tombstones] = True
        samples = Samples(tape.size, evidence, dict(tape.problems), skipped, self._settings, tape, flat.leaves, plan)
        return samples, flat.faults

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

    def _refuse_faults(self, samples: Samples, faults: Any) -> None:
        for row in faults.nonzero()[0].tolist():
            if not samples.skipped[row]:
                samples.problems.setdefault(row, _problem(faults[row], samples, row))

    def _hash_categories(self, name: str, values: list[Any]) -> Hashes:
        prefix = f"{self._samples.root}." if self._samples.root else ""
        tokens = self._extract(tape_of([{prefix + name: values_as_text(values)}]))[0].evidence.tokens
        return tokens.hashes[: tokens.starts[-1]]

    def _refuse_unlisted_categories(self, samples: Samples) -> None:
        for name, allowed in self._categories.items():
            if name in samples.plan.fields:
                starts, columns, hashes = samples.evidence.tokens
                column = samples.plan.fields.index(name) * CHANNELS + VALUE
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
        samples.labels, samples.label_names = _NO_LABEL.repeat(samples.size), []
        samples.weights = _UNIT_WEIGHT.repeat(samples.size)
        if self._samples.root:
            self._refuse_rootless(samples, ~samples.skipped)
        explain = samples.numbers_at(EXPLAIN, _explain, self._settings.predictions.explain)
        samples.explain = None if explain is None else explain.astype(np.int64)

    def _read_teaching(self, samples: Samples, retracted: Flags | None) -> None:
        weights = samples.numbers_at(WEIGHT, _weight, 1.0)
        samples.weights = _UNIT_WEIGHT.repeat(samples.size) if weights is None else weights
        if retracted is not None:
            samples.weights[retracted] = 0
        samples.times = samples.numbers_at(self._samples.time, _milliseconds, math.nan)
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
        codes, names = samples.interpret(self._samples.label, _label) or (np.zeros(samples.size, np.int32), [None])
        samples.label_names = [name for name in dict.fromkeys(names) if name]
        numbers = {name: number for number, name in enumerate(samples.label_names)}
        samples.labels = np.array([numbers.get(name, -1) for name in names], np.int32)[codes]
        if None in names:
            message = f"the sample has no {self._samples.label!r}: add it, or name the right field in samples.label"
            samples.refuse(teaches & (samples.labels < 0), Problem("no_label", message))


_NO_LABEL, _UNIT_WEIGHT = np.array([-1], np.int32), np.array([1.0])
_NO_FIELDS = Problem(
    "no_fields", "the sample has no field to learn from: add one, or check samples.ignore and samples.only"
)


def values_as_text(values: list[Any]) -> list[str]:
    return [value if isinstance(value, str) else as_text(value) for value in values]


def _matches(samples: Samples, conditions: Filter) -> Flags:
    matches = np.ones(samples.size, np.bool_)
    for name, wanted in conditions.items():
        allowed = {as_text(value) for value in (wanted if isinstance(wanted, list) else [wanted])}
        codes, texts = samples.interpret(name, _scalar_text) or (np.zeros(samples.size, np.int32), [None])
        matches &= np.array([text in allowed for text in texts], np.bool_)[codes]
    return matches


def _scalar_text(value: Any) -> str | None:
    return as_text(value) if isinstance(value, str | int | float) and value == value else None


def _label(value: Any) -> str | Problem | None:
    if isinstance(value, list | dict | bytes):
        return Problem("wrong_type", f"the label is {reprlib.repr(value)}: send one word or number")
    text = _scalar_text(value) or ""
    if len(text) > MAX_LABEL:
        return Problem("wrong_type", f"the label has over {MAX_LABEL} characters: check samples.label")
    return unicodedata.normalize("NFC", text) or None


def _number(value: Any) -> float | None:
    """None for a missing value, and infinity for one that is no number."""
    if value is None or value == "" or value != value:
        return None
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, float, strict=False)
    return math.inf


def _weight(value: Any) -> float | Problem | None:
    weight = _number(value)
    if weight is None or 0 <= weight <= MAX_WEIGHT:
        return weight
    return Problem("bad_weight", f"{WEIGHT} is {reprlib.repr(value)}: send a number from 0 to {MAX_WEIGHT:,.0f}")


def _explain(value: Any) -> float | Problem | None:
    count = 5 * value if isinstance(value, bool) else _number(value)
    if count is None or 0 <= count <= MAX_EXPLAIN:
        return count
    return Problem("wrong_type", f"{EXPLAIN} is {reprlib.repr(value)}: send a number from 0 to {MAX_EXPLAIN}")


def _milliseconds(value: Any) -> float | Problem | None:
    time = _number(value)
    if time is None or abs(time) < 1e15:
        return time if time is None or time > 1e11 else 1000 * time
    with suppress(msgspec.ValidationError):
        moment = msgspec.convert(value, datetime)
        return 1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Problem("wrong_type", f"the time is {reprlib.repr(value)}: send Unix seconds or RFC 3339 text")


def _unlisted(name: str, value: str | None) -> Problem:
    return Problem("wrong_type", f"{reprlib.repr(value)} is not a category of {name!r}: list it in samples.fields")


_FAULTS = {
    leaves.NOT_AN_OBJECT: Problem("not_an_object", "the sample is not an object: send named fields in {}"),
    leaves.TOO_DEEP: TOO_DEEP,
    leaves.TOO_MANY_FIELDS: Problem(
        "too_many_fields", "the sample has too many fields: send fewer, or raise samples.max_fields"
    ),
    leaves.BAD_NAME: Problem(
        "wrong_type", f"a field's name is not text of at most {leaves.MAX_NAME:,} bytes: rename it"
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
