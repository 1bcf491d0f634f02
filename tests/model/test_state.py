"""What a model gives to a snapshot, and what it takes from one."""

from copy import deepcopy

import numpy as np
import pytest

from streamnb.errors import Damaged, SnapshotError
from streamnb.model import Model
from streamnb.snapshots.format import Snapshot, encode
from tests.batches import batch_for
from tests.internals import model_of
from tests.model.support import learned, tickets


@pytest.fixture(scope="module")
def state():
    """With keys, a half-life, margins and a drift mixture."""
    samples = [sample | {"_key": sample["id"]} for sample in tickets(1200)]
    samples += [sample | {"label": (sample["label"] + 1) % 3} for sample in tickets(400, seed=1)]
    model = model_of(learned(samples, half_life=5000))
    model.tune()
    assert model.gauges().drift > 0
    return model.state(keep_samples=True)


def as_bytes(model, keep_samples=True):
    return b"".join(encode(Snapshot(model.state(keep_samples=keep_samples))))


def probabilities(model):
    return model.predict(batch_for(model, tickets(30, seed=2), labeled=False)).shares


def entries(part, place=()):
    """Each value in a state, with the map that holds it and the keys that lead to it."""
    for key, value in part.items():
        yield part, (*place, key), value
        if isinstance(value, dict) and key != "settings":
            yield from entries(value, (*place, key))


def test_taking_the_state_changes_nothing():
    model = model_of(learned(tickets(300)))
    before = as_bytes(model)
    as_bytes(model, keep_samples=False)
    assert as_bytes(model) == before and model.needs_tuning


def test_a_merge_leaves_the_other_model_as_it_was():
    other = model_of(learned(tickets(300)))
    before = as_bytes(other)
    model_of(learned(tickets(300, seed=1))).merge(other)
    assert as_bytes(other) == before


def test_columns_are_read_by_the_names_of_their_channels(state):
    reordered = deepcopy(state)
    reordered["channels"] = state["channels"][::-1]
    for part, (*_, key), columns in entries(reordered):
        if key == "columns":
            part[key] = np.where(columns < 0, columns, columns // 4 * 4 + 3 - columns % 4)
    models = [Model.restore(deepcopy(state)), Model.restore(reordered)]
    for model in models:
        model.learn(batch_for(model, tickets(500, seed=3), labeled=True))
        model.tune()
    assert (probabilities(models[0]) == probabilities(models[1])).all()


def test_an_unknown_channel_is_refused(state):
    with pytest.raises(SnapshotError, match=r"channel 'finer'.*upgrade"):
        Model.restore(deepcopy(state) | {"channels": ["word", "value", "coarse", "finer"]})


def test_every_array_has_its_type_checked_and_every_other_value_its_kind(state):
    broken = deepcopy(state)
    checked = 0
    for part, place, value in list(entries(broken)):
        if value is not None:
            part[place[-1]] = np.zeros_like(value, np.int16) if isinstance(value, np.ndarray) else "text"
            with pytest.raises(Damaged, match="damaged"):
                Model.restore(deepcopy(broken))
            part[place[-1]] = value
            checked += 1
    assert checked > 200
