"""Answers as JSON. A kernel writes them, from pieces that msgspec has escaped."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Bytes, Flags, Floats, Int32s, Ints, copy_bytes, inlined, kernel
from streamnb.arrays.numerals import write_digits
from streamnb.arrays.slices import NULL, Slices
from streamnb.model.answers.decisions import REASONS, Answers
from streamnb.model.rows import NOWHERE
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.paths import FROM_TOP

DECIMALS = 6

_OPEN_ID, _LABEL, _NULL, _CONFIDENCE, _PROBABILITIES, _LEARNED, _REF, _FIRST_REASON = range(8)
_FIRST_CLASS = _FIRST_REASON + len(REASONS)
_FIXED_BYTES = 192
"""More than a prediction takes, without its id, class names, probabilities and extras."""

MAX_BATCH_BYTES = 8 * 2**20
"""About the most that one batch's answers may take. A request of a few bytes can ask for a long answer."""

_CAUSE_BYTES = 400
"""What one item of an explanation takes as objects, beside its field's name."""

_encoder = msgspec.json.Encoder()
_NO_SLICES = Slices.of([])
_NO_POSITIONS = np.empty(0, np.int64)


def encode_answers(samples: Samples, answers: Answers, positions: Positions | None = None) -> Slices:
    """One prediction for each row that was not skipped. They lie in order, each followed by a line feed."""
    pieces = _pieces(tuple(answers.classes))
    ids = samples.ids()
    extras = _extras(samples, answers)
    named = _named_bytes(pieces, answers.ranked.shape[1])
    room = answers.size * (_FIXED_BYTES + named) + ids.data.size + extras.data.size
    out = Slices(np.empty(room, np.uint8), np.empty(answers.size, np.int64), np.empty(answers.size, np.int64))
    partitions, offsets = positions[:2] if positions else (_NO_POSITIONS, _NO_POSITIONS)
    columns = answers.labels, answers.confidence, answers.reasons, answers.ranked, answers.shares
    end = _write(pieces, ids, extras, samples.skipped, *columns, answers.learned, partitions, offsets, out)
    return out._replace(data=out.data[:end])


