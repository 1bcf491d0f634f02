"""Each number's mean and spread over all classes, in which it is measured."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats
from streamnb.model.statistics.moments import Moments

TINY = np.finfo(float).tiny


class Units(NamedTuple):
    centers: Floats  # [dims]
    spreads: Floats  # [dims] 0 for a constant


def units_of(moments: Moments) -> Units:
    counts, means, squares = moments.alone
    shares = counts / np.maximum(counts.sum(axis=0), TINY)
    centers = (shares * means).sum(axis=0)
    variances = squares / np.maximum(counts, TINY) + (means - centers) ** 2
    spreads = np.sqrt((shares * variances).sum(axis=0))
    return Units(centers, np.where(spreads > 1e-13 * np.abs(centers), spreads, 0))
