"""Where and when each sample came from."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Hashes, Ints
from streamnb.samples.batch import Positions, Samples

OFFSET_BITS = 46
"""A partition and an offset pack into one number, with the offset in these low bits."""

MAX_AHEAD = 3_600_000
"""How many milliseconds a time may lie ahead of a later event, by clocks that differ. Kafka's default is the same."""

EARLIEST = np.iinfo(np.int64).min


class Stamps(NamedTuple):
    """What orders the samples of a key: the time, then the partition and offset packed in one number."""

    times: Ints
    places: Ints


class Identities(NamedTuple):
    """What finds each row again among the kept samples."""

    keys: Hashes  # 0 for a row with none
    fingerprints: Hashes  # by which the pool ranks it
    epochs: Floats  # when it came, in half-lives

    def take(self, chosen: Ints) -> "Identities":
        return Identities(self.keys[chosen], self.fingerprints[chosen], self.epochs[chosen])


def times_of(samples: Samples, positions: Positions | None) -> Floats:
    """Each sample's own time, or else its record's, in milliseconds or NaN."""
    recorded = _record_times(samples, positions)
    return recorded if samples.times is None else np.where(np.isnan(samples.times), recorded, samples.times)


def _record_times(samples: Samples, positions: Positions | None) -> Floats:
    if positions is None:
        return np.full(samples.size, np.nan)
    return np.where(positions.timestamps < 0, np.nan, positions.timestamps)


def _believable_times(samples: Samples, positions: Positions | None) -> Floats:
    """Like `times_of`, but passes over a sample's time after its record's, and either after the reading."""
    recorded = _record_times(samples, positions)
    recorded[recorded > samples.read_at + MAX_AHEAD] = np.nan
    if samples.times is None:
        return recorded
    return np.where(samples.times <= np.fmin(recorded, samples.read_at) + MAX_AHEAD, samples.times, recorded)


def stamps_of(samples: Samples, positions: Positions | None, newest: int) -> Stamps:
    """Orders the samples. One with no believable time is later than all before it, of which the `newest` is given."""
    times = _believable_times(samples, positions)
    so_far = np.fmax.accumulate(np.fmax(times, newest))
    places = _places(positions) if positions else np.full(samples.size, np.iinfo(np.int64).max)
    return Stamps(np.where(np.isnan(times), so_far, times).astype(np.int64), places)


def origins_of(samples: Samples, keys: Hashes, places: Hashes) -> Hashes:
    """What tells equal samples apart: the key, or else the id, or else one of `places`."""
    if capture := samples.capture(samples.settings.samples.id):
        ids = capture.hashes()
        places = np.where(ids, ids, places)
    return np.where(keys, keys, places)


def places_of(positions: Positions | None, serials: Ints) -> Hashes:
    return (_places(positions) if positions else serials).view(np.uint64)


def _places(positions: Positions) -> Ints:
    places: Ints = positions.partitions << OFFSET_BITS | positions.offsets
    return places
