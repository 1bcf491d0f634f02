"""Why an answer: the words and fields that most favour it over the runner-up."""

import numpy as np

from streamnb.arrays.hashing import GOLDEN, HashIndex
from streamnb.arrays.jit import Int32s, Ints
from streamnb.arrays.ragged import places_in_run, rows_of_cells
from streamnb.model.answers.decisions import Explanation
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.scoring.scorer import BlendedViews, Scorer
from streamnb.model.views.estimates import Query
from streamnb.model.views.view import Effects
from streamnb.samples.evidence import Numbers


def explain(
    scorer: Scorer, rows: Rows, sent: Numbers, rivals: Int32s, limits: Ints, fields: list[str]
) -> dict[int, Explanation]:
    """`rivals` [rows, 2] holds each answer and its runner-up, and `limits` how many causes to give.

    `sent` has the rows' numbers as the requests gave them, to be shown.
    """
    is_partial = np.zeros(rows.size, np.bool_)
    is_partial[scorer.partial_rows(rows)] = True
    found: dict[int, Explanation] = {}
    for partial in (False, True):
        chosen = np.flatnonzero((is_partial == partial) & (limits > 0))
        if chosen.size:
            query = Query(scorer.estimates, rows.take(chosen))
            effects, names = _all_effects(scorer.partial if partial else scorer.whole, query, rivals[chosen], fields)
            effects = _strongest(effects, limits[chosen])
            as_sent = rows._replace(numbers=sent).take(chosen)
            explanations = _describe(effects, as_sent, names, as_sent.spellings.of_each(effects.tokens))
            found |= zip(chosen.tolist(), explanations, strict=True)
    return found


def _all_effects(views: BlendedViews, query: Query, rivals: Int32s, fields: list[str]) -> tuple[Effects, list[str]]:
    """Every view's effects, and the names of their fields. A view without a channel counts as one more field."""
    names = list(fields)
    parts = []
    for view, effects in views.explain(query, rivals):
        if view:
            as_field = np.full(effects.rows.size, len(names))
            names.append(f"(the {view.name})")
            effects = effects._replace(causes=as_field, fields=as_field)
        parts.append(effects)
    return Effects(*map(np.concatenate, zip(*parts, strict=True))), names


def _strongest(effects: Effects, limits: Ints) -> Effects:
    """For each row in turn, its causes that favour the answer, the strongest first."""
    groups, firsts = HashIndex().number(effects.causes.view(np.uint64) * GOLDEN + effects.rows.view(np.uint64))
    summed = Effects._make(column[firsts] for column in effects)
    summed = summed._replace(amounts=np.bincount(groups, effects.amounts).astype(float))
    favouring = np.flatnonzero(summed.amounts > 0)
    order = favouring[np.lexsort((-summed.amounts[favouring], summed.rows[favouring]))]
    rows = summed.rows[order]
    order = order[places_in_run(rows) < limits[rows]]
    return Effects._make(column[order] for column in summed)


def _describe(effects: Effects, rows: Rows, names: list[str], spellings: list[str | None]) -> list[Explanation]:
    explanations: list[Explanation] = [[] for _ in range(rows.size)]
    amounts = effects.amounts.round(4).tolist()
    causes = zip(
        effects.rows.tolist(), effects.fields.tolist(), spellings, _numbers(effects, rows), amounts, strict=True
    )
    for row, field, spelling, number, amount in causes:
        value = number if spelling is None else spelling
        explanations[row].append({"field": names[field], "value": value, "contribution": amount})
    return explanations


def _numbers(effects: Effects, rows: Rows) -> list[float | None]:
    """The number that each effect's row has in its field."""
    starts, fields, values = rows.numbers
    cells = np.flatnonzero(fields[: starts[-1]] != NOWHERE)
    if cells.size == 0:
        return [None] * effects.rows.size
    places = (rows_of_cells(starts)[cells] << 32) + fields[cells]
    wanted = (effects.rows << 32) + effects.fields
    order = np.argsort(places, kind="stable")
    found = order[np.minimum(np.searchsorted(places[order], wanted), order.size - 1)]
    matches = (places[found] == wanted).tolist()
    return [value if match else None for value, match in zip(values[cells[found]].tolist(), matches, strict=True)]
