from hypothesis import given
from hypothesis import strategies as st

from streamnb.snapshots import Lineage, Progress, Skip
from streamnb.snapshots.store import DAY, HOUR, surplus

LINEAGE = Lineage(0, "cluster", "topic", "teaching")


def at(*reached, first=0, lost=0, time=0.0, lineage=LINEAGE):
    return Progress(lineage, {0: first}, dict(enumerate(reached)), lost, time=time)


def test_a_snapshot_goes_once_two_have_passed_it():
    assert surplus([at(1), at(2)], 0, 0) == []
    assert surplus([at(1), at(2), at(3)], 0, 0) == [at(1)]


def test_what_lacks_any_of_its_records_does_not_pass_it():
    other = Lineage(1, "cluster", "topic", "teaching")
    for rival in (at(90, 4), at(90, 90, first=3), at(90, 90, lost=175), at(90, 90, lineage=other)):
        assert surplus([at(5, 5), at(6, 6), rival], 0, 0) == []


def test_pruning_after_each_snapshot_leaves_the_hourly_and_daily_ones():
    kept = []
    end = 5 * DAY + HOUR // 2
    for second in range(0, end + 1, 600):
        kept.append(at(second, time=second))
        unwanted = surplus(kept, hourly=3, daily=3)
        kept = [snapshot for snapshot in kept if snapshot not in unwanted]
    days = [3 * DAY, 4 * DAY]
    hours = [5 * DAY - 2 * HOUR, 5 * DAY - HOUR, 5 * DAY]
    assert [snapshot.time for snapshot in kept] == [*days, *hours, end - 600, end]


small = st.integers(0, 30)


@given(
    st.lists(st.builds(lambda p, first, more: Skip(p, first, first + more), st.integers(0, 1), small, small)),
    small,
    small,
)
def test_wanted_counts_the_offsets_outside_every_skip(skips, start, stop):
    skipped = {offset for skip in skips if skip.partition == 0 for offset in range(skip.first, skip.last + 1)}
    lineage = Lineage(0, "cluster", "topic", "teaching", skips=tuple(skips))
    assert lineage.wanted(0, start, stop) == len(set(range(start, stop)) - skipped)
