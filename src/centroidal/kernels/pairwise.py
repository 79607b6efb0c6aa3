"""Distances from every dense row to every centre, in float64, on the scan's register tile.

Here the centres take the lanes, so that each row's distances come out side by side.
"""

from typing import NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import inline, kernel
from centroidal.kernels.rows import Rows, distance, fetch
from centroidal.kernels.target import TILE
from centroidal.kernels.tiles import float_products
from centroidal.kernels.vector import LANES

PANEL = max(TILE // 2, LANES)  # Centres in the lanes of one register tile
_BATCH = 64  # Rows that meet a panel while it is in cache


class Panels(NamedTuple):
    exact: np.ndarray  # The centres
    origin: np.ndarray  # Padded to a multiple of `LANES`
    values: np.ndarray  # For each panel, a line for each centred column, then one of |c|²


@kernel
def fill_panels(panels: Panels) -> None:
    width = panels.exact.shape[1]
    for j in range(len(panels.exact)):
        square = 0.0
        for column in range(width):
            value = panels.exact[j, column] - panels.origin[column]
            panels.values[j // PANEL, column, j % PANEL] = value
            square += value * value
        panels.values[j // PANEL, width, j % PANEL] = square


@inline
def _center_rows(
    rows: Rows, first: int, count: int, origin: np.ndarray, batch: np.ndarray, squares: np.ndarray
) -> None:
    for r in range(count):
        square = v.splat(0.0, LANES)
        for column in range(0, rows.width, LANES):
            values = fetch(rows, first + r, column) - v.load(origin, column, LANES)
            square = v.multiply_add(values, values, square)
            v.store(batch[r], column, values)
        squares[r] = v.total(square)


@kernel
def pairwise(
    rows: Rows, panels: Panels, root_scale: float, out: np.ndarray, start: int, stop: int
) -> None:
    """Squared distances; or distances times `root_scale`, unless it is zero.

    `out` holds the bits of float32 or float64, as `Rows.words` does. Where too much of
    |x|² + |c|² − 2 x·c cancels, or a row has gaps, the reference distance is used.
    """
    k, width = panels.exact.shape
    single = out.shape[1] == k
    trusted = (4 + np.sqrt(width)) * (2.0**-31 if single else 2.0**-12)
    batch, squares = np.zeros((_BATCH, len(panels.origin))), np.empty(_BATCH)
    products, redone = np.empty(4 * PANEL), np.empty(LANES)
    zero = v.splat(0.0, PANEL)
    for first in range(start, stop, _BATCH):
        count = min(_BATCH, stop - first)
        _center_rows(rows, first, count, panels.origin, batch, squares)
        for p in range(len(panels.values)):
            panel = panels.values[p]
            for r in range(count):
                if r % 4 == 0:
                    four = batch[r], batch[r + 1], batch[r + 2], batch[r + 3]
                    float_products(panel, width, four, (zero, zero, zero, zero), products, 0)
                for j in range(p * PANEL, min((p + 1) * PANEL, k), LANES):
                    terms = v.load(panel, width * PANEL + j % PANEL, LANES) + squares[r]
                    result = terms - v.load(products, r % 4 * PANEL + j % PANEL, LANES) * 2.0
                    doubtful = ~v.bits(terms * trusted < result) & ((1 << min(LANES, k - j)) - 1)
                    if doubtful:
                        v.store(redone, 0, result)
                        while doubtful:
                            lane = v.lowest_bit(doubtful)
                            redone[lane] = distance(rows, first + r, panels.exact, j + lane)
                            doubtful &= doubtful - 1
                        result = v.load(redone, 0, LANES)
                    if root_scale:
                        result = v.sqrt(result) * root_scale
                    at = (first + r) * k + j
                    if single:
                        v.store_first(out, at, k - j, v.convert(result, np.float32))
                    else:
                        v.store_first(out, 2 * at, k - j, result)
