"""Sparse rows: the same reference distance, and a screen that reads only the stored values."""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import helper, inline, kernel
from centroidal.kernels.rows import factor, fetch_center, is_nearer
from centroidal.kernels.target import TILE
from centroidal.kernels.vector import LANES

# A distance from products is kept only if it is at least this share of the terms that cancelled.
TRUSTED = 2.0**-7
_PAIR = 2 * LANES
_STRIPE = 256  # Columns that are transposed together, so that each centre is read in runs


class SparseRows(NamedTuple):
    """A CSR matrix with sorted, distinct columns in each row. See `Rows` for the scaling."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    scale: float
    factors: np.ndarray


class SparseCenters(NamedTuple):
    exact: np.ndarray
    squares: np.ndarray  # |c|²
    support: np.ndarray  # Each centre's columns that are not zero,
    sizes: np.ndarray  # and how many those are.


@kernel
def index_centers(centers: SparseCenters, start: int, stop: int) -> None:
    for j in range(start, stop):
        size, squares = 0, v.splat(0.0, LANES)
        for column in range(0, centers.exact.shape[1], LANES):
            values = fetch_center(centers.exact, j, column)
            squares, mask = squares + values * values, v.bits(v.magnitude(values) > 0.0)
            while mask:
                centers.support[j, size] = column + v.lowest_bit(mask)
                size += 1
                mask &= mask - 1
        centers.squares[j], centers.sizes[j] = v.total(squares), size


@kernel
def transpose_centers(
    centers: np.ndarray, zoom: float, by_column: np.ndarray, start: int, stop: int
) -> None:
    """Fill the lines `start` to `stop` of `by_column`, a square at a time, padding with zeros."""
    (k, width), square = centers.shape, np.empty(2 * LANES * LANES, by_column.dtype)
    for stripe in range(start, stop, _STRIPE):
        for first in range(0, by_column.shape[1], LANES):
            for column in range(stripe, min(stripe + _STRIPE, stop), LANES):
                for j in range(first, first + LANES):
                    count = width - column if j < k else 0
                    values = v.load_first(centers, j * width + column, count, np.float64) * zoom
                    v.store(
                        square, (LANES + j - first) * LANES, v.convert(values, square.dtype.type)
                    )
                v.transpose(square, 0, LANES, square, LANES * LANES)
                for line in range(min(LANES, stop - column)):
                    values_of_line = v.load(square, line * LANES, LANES)
                    v.store(by_column, (column + line) * by_column.shape[1] + first, values_of_line)


@helper
def reference(rows: SparseRows, i: int, centers: SparseCenters, j: int, sums: np.ndarray) -> float:
    """The dense reference, bit for bit: columns where both are zero add nothing to it."""
    v.store(sums, 0, v.splat(0.0, LANES))
    p, q, width = np.int64(rows.starts[i]), 0, centers.exact.shape[1]
    while p < rows.starts[i + 1] or q < centers.sizes[j]:
        of_row = rows.columns[p] if p < rows.starts[i + 1] else width
        of_center = centers.support[j, q] if q < centers.sizes[j] else width
        column = min(of_row, of_center)
        value = rows.values[p] * factor(rows, i) if of_row == column else 0.0
        difference = value - centers.exact[j, column]
        sums[column % LANES] += difference * difference
        p += of_row == column
        q += of_center == column
    return v.total(v.load(sums, 0, LANES))


@inline
def cost(rows: SparseRows, i: int, centers: SparseCenters, j: int, sums: np.ndarray) -> float:
    """A squared distance to about 1e-13, from the row's own columns where that is safe."""
    inside = covered = 0.0
    for p in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
        center = centers.exact[np.uint64(j), np.uint64(rows.columns[p])]
        inside += (rows.values[p] * factor(rows, i) - center) ** 2
        covered += center * center
    result = inside + (centers.squares[j] - covered)
    if result < TRUSTED * centers.squares[j]:
        return reference(rows, i, centers, j, sums)
    return result


@inline
def _multiply_panel(
    rows: SparseRows, i: int, scale: float, by_column: np.ndarray, first: int, zero: Any
) -> Any:
    """A row's products with as many centres as `zero` has lanes, in two chains of additions."""
    even = odd = zero
    start, stop, padded = (
        np.uint64(rows.starts[i]),
        np.uint64(rows.starts[i + 1]),
        by_column.shape[1],
    )
    for p in range(start, stop):
        line = v.load_like(by_column, rows.columns[p] * padded + first, zero)
        even, odd = odd, v.multiply_add(line, rows.values[p] * scale, even)
    return even + odd


