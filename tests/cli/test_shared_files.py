"""Real files, as their users have them."""

import json
from pathlib import Path

import pytest

from streamnb.evaluation.order import order_rows
from streamnb.evaluation.warnings import file_warnings
from streamnb.files import Layout, SampleFile
from streamnb.model import Model
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings
from tests.batches import one

SHARED = Path(__file__).parents[3] / "shared"

pytestmark = pytest.mark.skipif(not (SHARED / "files").is_dir(), reason="the real data is absent")


@pytest.mark.parametrize(
    ("name", "options", "rows", "shuffled", "accuracy"),
    [
        ("watermelon.csv", "--label 好瓜 --ignore 编号", 17, True, 0.4),
        ("penguins.csv", "--label species", 344, True, 0.95),
        ("titanic.csv", "--label Survived", 891, False, 0.76),
        ("bank.csv", "--label y", 4521, False, 0.885),
        ("sms.tsv", "--label first --no-header", 5574, False, 0.975),
        ("shuttle.txt", "--label last --no-header", 14500, False, 0.99),
    ],
)
def test_a_real_file_needs_only_the_three_options(streamnb, name, options, rows, shuffled, accuracy):
    result = json.loads(streamnb("evaluate", SHARED / "files" / name, *options.split(), "--json").stdout)
    assert (result["rows"], result["shuffled"], result["bad_rows"], result["warnings"]) == (rows, shuffled, 0, [])
    assert result["accuracy"] > accuracy


def test_the_row_number_of_a_sorted_table_is_named(streamnb):
    result = streamnb("train", SHARED / "files/watermelon.csv", "--label", "last", "--model", "m.snb")
    assert "--ignore '编号'" in result.stderr


@pytest.mark.parametrize("stream", ["elec2", "insects", "mushroom"])
def test_drift_is_not_shuffled_and_a_strong_field_is_no_giveaway(stream):
    with SampleFile(SHARED / f"streams/{stream}.jsonl.gz", Settings(), Layout()) as file:
        rows = order_rows(file)
        model = Model(file.settings)
    model.learn(one(SampleReader(model.settings).read(file.decode(next(rows.blocks)), labeled=True)))
    assert (rows.shuffled, file_warnings(rows.survey, model)) == (False, [])
