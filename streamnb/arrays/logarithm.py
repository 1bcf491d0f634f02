"""A logarithm that vectorises, where the C library's would be called for one value at a time."""

import math

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import bits_float, float_bits, inlined

# The bits of the floats 1, √½ and 2^52.
_ONE = U64(0x3FF0000000000000)
_ROOT_HALF = U64(0x3FE6A09E667F3BCD)
_TWO_TO_52 = U64(0x4330000000000000)
_MANTISSA = U64(2**52 - 1)
_LN_2 = math.log(2)


@inlined
def fast_log(value: float) -> float:
    """ln of a positive, finite, normal float, to within 1e-10.

    With value = m * 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)), whose series is quick.
    """
    shifted = float_bits(value) + (_ONE - _ROOT_HALF)
    exponent = bits_float(_TWO_TO_52 | shifted >> U64(52)) - (2.0**52 + 1023)
    mantissa = bits_float((shifted & _MANTISSA) + _ROOT_HALF)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    fourth = square * square
    series = (2 + 2 / 3 * square) + fourth * ((2 / 5 + 2 / 7 * square) + fourth * (2 / 9 + 2 / 11 * square))
    return exponent * _LN_2 + ratio * series
