"""The codes by which kernels say why a row could not be read, and what each tells the sender."""

from streamnb.samples.packed import NESTED_TOO_DEEPLY, Problem
from streamnb.samples.vectors import LONGEST_VECTOR

NO_FAULT, NOT_AN_OBJECT, TOO_DEEP, TOO_MANY_FIELDS, BAD_NAME, TOO_LONG_A_VECTOR, NOT_A_NUMBER = range(7)

MAX_NAME = 1024
"""The most bytes in a dotted name."""

ROW_PROBLEMS = {
    NOT_AN_OBJECT: Problem("not_an_object", "the sample is not an object: send named fields in {}"),
    TOO_DEEP: NESTED_TOO_DEEPLY,
    TOO_MANY_FIELDS: Problem(
        "too_many_fields", "the sample has too many fields: send fewer, or raise samples.max_fields"
    ),
    BAD_NAME: Problem("wrong_type", f"a field's name has over {MAX_NAME:,} bytes: rename it"),
    TOO_LONG_A_VECTOR: Problem(
        "too_many_fields", f"a vector has over {LONGEST_VECTOR:,} numbers: shorten it, or add it to samples.ignore"
    ),
}
"""The faults of a row as a whole. The other is that of one field."""


def not_a_number(name: str) -> Problem:
    return Problem(
        "wrong_type", f"the field {name!r} is declared a number and is not: mend it, or change samples.fields"
    )
