"""How the fields of a few real records will be understood, and what looks wrong with them."""

import re
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Ints
from streamnb.arrays.ragged import rows_of_cells
from streamnb.samples.batch import Samples
from streamnb.samples.channels import VALUE, WORD, column_of
from streamnb.samples.evidence import NO_SPELLING

_NAMED_AS_CODE = re.compile(r"(?i:(^|[._ -])(id|code|zip|postcode|sku|port|status|type))$|[a-z](Id|Code)$")
_ENOUGH = 20
_EXAMPLE_WORDS = 5


class Field(NamedTuple):
    """How one field was read."""

    kinds: list[str]
    share: float
    """Of the usable records, those that have the field."""
    example: str
    looks_like_code: bool


def survey(samples: Samples) -> dict[str, Field]:
    """Describes each field that a usable sample has, by its name."""
    usable = ~samples.skipped
    usable[list(samples.problems)] = False
    tokens = samples.evidence.tokens
    numbers = samples.evidence.numbers
    spellings = samples.evidence.spellings
    token_rows = rows_of_cells(tokens.starts)
    number_rows = rows_of_cells(numbers.starts)
    spelled = usable[token_rows] & (spellings.starts[: token_rows.size] != NO_SPELLING)
    columns = np.where(spelled, tokens.columns[: token_rows.size], -1)
    owners = np.where(usable[number_rows], numbers.fields[: number_rows.size], -1)

    fields = {}
    for index, name in enumerate(samples.plan.fields):
        words = np.flatnonzero(columns == column_of(index, WORD))
        values = np.flatnonzero(columns == column_of(index, VALUE))
        amounts = np.flatnonzero(owners == index)
        rows = {*token_rows[words], *token_rows[values], *number_rows[amounts]}
        found = {"number": amounts.size, "text": words.size, "category": values.size}
        if rows:
            example = _example(samples, token_rows, words if words.size else values, numbers.values[amounts])
            is_code = name not in samples.settings.samples.fields and _is_code(name, numbers.values[amounts])
            kinds = [kind for kind, count in found.items() if count]
            fields[name] = Field(kinds, len(rows) / int(usable.sum()), example, is_code)
    return fields


def _example(samples: Samples, token_rows: Ints, tokens: Ints, numbers: Floats) -> str:
    """Shows the range of a field's numbers or, if it has more tokens than numbers, one row's first few."""
    if numbers.size >= tokens.size:
        return f"{numbers.min():.10g} to {numbers.max():.10g}"
    first = tokens[token_rows[tokens] == token_rows[tokens[0]]][:_EXAMPLE_WORDS]
    return " | ".join(filter(None, samples.evidence.spellings.of_each(first)))


def _is_code(name: str, numbers: Floats) -> bool:
    """Whether these are whole numbers that are named as codes are, or all have the same five to nine digits."""
    if not numbers.size or numbers.min() < 0 or (numbers != np.floor(numbers)).any():
        return False
    widths = {len(f"{number:.0f}") for number in (numbers.min(), numbers.max())}
    same_width = numbers.size >= _ENOUGH and len(widths) == 1 and 5 <= min(widths) <= 9
    return same_width or bool(_NAMED_AS_CODE.search(name))
