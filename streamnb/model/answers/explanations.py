"""Why an answer: the words and fields that most favour it over the runner-up."""

from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN, HashIndex
from streamnb.arrays.jit import Floats, Int32s, Ints
from streamnb.model.rows import NOWHERE, Rows
from streamnb.model.scoring.judge import Judge
from streamnb.model.scoring.scorer import Scorer, ViewWeights
from streamnb.samples.channels import WORD, channel_of, field_of
from streamnb.samples.evidence import Spellings

TOGETHER = "(the numbers together)"

Explanation = list[dict[str, Any]]


class _Effects(NamedTuple):
    """Parts of the log odds of each row's answer. Those with the same row and cause add up."""

    rows: Ints
    causes: Ints  # a word's hash, or a field
    amounts: Floats
    fields: Ints  # NOWHERE for the numbers together
    tokens: Ints  # the token that spells the value, or NOWHERE for a number


def explain(
    judge: Judge, rows: Rows, rivals: Int32s, limits: Ints, names: list[str], spellings: Spellings
) -> dict[int, Explanation]:
    """`rivals` [rows, 2] holds each answer and its runner-up, and `limits` how many causes to give."""
    is_partial = np.zeros(rows.size, np.bool_)
    is_partial[judge.partial_rows(rows)] = True
    found: dict[int, Explanation] = {}
    for partial in (False, True):
        chosen = ((is_partial == partial) & (limits > 0)).nonzero()[0]
        if chosen.size:
            lens = judge.partial if partial else judge.whole
            subset = rows.take(chosen)
            effects = _all_effects(judge.scorer, lens, subset, rivals[chosen])
            shifts = rows.tokens.starts[chosen] - subset.tokens.starts[:-1]
            explanations = _describe(_strongest(effects, limits[chosen]), subset, shifts, names, spellings)
            found |= zip(chosen.tolist(), explanations, strict=True)
    return found


def _all_effects(scorer: Scorer, lens: ViewWeights, rows: Rows, rivals: Int32s) -> _Effects:
    parts = [_token_effects(scorer, lens, rows, rivals)]
    if rows.numbers.starts[-1] and (size := scorer.densities.fields.size):
        weights = lens.numbers._replace(views=np.maximum(scorer.densities.dims, 0), joint_view=size)
        for span, chunk in scorer.chunks(rows, size + 1):
            tally = scorer.empty_tally(chunk.size, size + 1)
            everyone = np.arange(chunk.size)
            scorer.add_numbers(chunk, weights, tally)
            amounts = tally.scores[everyone, :, rivals[span, 0]] - tally.scores[everyone, :, rivals[span, 1]]
            found, dims = amounts.nonzero()
            fields = np.append(scorer.densities.fields, NOWHERE)[dims]
            parts.append(
                _Effects(found + (span.start or 0), fields, amounts[found, dims], fields, np.full(found.size, NOWHERE))
            )
    return _Effects(*map(np.concatenate, zip(*parts, strict=True)))


def _token_effects(scorer: Scorer, lens: ViewWeights, rows: Rows, rivals: Int32s) -> _Effects:
    """A word is a cause of its own, unless it is its field's only word."""
    amounts = scorer.token_effects(rows, lens, rivals)
    starts, columns, hashes = rows.tokens
    columns = columns[: amounts.size]
    hashes = hashes[: amounts.size]
    owners = np.arange(rows.size).repeat(np.diff(starts))
    continues = (np.diff(columns) == 0) & (np.diff(owners) == 0)
    in_text = (channel_of(columns) == WORD) & (np.append(continues, False) | np.append(False, continues))[
        : amounts.size
    ]
    causes = np.where(in_text, hashes.view(np.int64), field_of(columns))
    tokens = amounts.nonzero()[0]
    return _Effects(
        owners[tokens], causes[tokens], amounts[tokens], (field_of(columns[tokens])).astype(np.int64), tokens
    )


def _strongest(effects: _Effects, limits: Ints) -> _Effects:
    """For each row in turn, its causes that favour the answer, the strongest first."""
    groups, firsts = HashIndex().number(effects.causes.view(np.uint64) * GOLDEN + effects.rows.view(np.uint64))
    amounts = np.bincount(groups, effects.amounts)
    favouring = (amounts > 0).nonzero()[0]
    order = favouring[np.lexsort((-amounts[favouring], effects.rows[firsts[favouring]]))]
    rows = effects.rows[firsts[order]]
    order = order[np.arange(order.size) - np.searchsorted(rows, rows) < limits[rows]]
    return _Effects._make(column[firsts[order]] for column in effects._replace(amounts=amounts[groups].astype(float)))


def _describe(effects: _Effects, rows: Rows, shifts: Ints, names: list[str], spellings: Spellings) -> list[Explanation]:
    explanations: list[Explanation] = [[] for _ in range(rows.size)]
    spelled = np.where(effects.tokens == NOWHERE, NOWHERE, effects.tokens + shifts[effects.rows])
    columns = (effects.rows.tolist(), effects.fields.tolist(), spellings.of_each(spelled), _numbers(effects, rows))
    for row, field, spelling, number, amount in zip(*columns, effects.amounts.round(4).tolist(), strict=True):
        name = TOGETHER if field == NOWHERE else names[field]
        value = number if spelling is None else spelling
        explanations[row].append({"field": name, "value": value, "contribution": amount})
    return explanations


def _numbers(effects: _Effects, rows: Rows) -> list[float | None]:
    """The number that each effect's row has in its field."""
    starts, fields, values = rows.numbers
    cells = (fields[: starts[-1]] != NOWHERE).nonzero()[0]
    if cells.size == 0:
        return [None] * effects.rows.size
    places = (np.arange(rows.size).repeat(np.diff(starts))[cells] << 32) + fields[cells]
    order = np.argsort(places, kind="stable")
    wanted = (effects.rows << 32) + effects.fields
    found = order[np.minimum(np.searchsorted(places[order], wanted), order.size - 1)]
    matches = (places[found] == wanted).tolist()
    return [value if match else None for value, match in zip(values[cells[found]].tolist(), matches, strict=True)]
