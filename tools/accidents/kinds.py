"""The accidents. Each takes some records and the dice, and returns as many spoiled ones."""

from collections.abc import Callable
from random import Random
from typing import Any

Record = dict[str, Any]
Accident = Callable[[list[Record], Random], list[Record]]


def fields_of(record: Record) -> list[str]:
    return [name for name in record if name not in ("id", "label")]


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def wild_values(records: list[Record], dice: Random) -> list[Record]:
    code = dice.choice([-999_999, 9999, 65_535, 1e12, -1e300, 0, -1])
    return _changed(records, dice, lambda _: code)


def scattered_values(records: list[Record], dice: Random) -> list[Record]:
    return _changed(records, dice, lambda _: dice.gauss(0, 1) * 10 ** dice.uniform(0, 9))


def wrong_units(records: list[Record], dice: Random) -> list[Record]:
    factor, shift = dice.choice([(1000, 0), (100, 0), (10, 0), (0.001, 0), (-1, 0), (1.8, 32), (1, 273.15)])
    return _changed(records, dice, lambda value: factor * value + shift if is_number(value) else str(value).upper())


def wrong_types(records: list[Record], dice: Random) -> list[Record]:
    changes = [lambda _: "N/A", bool, lambda value: [value], lambda value: {"value": value}, lambda value: f"{value}kg"]
    return _changed(records, dice, dice.choice(changes))


def stuck_values(records: list[Record], dice: Random) -> list[Record]:
    stuck = {name: records[0][name] for name in _some_fields(records[0], dice)}
    return [record | stuck for record in records]


def wide_records(records: list[Record], dice: Random) -> list[Record]:
    values = [lambda: dice.gauss(0, 1), lambda: dice.choice("abc"), lambda: "a short remark of no use"]
    value = dice.choice(values)
    width = dice.choice([20, 130, 900])
    return [record | {f"debug{number}": value() for number in range(width)} for record in records]


def new_names(records: list[Record], dice: Random) -> list[Record]:
    return [record | {f"span{dice.getrandbits(30)}": dice.random() for _ in range(3)} for record in records]


def vanished_fields(records: list[Record], dice: Random) -> list[Record]:
    return [record | {"note": "incomplete"} for record in _changed(records, dice, lambda _: None)]


def long_texts(records: list[Record], dice: Random) -> list[Record]:
    """A log or an attachment, pasted into the texts."""
    words = dice.choice([300, 3000])
    known = [word for record in records for value in record.values() for word in str(value).split()]
    word = dice.choice([lambda: f"x{dice.getrandbits(24):x}", lambda: dice.choice(known)])

    def lengthened(value: Any) -> Any:
        return " ".join([value, *(word() for _ in range(words))]) if isinstance(value, str) else value

    return _changed(records, dice, lengthened)


def copies(records: list[Record], dice: Random) -> list[Record]:
    """One record over and over, with the label of another."""
    return [records[0] | {"id": record["id"], "label": records[-1]["label"]} for record in records]


def wrong_labels(records: list[Record], dice: Random) -> list[Record]:
    return [record | {"label": dice.choice(records)["label"]} for record in records]


def stray_classes(records: list[Record], dice: Random) -> list[Record]:
    classes = dice.choice([1, 5, 100])
    return [record | {"label": f"stray{dice.randrange(classes)}"} for record in records]


ACCIDENTS: list[Accident] = [
    wild_values,
    scattered_values,
    wrong_units,
    wrong_types,
    stuck_values,
    wide_records,
    new_names,
    vanished_fields,
    long_texts,
    copies,
    wrong_labels,
    stray_classes,
]


def _some_fields(record: Record, dice: Random) -> list[str]:
    names = fields_of(record)
    return dice.sample(names, dice.choice([1, (len(names) + 1) // 2, len(names)]))


def _changed(records: list[Record], dice: Random, change: Callable[[Any], Any]) -> list[Record]:
    names = _some_fields(records[0], dice)
    return [record | {name: change(record[name]) for name in names if name in record} for record in records]
