"""Dense rows, and the reference distance that defines every label."""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import inline, kernel
from centroidal.kernels.vector import LANES


class Rows(NamedTuple):
    """A C-ordered matrix. Both float types look alike, so that each kernel compiles once."""

    words: np.ndarray  # The values' bits as read-only uint32: two words a column for float64.
    width: int
    scale: float  # A power of two that keeps squares within float64.
    factors: np.ndarray  # One for each row, in place of `scale` (cosine); or empty.
    gaps: bool  # Whether NaN means "not observed".


NO_FLOATS = np.empty(0)


def rows_of(
    matrix: np.ndarray, scale: float = 1.0, factors: np.ndarray = NO_FLOATS, gaps: bool = False
) -> Rows:
    words = matrix.view(np.uint32)
    words.setflags(write=False)
    return Rows(words, matrix.shape[1], scale, factors, gaps)


@inline
def factor(rows: Any, i: int) -> float:
    return rows.factors[i] if len(rows.factors) else rows.scale


@inline
def fetch(rows: Rows, i: int, column: int) -> Any:
    """`LANES` scaled values of a row, in float64, and zeros past its end."""
    words, count = rows.words, rows.width - column
    if words.shape[1] == rows.width:
        values = v.load_first(words, i * rows.width + column, count, np.float32)
        return v.convert(values, np.float64) * factor(rows, i)
    return v.load_first(words, 2 * (i * rows.width + column), count, np.float64) * factor(rows, i)


@inline
def fetch_center(centers: np.ndarray, j: int, column: int) -> Any:
    width = centers.shape[1]
    return v.load_first(centers, j * width + column, width - column, np.float64)


@inline
def prefetch_part(rows: Rows, i: int, column: int) -> None:
    """Start reading the cache lines that `fetch` will touch."""
    size = 1 if rows.words.shape[1] == rows.width else 2
    first, span = (i * rows.width + column) * size, (4 if rows.width <= 4 else LANES) * size
    if column == 0:
        v.prefetch(rows.words, first)
    if span > 16:
        v.prefetch(rows.words, first + 16)
    v.prefetch(rows.words, first + span - 1)


@inline
def prefetch_row(rows: Rows, i: int) -> None:
    for column in range(0, rows.width, LANES):
        prefetch_part(rows, i, column)


@inline
def distance(rows: Rows, i: int, centers: np.ndarray, j: int) -> float:
    """The reference: squared float64 differences, with no fused operation.

    Column c adds to partial sum c mod 16, in order; the upper half of the partial sums is then
    added to the lower half until one is left.
    """
    sums = v.splat(0.0, LANES)
    for column in range(0, rows.width, LANES):
        difference = fetch(rows, i, column) - fetch_center(centers, j, column)
        if rows.gaps:
            difference = v.where(difference == difference, difference, 0.0)
        sums = sums + difference * difference
    return v.total(sums)


@inline
def is_nearer(cost: float, rank: int, best_cost: float, best_rank: int) -> bool:
    return cost < best_cost or (cost == best_cost and rank < best_rank)


@inline
def _take(rows: Rows, i: int, out: np.ndarray, at: int) -> None:
    for column in range(0, rows.width, LANES):
        v.store_first(out, at * rows.width + column, rows.width - column, fetch(rows, i, column))


@kernel
def label_directly(
    rows: Rows, centers: Rows, ranks: np.ndarray, labels: np.ndarray, start: int, stop: int
) -> None:
    """Label rows by the reference alone: -1 where no distance is finite.

    The distance is symmetric, so the centres can be of either float type if they play the rows.
    """
    batch = np.empty((8, rows.width))
    for first in range(start, stop, 8):
        for i in range(first, min(first + 8, stop)):
            _take(rows, i, batch, i - first)
        for i in range(first, min(first + 8, stop)):
            best, best_cost, best_rank = -1, np.inf, -1
            for j in range(len(ranks)):
                cost = distance(centers, j, batch, i - first)
                if is_nearer(cost, ranks[j], best_cost, best_rank):
                    best, best_cost, best_rank = j, cost, ranks[j]
            labels[i] = best


@kernel
def take_rows(rows: Rows, indices: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(indices)):
        _take(rows, indices[at], out, at)


@kernel
def inverse_lengths(rows: Rows, out: np.ndarray, start: int, stop: int) -> None:
    """One over each row's length, measured against its largest value so that nothing overflows."""
    for i in range(start, stop):
        peaks = v.splat(0.0, LANES)
        for column in range(0, rows.width, LANES):
            peaks = v.maximum(v.magnitude(fetch(rows, i, column)), peaks)
        shrink, squares = 1 / v.greatest(peaks), v.splat(0.0, LANES)
        for column in range(0, rows.width, LANES):
            values = fetch(rows, i, column) * shrink
            squares = squares + values * values
        out[i] = shrink / np.sqrt(v.total(squares))


@kernel
def extent(values: Rows, start: int, stop: int) -> tuple[float, float]:
    """Of one long row: the largest magnitude, and a bound below the lowest bit set in any value.

    The magnitude is infinite if a value is not finite, gaps aside.
    """
    peak, finest = v.splat(0.0, LANES), v.splat(np.inf, LANES)
    for column in range(start * LANES, stop * LANES, LANES):
        size = v.magnitude(fetch(values, 0, column))
        peak = v.maximum(v.where(size == size, size, 0.0 if values.gaps else np.inf), peak)
        pattern = v.reinterpret(size, np.int64)
        lowest = size - v.reinterpret(pattern & (pattern - 1), np.float64)
        finest = v.minimum(v.where(size > 0.0, lowest, np.inf), finest)
    return v.greatest(peak), v.least(finest)
