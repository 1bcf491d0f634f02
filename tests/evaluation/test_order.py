import json
import random
from itertools import chain

import numpy as np
import pytest

from streamnb.evaluation.order import order_rows
from streamnb.evaluation.warnings import file_warnings
from streamnb.files import Layout, SampleFile
from streamnb.model import Model
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings
from tests.batches import one

CHANCE = random.Random(0)
MIXED = CHANCE.choices("abc", [5, 3, 1], k=3000)
SORTED = sorted(MIXED)


@pytest.fixture
def surveyed(tmp_path):
    """The ordered rows of a file with these labels and columns, and the warnings about it."""

    def survey(labels, **columns):
        columns = {"label": labels, "noise": np.random.default_rng(1).random(len(labels)).tolist()} | columns
        rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        with SampleFile(tmp_path / "rows.jsonl", Settings(), Layout()) as file:
            ordered = order_rows(file)
            model = Model(file.settings)
        blocks = list(ordered.blocks)
        model.learn(one(SampleReader(model.settings).read(file.decode(blocks[0]), labeled=True)))
        return ordered._replace(blocks=blocks), " ".join(file_warnings(ordered.survey, model))

    return survey


ORDERS = {
    "sorted": (SORTED, True),
    "grouped": (sorted(MIXED, key="bca".index), True),
    "two sorted files": (sorted(MIXED[:1500]) + sorted(MIXED[1500:]), True),
    "sorted, then corrected": ([label if row % 97 else "b" for row, label in enumerate(SORTED)], True),
    "rare class last": (["a"] * 2950 + ["b"] * 50, True),
    "mixed": (MIXED, False),
    "streaks": (list(chain.from_iterable(label * 100 for label in MIXED[:30])), False),
    "drift": (["ab"[CHANCE.random() < row / 3000] for row in range(3000)], False),
    "a class that comes late": (CHANCE.choices("ab", k=2000) + CHANCE.choices("abc", k=1000), False),
    "one rare row": (["a"] * 1000 + ["b"] + ["a"] * 1000, False),
}


@pytest.mark.parametrize("order", ORDERS)
def test_only_a_sorted_file_is_shuffled(surveyed, order):
    labels, shuffled = ORDERS[order]
    rows, _ = surveyed(labels)
    lines = np.concatenate([block.lines for block in rows.blocks])
    assert rows.shuffled == shuffled == bool((np.diff(lines) < 0).any())


def test_a_file_larger_than_memory_is_shuffled_whole(surveyed, monkeypatch):
    monkeypatch.setattr("streamnb.evaluation.spool.BUCKET_BYTES", 20_000)
    monkeypatch.setattr("streamnb.files.documents.BLOCK_BYTES", 5_000)
    blocks = surveyed(SORTED, line=range(1, 3001))[0].blocks
    lines = [block.row(row)["line"] for block in blocks for row in range(block.size)]
    assert lines == np.concatenate([block.lines for block in blocks]).tolist()
    assert sorted(lines) == list(range(1, 3001))
    assert all(block.size == 100 and 1100 < block.lines.mean() < 1900 for block in blocks)


GIVEAWAYS = {
    "row number": (SORTED, range(3000)),
    "row number in text": (SORTED, [f"row-{row}" for row in range(3000)]),
    "copy": (MIXED, [label.upper() for label in MIXED]),
    "subclass": (MIXED, [f"{row % 7}{label}" for row, label in enumerate(MIXED)]),
}
HONEST = {
    "row number": (MIXED, range(3000)),
    "constant": (SORTED, [1] * 3000),
    "strong": (MIXED, [label if row % 20 else "a" for row, label in enumerate(MIXED)]),
    "too few to tell": (["a", "a", "b", "b"], range(4)),
}


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_a_column_that_gives_the_label_away_is_named(surveyed, kind):
    labels, values = GIVEAWAYS[kind]
    assert surveyed(labels, suspect=values)[1].endswith("--ignore suspect")


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_column_is_not(surveyed, kind):
    labels, values = HONEST[kind]
    assert surveyed(labels, suspect=values, id=range(len(labels)), _key=range(len(labels)))[1] == ""


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        ([*MIXED, "A", "A"], "'a', 'A' are separate classes"),
        ([*MIXED, "Total"], "'Total' may be no class"),
        ([*MIXED, "NA", "NA"], "'NA' may be no class"),
        ([f"user {row}" for row in range(50)], "Most labels occur only once"),
    ],
)
def test_odd_classes_are_pointed_out(surveyed, labels, warning):
    assert warning in surveyed(labels)[1]


def test_signs_keep_labels_apart(surveyed):
    assert surveyed(["1", "-1", "1-2", "12", "A", "A-"] * 50)[1] == ""
