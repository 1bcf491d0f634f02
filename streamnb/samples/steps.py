"""The steps of a path, and the containers in which a value's place means nothing.

The third comment's body is evidence of the same kind as the first one's, and a header is known by its name and not by
its place. So `flatten` marks each step of a path, and `routing` leaves some out of the field's name:

| in the message                         | steps                                   | field         |
|----------------------------------------|-----------------------------------------|---------------|
| {"comments": [{"body": …}]}            | comments, PLACE 0, KEY body             | comments.body |
| {"comments": {"9f86d081": {"body": …}}}| comments, PLACE 9f86d081, KEY body      | comments.body |
| {"tags": [{"key": "env", "value": …}]} | tags, PLACE 0, IN_PAIR value, NAMED env | tags.env      |
| {"point": [1.5, 2]}                    | point, KEY 0                            | point.0       |
| {"spectrum": [1.5, 2, …]}              | spectrum, WHOLE 0                       | spectrum      |
"""

from typing import NamedTuple

from streamnb.arrays.jit import Bytes, inlined, kernel
from streamnb.arrays.numerals import is_digit
from streamnb.arrays.texts import constant, spells
from streamnb.samples.packed_items import ARRAY, BOOLEAN, INTEGER, MAP, NOTHING, STRING, UNSIGNED, read_item, skip_items

# The byte before each step but the first, and that after the last. No UTF-8 text holds these.
KEY, PLACE, IN_PAIR, NAMED, WHOLE, PATH_END = range(0xFA, 0x100)

SHORTEST_ID = 8
"""A shorter run of digits is more often a name, such as a year or a status code."""

_LONGEST_PAIR_NAME = 128

_NAME = constant("name")
_KEY = constant("key")
_ID = constant("id")
_VALUE = constant("value")


class Step(NamedTuple):
    """A text that lies in the packed bytes, or else a number."""

    mark: int
    end: int  # of the text, or 0
    size: int  # of the text, or the number itself


class Pair(NamedTuple):
    """Where the name and the value of an object such as {"name": "From", "value": "kim"} start. Both 0 for another."""

    name: int
    value: int


@inlined
def is_id(packed: Bytes, key: Step) -> bool:
    """Whether a key is a long number, a long run of hex digits or a UUID."""
    if not key.end:
        return bool(key.size >= 10 ** (SHORTEST_ID - 1))
    if key.size < SHORTEST_ID:
        return False
    start = key.end - key.size
    start += 2 * (packed[start] == ord("0") and packed[start + 1] == ord("x"))
    digits = 0
    for at in range(start, key.end):
        digits += is_digit(packed[at])
        if not (is_digit(packed[at]) or ord("a") <= packed[at] | 0x20 <= ord("f") or packed[at] == ord("-")):
            return False
    return bool(digits or key.size >= 2 * SHORTEST_ID)


@inlined
def is_unordered(packed: Bytes, kind: int, size: int, at: int) -> bool:
    """Whether an array's item is one of many alike: an object, or an array that does not start with a number."""
    return kind == MAP or (kind == ARRAY and (size == 0 or read_item(packed, at)[0] > BOOLEAN))


@kernel
def end_of_vector(packed: Bytes, at: int, size: int) -> int:
    """Where an array's items end if they are numbers, of which some may be missing, or else 0."""
    numbers = 0
    for _ in range(size):
        kind, _, at = read_item(packed, at)
        if kind > UNSIGNED and kind != NOTHING:
            return 0
        numbers += kind != NOTHING
    return at if numbers else 0


@kernel
def find_pair(packed: Bytes, at: int, members: int) -> Pair:
    """Looks through the members of an array's object, which start at `at`, for a value and what names it.

    A `name` comes before a `key`, and that before an `id`. Among several members an `id` is the object's own.
    """
    name = 0
    value = 0
    best = 0
    for _ in range(members):
        key_kind, key_size, start = read_item(packed, at)
        if key_kind != STRING:
            return Pair(0, 0)
        kind, size, _ = read_item(packed, start)
        rank = _rank(packed, start - key_size, start, members)
        if rank > best and (kind in (INTEGER, UNSIGNED) or (kind == STRING and 0 < size <= _LONGEST_PAIR_NAME)):
            name = start
            best = rank
        if spells(packed, start - key_size, start, _VALUE):
            value = start
        at = skip_items(packed, start, 1)
    return Pair(name, value) if name and value else Pair(0, 0)


@inlined
def _rank(packed: Bytes, start: int, end: int, members: int) -> int:
    if spells(packed, start, end, _NAME):
        return 3
    if spells(packed, start, end, _KEY):
        return 2
    return int(members <= 3 and spells(packed, start, end, _ID))
