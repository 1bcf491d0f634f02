"""Answers as JSON. A kernel writes them, from pieces that msgspec has escaped."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streamnb import members
from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, Flags, Floats, Int32s, Ints, copy_bytes, inlined, kernel
from streamnb.arrays.numerals import write_digits
from streamnb.arrays.slices import NULL, Slices
from streamnb.model.answers.decisions import REASONS, Answers
from streamnb.model.numbering import NOWHERE
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.paths import FROM_TOP

DECIMALS = 6

_FIXED_PIECES = (
    f'"{members.ID}":',
    f'"{members.LABEL}":',
    "null",
    f',"{members.CONFIDENCE}":',
    f',"{members.FAMILIARITY}":',
    f',"{members.PROBABILITIES}":{{',
    f'}},"{members.LEARNED}":',
    f',"{members.REF}":"',
    *(f',"{members.REASON}":"{reason}"' if reason else "" for reason in REASONS),
)
_ID, _LABEL, _NULL, _CONFIDENCE, _FAMILIARITY, _PROBABILITIES, _LEARNED, _REF, _FIRST_REASON = range(9)
_FIRST_CLASS = len(_FIXED_PIECES)

_FIXED_BYTES = 216
"""More than a prediction takes, without its id, class names, probabilities and extras."""

_encoder = msgspec.json.Encoder()
_NO_SLICES = Slices.of([])
_NO_POSITIONS = Positions(*np.empty((3, 0), np.int64))


def encode_answers(samples: Samples, answers: Answers, positions: Positions | None = None) -> Slices:
    """One prediction for each row that was not skipped. They lie in order, each followed by a line feed."""
    ids = samples.ids()
    extras = extras_of(samples, answers)
    encoded_extras = Slices.lines(_encoder.encode_lines(extras)) if extras else _NO_SLICES
    room = (
        answers.size * plain_bytes(answers.classes, answers.ranked.shape[1]) + ids.data.size + encoded_extras.data.size
    )
    out = Slices(np.empty(room, np.uint8), np.empty(answers.size, np.int64), np.empty(answers.size, np.int64))
    positions = positions or _NO_POSITIONS
    end = _write(
        _pieces(tuple(answers.classes)),
        ids,
        encoded_extras,
        samples.skipped,
        answers.labels,
        answers.confidence,
        answers.familiarity,
        answers.reasons,
        answers.ranked,
        answers.shares,
        answers.learned,
        positions.partitions,
        positions.offsets,
        out,
    )
    return Slices(out.data[:end], out.starts, out.lengths)


def plain_bytes(classes: list[str], ranks: int) -> int:
    """The most that a prediction takes, without its id and extras."""
    longest = int(_pieces(tuple(classes)).lengths[_FIRST_CLASS:].max(initial=0))
    return _FIXED_BYTES + (ranks + 1) * (longest + DECIMALS + 4)


def extras_of(samples: Samples, answers: Answers) -> list[dict[str, Any]]:
    """For each row, the members that most predictions lack; or no rows at all if none has any."""
    echoed = [(name, capture) for name in samples.settings.predictions.echo if (capture := samples.capture(name))]
    if not (echoed or answers.explanations or samples.problems):
        return []
    extras: list[dict[str, Any]] = [{} for _ in range(samples.size)] if echoed else [{}] * samples.size
    for name, capture in echoed:
        for extra, value in zip(extras, capture.values(), strict=True):
            if value is not None:
                extra[name.removeprefix(FROM_TOP)] = value
    for row, explanation in answers.explanations.items():
        extras[row] = extras[row] | {members.EXPLANATION: explanation}
    for row, problem in samples.problems.items():
        extras[row] = extras[row] | {members.ERROR: problem.message}
    return extras


@lru_cache(maxsize=8)
def _pieces(classes: tuple[str, ...]) -> Slices:
    return Slices.of([*map(str.encode, _FIXED_PIECES), *map(_encoder.encode, classes)])


@kernel
def _write(
    pieces: Slices,
    ids: Slices,
    extras: Slices,
    skipped: Flags,
    labels: Int32s,
    confidence: Floats,
    familiarity: Floats,
    reasons: Bytes,
    ranked: Int32s,
    shares: Floats,
    learned: int,
    partitions: Ints,
    offsets: Ints,
    out: Slices,
) -> int:
    """Writes the predictions to `out`, and returns where they end. `extras` and `offsets` may be empty."""
    text = out.data
    to = 0
    for row in range(labels.size):
        out.starts[row] = to
        out.lengths[row] = NULL
        if skipped[row]:
            continue
        to = _put_byte(text, to, ord("{"))
        if ids.lengths[row] != NULL:
            to = _put(text, to, pieces, _ID)
            to = _put(text, to, ids, row)
            to = _put_byte(text, to, ord(","))
        to = _put(text, to, pieces, _LABEL)
        to = _put(text, to, pieces, _NULL if labels[row] == NOWHERE else _FIRST_CLASS + labels[row])
        to = _put(text, to, pieces, _CONFIDENCE)
        to = _put_probability(text, to, confidence[row])
        to = _put(text, to, pieces, _FAMILIARITY)
        to = _put_probability(text, to, familiarity[row])
        to = _put(text, to, pieces, _PROBABILITIES)
        to = _put_ranking(text, to, pieces, ranked[row], shares[row])
        to = _put(text, to, pieces, _LEARNED)
        to = write_digits(text, to, U64(learned), 1)
        if offsets.size:
            to = _put_ref(text, to, pieces, partitions[row], offsets[row])
        if reasons[row]:
            to = _put(text, to, pieces, _FIRST_REASON + reasons[row])
        if extras.starts.size and extras.lengths[row] > len("{}"):
            to = _put_byte(text, to, ord(","))
            to = copy_bytes(text, to, extras.data, extras.starts[row] + 1, extras.lengths[row] - 2)
        to = _put_byte(text, to, ord("}"))
        out.lengths[row] = to - out.starts[row]
        to = _put_byte(text, to, ord("\n"))
    return to


@inlined
def _put(text: Bytes, to: int, source: Slices, index: int) -> int:
    return copy_bytes(text, to, source.data, source.starts[index], source.lengths[index])


@inlined
def _put_byte(text: Bytes, to: int, byte: int) -> int:
    text[U64(to)] = byte
    return to + 1


@inlined
def _put_ranking(text: Bytes, to: int, pieces: Slices, ranked: Int32s, shares: Floats) -> int:
    for place in range(ranked.size):
        if ranked[place] != NOWHERE:
            if place:
                to = _put_byte(text, to, ord(","))
            to = _put(text, to, pieces, _FIRST_CLASS + ranked[place])
            to = _put_byte(text, to, ord(":"))
            to = _put_probability(text, to, shares[place])
    return to


@inlined
def _put_ref(text: Bytes, to: int, pieces: Slices, partition: int, offset: int) -> int:
    to = _put(text, to, pieces, _REF)
    to = write_digits(text, to, U64(partition), 1)
    to = _put_byte(text, to, ord(":"))
    to = write_digits(text, to, U64(offset), 1)
    return _put_byte(text, to, ord('"'))


@inlined
def _put_probability(text: Bytes, to: int, probability: float) -> int:
    """Writes up to DECIMALS decimals, and at least one."""
    millionths = U64(probability * 10**DECIMALS + 0.5 if 0 <= probability < 2 else 0)  # It has just so much room.
    end = write_digits(text, to + 1, millionths, DECIMALS + 1)
    text[to] = text[to + 1]
    text[to + 1] = ord(".")
    while end > to + 3 and text[end - 1] == ord("0"):
        end -= 1
    return end