@inline
def multiply(rows: SparseRows, i: int, zoom: float, by_column: np.ndarray, out: np.ndarray) -> None:
    """A row's product with every centre. See `lanes_for` for their padding."""
    scale, zero = factor(rows, i) * zoom, out.dtype.type(0)
    if by_column.shape[1] == LANES:
        v.store(out, 0, _multiply_panel(rows, i, scale, by_column, 0, v.splat(zero, LANES)))
    elif by_column.shape[1] == _PAIR:
        v.store(out, 0, _multiply_panel(rows, i, scale, by_column, 0, v.splat(zero, _PAIR)))
    else:
        for first in range(0, by_column.shape[1], TILE):
            v.store(
                out, first, _multiply_panel(rows, i, scale, by_column, first, v.splat(zero, TILE))
            )


@kernel
def row_squares(rows: SparseRows, out: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        square = 0.0
        for p in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
            square += (rows.values[p] * factor(rows, i)) ** 2
        out[i] = square


@kernel
def scan_sparse(
    rows: SparseRows,
    of_rows: np.ndarray,
    centers: SparseCenters,
    ranks: np.ndarray,
    zoom: float,
    by_column: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Label rows exactly. `of_rows` are their squares, and `zoom` brings the centres within 1."""
    k, padded = len(ranks), by_column.shape[1]
    products, scores, sums = np.empty(padded, np.float32), np.empty(padded), np.empty(LANES)
    squares = np.empty(padded)
    for j in range(padded):
        squares[j] = centers.squares[j] * zoom * zoom if j < k else 2.0**900
    for i in range(start, stop):
        multiply(rows, i, zoom, by_column, products)
        square, roundings = (
            of_rows[i] * zoom * zoom,
            (rows.starts[i + 1] - rows.starts[i] + 64) * 2.0**-24,
        )
        rounding = roundings * (1 + roundings)
        ceilings = v.splat(np.inf, LANES)
        for first in range(0, padded, LANES):
            own = v.load(squares, first, LANES)
            score = own - v.convert(v.load(products, first, LANES), np.float64) * 2.0
            error = (own + square) * rounding + 2.0**-80
            ceilings = v.minimum(score + error, ceilings)
            v.store(scores, first, score - error)
        threshold, contenders = v.least(ceilings), 0
        for first in range(0, padded, LANES):
            mask = v.bits(v.load(scores, first, LANES) <= threshold)
            if mask:
                labels[i] = first + v.lowest_bit(mask)
                contenders += 2 if mask & (mask - 1) else 1
        wild = not square < 2.0**100  # Beyond float32, or not a number
        if contenders > 1 or wild:
            labels[i], best_cost, best_rank = -1, np.inf, -1
            for j in range(k):
                if scores[j] <= threshold or wild:
                    exact = reference(rows, i, centers, j, sums)
                    if is_nearer(exact, ranks[j], best_cost, best_rank):
                        labels[i], best_cost, best_rank = j, exact, ranks[j]


@kernel
def pairwise_sparse(
    rows: SparseRows,
    of_rows: np.ndarray,
    centers: SparseCenters,
    by_column: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Squared distances from rows, whose squares are `of_rows`, to all centres."""
    products, sums = np.empty(by_column.shape[1]), np.empty(LANES)
    for i in range(start, stop):
        multiply(rows, i, 1.0, by_column, products)
        for j in range(out.shape[1]):
            terms = of_rows[i] + centers.squares[j]
            result = terms - 2 * products[j]
            out[i, j] = result if result >= TRUSTED * terms else cost(rows, i, centers, j, sums)


@kernel
def sparse_inverse_lengths(rows: SparseRows, out: np.ndarray, start: int, stop: int) -> None:
    """The same bits as `inverse_lengths` gives for dense rows."""
    sums = np.empty(LANES)
    for i in range(start, stop):
        peak = 0.0
        for p in range(rows.starts[i], rows.starts[i + 1]):
            peak = max(peak, abs(rows.values[p]))
        shrink = 1 / peak
        v.store(sums, 0, v.splat(0.0, LANES))
        for p in range(rows.starts[i], rows.starts[i + 1]):
            sums[rows.columns[p] % LANES] += (rows.values[p] * shrink) ** 2
        out[i] = shrink / np.sqrt(v.total(v.load(sums, 0, LANES)))