def affordable_batches(samples: Samples, classes: list[str], max_rows: Callable[[], float]) -> Iterator[Samples]:
    """The requests in order, in batches of up to `max_rows()` whose answers fit in MAX_BATCH_BYTES."""
    settings = samples.settings.predictions
    first = 0
    usual = _FIXED_BYTES + _named_bytes(_pieces(tuple(classes)), min(settings.top, len(classes)))
    is_plain = samples.explain is None and not settings.explain
    if is_plain and samples.size <= min(MAX_BATCH_BYTES // usual, max_rows()):
        yield samples
        return
    causes = np.minimum(settings.explain if samples.explain is None else samples.explain, _evidence_counts(samples))
    longest_name = max(map(len, samples.plan.fields), default=0)
    ends = np.cumsum(usual + causes * (_CAUSE_BYTES + longest_name))
    while first < samples.size or not first:
        affordable = int(ends.searchsorted(ends[first] + MAX_BATCH_BYTES)) if samples.size else 0
        stop = int(min(affordable, first + max_rows()))
        yield samples if stop - first == samples.size else samples.take(np.arange(first, stop))
        first = max(stop, 1)


def _evidence_counts(samples: Samples) -> Ints:
    counts: Ints = np.diff(samples.evidence.tokens.starts) + np.diff(samples.evidence.numbers.starts) + 1
    return counts


def _named_bytes(pieces: Slices, ranks: int) -> int:
    """The most that an answer's label and probabilities can take."""
    return (ranks + 1) * (int(pieces.lengths[_FIRST_CLASS:].max(initial=0)) + DECIMALS + 4)


@lru_cache(maxsize=8)
def _pieces(classes: tuple[str, ...]) -> Slices:
    fixed = [b'"id":', b'"label":', b"null", b',"confidence":', b',"probabilities":{', b'},"learned":', b',"_ref":"']
    reasons = [b',"reason":' + _encoder.encode(reason) if reason else b"" for reason in REASONS]
    return Slices.of([*fixed, *reasons, *map(_encoder.encode, classes)])


def _extras(samples: Samples, answers: Answers) -> Slices:
    """For each row, a JSON object of the members that most predictions lack; or no rows at all."""
    echoed = [(name, capture) for name in samples.settings.predictions.echo if (capture := samples.capture(name))]
    if not (echoed or answers.explanations or samples.problems):
        return _NO_SLICES
    extras: list[dict[str, Any]] = [{} for _ in range(samples.size)] if echoed else [{}] * samples.size
    for name, capture in echoed:
        for extra, value in zip(extras, capture.values(), strict=True):
            if value is not None:
                extra[name.removeprefix(FROM_TOP)] = value
    for row, explanation in answers.explanations.items():
        extras[row] = extras[row] | {"explanation": explanation}
    for row, problem in samples.problems.items():
        extras[row] = extras[row] | {"error": problem.message}
    return Slices.lines(_encoder.encode_lines(extras))


@inlined
def _put(text: Bytes, to: int, source: Slices, index: int) -> int:
    return copy_bytes(text, to, source.data, source.starts[index], source.lengths[index])


@inlined
def _put_byte(text: Bytes, to: int, byte: int) -> int:
    text[np.uint64(to)] = byte
    return to + 1


@inlined
def _put_probability(text: Bytes, to: int, probability: float) -> int:
    millionths = np.uint64(probability * 10**DECIMALS + 0.5 if 0 <= probability < 2 else 0)  # It has just so much room.
    end = write_digits(text, to + 1, millionths, DECIMALS + 1)
    text[to] = text[to + 1]
    text[to + 1] = ord(".")
    while end > to + 3 and text[end - 1] == ord("0"):
        end -= 1
    return end


@kernel
def _write(
    pieces: Slices,
    ids: Slices,
    extras: Slices,
    skipped: Flags,
    labels: Int32s,
    confidence: Floats,
    reasons: Bytes,
    ranked: Int32s,
    shares: Floats,
    learned: int,
    partitions: Ints,
    offsets: Ints,
    out: Slices,
) -> int:
    text = out.data
    to = 0
    for row in range(labels.size):
        out.starts[row] = to
        out.lengths[row] = NULL
        if skipped[row]:
            continue
        to = _put_byte(text, to, ord("{"))
        if ids.lengths[row] != NULL:
            to = _put_byte(text, _put(text, _put(text, to, pieces, _OPEN_ID), ids, row), ord(","))
        to = _put(
            text,
            _put(text, to, pieces, _LABEL),
            pieces,
            _NULL if labels[row] == NOWHERE else _FIRST_CLASS + labels[row],
        )
        to = _put_probability(text, _put(text, to, pieces, _CONFIDENCE), confidence[row])
        to = _put(text, to, pieces, _PROBABILITIES)
        for place in range(ranked.shape[1]):
            if ranked[row, place] != NOWHERE:
                to = _put(
                    text, _put_byte(text, to, ord(",")) if place else to, pieces, _FIRST_CLASS + ranked[row, place]
                )
                to = _put_probability(text, _put_byte(text, to, ord(":")), shares[row, place])
        to = write_digits(text, _put(text, to, pieces, _LEARNED), np.uint64(learned), 1)
        if offsets.size:
            to = write_digits(text, _put(text, to, pieces, _REF), np.uint64(partitions[row]), 1)
            to = _put_byte(
                text, write_digits(text, _put_byte(text, to, ord(":")), np.uint64(offsets[row]), 1), ord('"')
            )
        if reasons[row]:
            to = _put(text, to, pieces, _FIRST_REASON + reasons[row])
        if extras.starts.size and extras.lengths[row] > len("{}"):
            to = copy_bytes(
                text, _put_byte(text, to, ord(",")), extras.data, extras.starts[row] + 1, extras.lengths[row] - 2
            )
        out.lengths[row] = to + 1 - out.starts[row]
        to = _put_byte(text, _put_byte(text, to, ord("}")), ord("\n"))
    return to
