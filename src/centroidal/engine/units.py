"""The powers of two that keep arithmetic in range, whatever the data's units."""

import math

import numpy as np

from centroidal.blocks.block import round_up
from centroidal.kernels.sums import Grid
from centroidal.kernels.vector import LANES

_RANGE = 200  # The largest magnitude is brought within 2 to the ± this.
SUMMED_BITS = 300  # Sums are exact down to this many bits below the largest magnitude.


def scale_for(peak: float) -> float:
    exponent = math.frexp(peak)[1]
    return 2.0 ** (max(-_RANGE, min(exponent, _RANGE)) - exponent)


def grid_for(
    shape: tuple[int, int],
    extent: tuple[float, float],
    weight_extent: tuple[float, float] | None,
    gaps: bool,
) -> Grid:
    """As few limbs as hold every weighted value exactly, and any sum of them."""
    high, low = _exponents(extent)
    low, top = max(low, high - SUMMED_BITS), 2.0**high
    if weight_extent:
        weight_high, weight_low = _exponents(weight_extent)
        high, low = high + weight_high, low + weight_low
    bits = min(50, 61 - shape[0].bit_length())
    units = [2.0**unit for unit in range(high - bits, low - bits, -bits)]
    columns = round_up(shape[1], LANES)
    stride = columns + LANES * bool(weight_extent or gaps) + columns * gaps
    return Grid(np.array(units), columns, stride, top, weight_extent is not None)


def _exponents(extent: tuple[float, float]) -> tuple[int, int]:
    """Every value is below 2 to the first, and a multiple of 2 to the second."""
    peak, finest = extent
    return (math.frexp(peak)[1], math.frexp(finest)[1] - 1) if peak else (1, 0)
