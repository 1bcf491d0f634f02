"""The codes by which kernels say why a row could not be read, and what each tells the sender."""

from streamnb.samples.packed import NESTED_TOO_DEEPLY, Problem

NO_FAULT, NOT_AN_OBJECT, TOO_DEEP, TOO_MANY_FIELDS, BAD_NAME, NOT_A_NUMBER = range(6)

MAX_NAME = 1024
"""The most bytes in a dotted name."""

ROW_PROBLEMS = {
    NOT_AN_OBJECT: Problem("not_an_object", "the sample is not an object: send named fields in {}"),
    TOO_DEEP: NESTED_TOO_DEEPLY,
    TOO_MANY_FIELDS: Problem(
        "too_many_fields", "the sample has too many fields: send fewer, or raise samples.max_fields"
    ),
    BAD_NAME: Problem("wrong_type", f"a field's name has over {MAX_NAME:,} bytes: rename it"),
}
"""The faults of a row as a whole. The other is that of one field."""


def not_a_number(name: str) -> Problem:
    return Problem(
        "wrong_type", f"the field {name!r} is declared a number and is not: mend it, or change samples.fields"
    )
