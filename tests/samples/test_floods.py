"""What a sender can make of a few bytes."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.arrays.hashing import EMPTY, slots_for
from streamnb.arrays.slices import Slices
from streamnb.samples import flatten
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from tests.worker.rig import encoded


def batches(samples, **given):
    chosen = settings_from({"samples": given})
    return SampleReader(chosen).read(Decoder(chosen.samples).decode(Slices.of(encoded(samples))), labeled=True)


@pytest.mark.parametrize("ignore", [[], ["other"]])
@pytest.mark.parametrize(("width", "reasons"), [(9900, ["too_many_fields"] * 60), (990, [])])
def test_long_new_names_over_arrays_take_bounded_memory(width, reasons, ignore):
    flood = batches([{"label": "a", f"{number:01000}": [True] * width} for number in range(60)], ignore=ignore)
    tracemalloc.start()
    found = [problem.reason for samples in flood for problem in samples.problems.values()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == reasons
    assert peak < 60 * 2**20


def rows_of(samples):
    tokens = samples.evidence.tokens
    return [
        (
            samples.problems.get(row),
            samples.skipped[row],
            id,
            tokens.hashes[slice(*tokens.starts[row : row + 2])].tolist(),
        )
        for row, id in enumerate(samples.ids().items())
    ]


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["wide", "small", "tombstone", "broken"]), min_size=20, max_size=150))
def test_rows_read_in_parts_give_what_each_gives_alone(kinds):
    samples = [
        {
            "wide": {"id": number, "label": "a", f"name{number}": [True] * (flatten.PART_PATHS // 9)},
            "small": {"id": number, "label": "b", "text": f"word{number}"},
            "tombstone": None,
            "broken": b"{",
        }[kind]
        for number, kind in enumerate(kinds + ["wide"] * 10 + ["broken", "small"])
    ]
    parts = list(batches(samples))
    assert len(parts) > 1
    alone = [row for sample in samples for row in rows_of(next(batches([sample])))]
    assert [row for part in parts for row in rows_of(part)] == alone
    assert rows_of(parts[0].take(np.array([3, 1]))) == [alone[3], alone[1]]


def test_batches_are_small_while_memory_is_tight():
    chosen = settings_from({})
    values = Slices.of(encoded([{"label": "a", "text": "word " * 20_000}] * 20))
    packed = Decoder(chosen.samples).decode(values)

    def sizes(is_tight):
        return [samples.size for samples in SampleReader(chosen).read(packed, labeled=True, is_tight=lambda: is_tight)]

    assert sizes(is_tight=False) == [20]
    assert sizes(is_tight=True) == [6, 6, 6, 2]


def longest_run(slots):
    return int(np.diff(np.flatnonzero(slots[:-1] == EMPTY)).max())


@pytest.mark.parametrize("shift", [0, 20, 44])
def test_hashes_that_agree_in_most_bits_do_not_share_a_slot(shift):
    chosen = np.random.default_rng(0).choice(2**20, 20_000, replace=False).astype(np.uint64) << np.uint64(shift)
    assert longest_run(slots_for(chosen)) < 500


def test_each_process_has_slots_of_its_own():
    program = "from streamnb.arrays.hashing import *; print(slots_for(hash_names(list('abcdefgh'))).argsort()[-9:-1])"
    assert len({subprocess.check_output([sys.executable, "-c", program]) for _ in range(2)}) == 2
