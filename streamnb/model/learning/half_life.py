"""A half-life that touches no count: new samples weigh ever more, and readers scale all back down."""

import math

import numpy as np

from streamnb.arrays.jit import Flags, Floats, kernel
from streamnb.model.rows import State
from streamnb.model.saved import Saved
from streamnb.settings.values import seconds

MAX_EPOCHS = 100
"""After this many half-lives the stored counts are scaled down, long before they could overflow."""

CONFIRMATIONS = 3
"""A leap of more than a half-life moves the clock only when this many samples in a row make it."""

NOW, SUPPORT, LEAPS, LEAP_TO = range(4)


class HalfLife:
    """Tells time in *epochs*, which are half-lives, by the samples' timestamps or by their count."""

    def __init__(self, half_life: str | int) -> None:
        self._is_timed = isinstance(half_life, str)
        self._half_life = 1000 * seconds(half_life, "model.half_life") if isinstance(half_life, str) else half_life
        self._hands = np.zeros(4)
        self.origin = 0.0
        """The epoch at which a sample's stored weight is its own."""

    @property
    def now(self) -> float:
        return float(self._hands[NOW])

    @property
    def scale(self) -> float:
        return math.exp2(self.origin - self.now)

    def advance(self, times: Floats, counted: Flags) -> Floats:
        """Each row's epoch. `times` are in milliseconds, or NaN."""
        if not self._is_timed:
            epochs: Floats = self.now + np.cumsum(counted) / self._half_life
            self._hands[NOW] = epochs.max(initial=self.now)
            return epochs
        epochs = np.where(counted, times / self._half_life, np.nan)
        self.origin += _follow(self._hands, epochs)
        return epochs

    def align(self, other: "HalfLife") -> None:
        """For a merge: both move on to the later time. Counts of samples cannot be compared, and age neither."""
        now = max(self.now, other.now)
        for clock in (self, other):
            clock.origin += 0 if self._is_timed and clock._hands[SUPPORT] else now - clock.now
            clock._hands[NOW] = now
        self._hands[SUPPORT] += other._hands[SUPPORT]

    def rebase(self) -> float:
        """What stored weights must be multiplied by: 1, except once in MAX_EPOCHS."""
        if self.now - self.origin < MAX_EPOCHS:
            return 1.0
        factor = self.scale
        self.origin = self.now
        return factor

    def state(self) -> State:
        return {"hands": self._hands.copy(), "origin": self.origin}

    def load(self, saved: Saved) -> None:
        self._hands = saved.floats("hands", 4, low=-1e18, high=1e18).copy()
        self.origin = saved.number("origin", self.now - MAX_EPOCHS, self.now + MAX_EPOCHS)


@kernel
def _follow(hands: Floats, epochs: Floats) -> float:
    """Moves the clock, and makes each epoch believable. Returns how far the clock was reset.

    A reset ages nothing. It happens at the first timestamp, and if the next ones show that to be wild.
    """
    reset = 0.0
    for row in range(epochs.size):
        epoch = epochs[row]
        if hands[SUPPORT] < CONFIRMATIONS and (
            epoch < hands[NOW] - MAX_EPOCHS / 10 or (hands[SUPPORT] == 0 and epoch == epoch)
        ):
            for earlier in range(row):
                epochs[earlier] += epoch - hands[NOW]
            reset = reset + epoch - hands[NOW]
            hands[NOW] = epoch
        if epoch > hands[NOW] + 1:
            hands[LEAP_TO] = min(hands[LEAP_TO], epoch) if hands[LEAPS] else epoch
            hands[LEAPS] += 1
            if hands[LEAPS] >= CONFIRMATIONS:
                hands[NOW] = hands[LEAP_TO]
                hands[LEAPS] = 0
        elif epoch == epoch:
            hands[LEAPS] = 0
        if hands[NOW] < epoch <= hands[NOW] + 1:
            hands[NOW] = epoch
        hands[SUPPORT] += epoch == epoch
        epochs[row] = epoch if epoch < hands[NOW] else hands[NOW]
    return reset
