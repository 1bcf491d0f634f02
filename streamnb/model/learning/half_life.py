"""A half-life that touches no count: new samples weigh ever more, and readers scale all back down."""

import math

import numpy as np

from streamnb.arrays.jit import Flags, Floats, inlined, kernel
from streamnb.model.saved import Saved, State
from streamnb.settings.values import seconds

MAX_EPOCHS = 100
"""After this many half-lives the stored counts are scaled down, long before they could overflow."""

CONFIRMATIONS = 3
"""A leap of more than a half-life moves the clock only when this many samples in a row make it."""

CLOCK = ("now", "timed_samples", "leaps", "leap_to")
"""What the clock holds: the epoch, how many samples told a time, how many in a row leapt, and the nearest leap."""

NOW, TIMED_SAMPLES, LEAPS, LEAP_TO = range(len(CLOCK))


class HalfLife:
    """Tells time in *epochs*, which are half-lives, by the samples' timestamps or by their count."""

    def __init__(self, half_life: str | int) -> None:
        self._is_timed = isinstance(half_life, str)
        self._length = 1000 * seconds(half_life, "model.half_life") if isinstance(half_life, str) else half_life
        self._clock = np.zeros(len(CLOCK))
        self.origin = 0.0
        """The epoch at which a sample's stored weight is its own."""

    @property
    def now(self) -> float:
        return float(self._clock[NOW])

    @property
    def decay(self) -> float:
        """What a stored weight is worth now."""
        return math.exp2(self.origin - self.now)

    def advance(self, times: Floats, is_counted: Flags) -> Floats:
        """Moves the clock on, and returns each row's epoch. `times` are in milliseconds, or NaN."""
        if not self._is_timed:
            epochs: Floats = self.now + np.cumsum(is_counted) / self._length
            self._clock[NOW] = epochs.max(initial=self.now)
            return epochs
        epochs = np.where(is_counted, times / self._length, np.nan)
        self.origin += _follow(self._clock, epochs)
        return epochs

    def align(self, other: "HalfLife") -> None:
        """Moves both on to the later time, for a merge. Counts of samples cannot be compared, and age neither."""
        now = max(self.now, other.now)
        for each in (self, other):
            if not (self._is_timed and each._clock[TIMED_SAMPLES]):
                each.origin += now - each.now
            each._clock[NOW] = now
        self._clock[TIMED_SAMPLES] += other._clock[TIMED_SAMPLES]

    def rebase(self) -> float:
        """Moves the origin up once in MAX_EPOCHS. Returns what stored weights must be multiplied by."""
        if self.now - self.origin < MAX_EPOCHS:
            return 1.0
        factor = self.decay
        self.origin = self.now
        return factor

    def state(self) -> State:
        return dict(zip(CLOCK, self._clock.tolist(), strict=True)) | {"origin": self.origin}

    def load(self, saved: Saved) -> None:
        self._clock = np.array([saved.number(name, -1e18, 1e18) for name in CLOCK])
        self.origin = saved.number("origin", self.now - MAX_EPOCHS, self.now + MAX_EPOCHS)


@kernel
def _follow(clock: Floats, epochs: Floats) -> float:
    """Moves the clock, and makes each of `epochs` [rows] believable. Returns how far the clock was reset.

    A reset ages nothing. It happens at the first timestamp, and if the next ones show that to be wild.
    """
    reset = 0.0
    for row in range(epochs.size):
        epoch = epochs[row]
        if math.isnan(epoch):
            epochs[row] = clock[NOW]
            continue
        was_wild = clock[TIMED_SAMPLES] < CONFIRMATIONS and epoch < clock[NOW] - MAX_EPOCHS / 10
        if was_wild or clock[TIMED_SAMPLES] == 0:
            for earlier in range(row):
                epochs[earlier] += epoch - clock[NOW]
            reset = reset + epoch - clock[NOW]
            clock[NOW] = epoch
        _tick(clock, epoch)
        epochs[row] = min(epoch, clock[NOW])
    return reset


@inlined
def _tick(clock: Floats, epoch: float) -> None:
    """Follows a step forward at once, and a leap once it is confirmed."""
    clock[TIMED_SAMPLES] += 1
    if epoch > clock[NOW] + 1:
        clock[LEAP_TO] = min(clock[LEAP_TO], epoch) if clock[LEAPS] else epoch
        clock[LEAPS] += 1
        if clock[LEAPS] >= CONFIRMATIONS:
            clock[NOW] = clock[LEAP_TO]
            clock[LEAPS] = 0
    else:
        clock[LEAPS] = 0
    if clock[NOW] < epoch <= clock[NOW] + 1:
        clock[NOW] = epoch
