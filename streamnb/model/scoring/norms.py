"""What held-out samples showed to be ordinary, by which a request's familiarity is judged.

Each *sign* of strangeness, such as how rare a text's words are, is measured from its median, in units of how far
ordinary samples stray above that.
"""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats, Int32s
from streamnb.model.numbering import NOWHERE, Kept
from streamnb.model.saved import Saved, State

# The signs of each field, and those of a row as a whole.
RARE_WORDS, RARE_VALUE, FAR_VECTOR = range(3)
FIELD_SIGNS = ("words", "value", "vector")
FAR_NUMBERS, DOUBT = range(2)
ROW_SIGNS = ("numbers", "doubt")

CENTER, UNIT = range(2)
_LARGEST = 1e6


class Norms(NamedTuple):
    """It never changes. A UNIT of 0 says that the fit saw too little of a sign."""

    of_fields: Floats  # [fields, FIELD_SIGNS, 2] the CENTER and the UNIT
    of_rows: Floats  # [ROW_SIGNS, 2]
    strangeness: Floats  # [points] in ascending order
    shares: Floats  # [points] of the samples that were at least so strange

    @classmethod
    def unfitted(cls) -> Self:
        """The shares are about what fits find."""
        strangeness = np.array([-0.01, 0.05, 0.5, 1.1, 2, 4])
        shares = np.array([1, 0.5, 0.2, 0.05, 0.01, 0])
        return cls(np.zeros((0, len(FIELD_SIGNS), 2)), np.zeros((len(ROW_SIGNS), 2)), strangeness, shares)

    def resized(self, fields: int) -> Self:
        return self._replace(of_fields=padded(self.of_fields, (fields, len(FIELD_SIGNS), 2)))

    def reindexed(self, kept: Kept) -> Self:
        return self._replace(of_fields=self.of_fields[kept.fields[kept.fields < len(self.of_fields)]])

    def merged(self, other: Self, fields: Int32s, share: float) -> Self:
        """The larger model's stay. `fields` has the other's numbers here."""
        if share <= 0.5:
            return self
        of_fields = self.of_fields.copy()
        of_fields[fields[fields != NOWHERE]] = other.of_fields[fields != NOWHERE]
        return other._replace(of_fields=of_fields)

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, fields: int) -> Self:
        strangeness = saved.floats("strangeness", None)
        saved.require("strangeness", strangeness.size > 1 and (np.diff(strangeness) > 0).all(), "it is out of order")
        return cls(
            saved.floats("of_fields", fields, len(FIELD_SIGNS), 2, low=-_LARGEST, high=_LARGEST),
            saved.floats("of_rows", len(ROW_SIGNS), 2, low=-_LARGEST, high=_LARGEST),
            strangeness,
            saved.floats("shares", strangeness.size, low=0, high=1),
        )
