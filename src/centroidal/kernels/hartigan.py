"""Hartigan's single-row moves on sparse rows.

A sparse row is much of its own centre in its few columns, so Lloyd's rule seldom lets it leave.
Hartigan's rule discounts that pull. The cost is a constant less the clusters' worths, which follow
from their sums of rows; a move changes those only in the row's own columns.
"""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import inline, kernel
from centroidal.kernels.rows import factor
from centroidal.kernels.sparse import SparseRows, multiply
from centroidal.kernels.swaps import ALONE
from centroidal.kernels.vector import LANES

_MARGIN = 1e-5  # A gain under this share of a row's square may be float32's rounding.


class Sums(NamedTuple):
    """The clusters, padded as `multiply` needs."""

    by_column: np.ndarray  # Each cluster's weighted sum of rows, times `zoom`
    squares: np.ndarray  # Of those sums
    masses: np.ndarray
    zoom: float
    cosine: bool


@inline
def _worths(sums: Sums, squares: Any, masses: Any) -> Any:
    return v.sqrt(v.maximum(squares, 0.0)) * 2.0 if sums.cosine else squares / masses


@inline
def _add(rows: SparseRows, i: int, weight: float, sums: Sums, j: int) -> None:
    scale, growth = weight * factor(rows, i) * sums.zoom, 0.0
    for p in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
        place = np.uint64(rows.columns[p]), np.uint64(j)
        old = np.float64(sums.by_column[place])
        sums.by_column[place] = new = np.float32(old + rows.values[p] * scale)
        growth += (new - old) * (new + old)
    sums.squares[j] += growth
    sums.masses[j] += weight


@kernel
def add_rows(
    rows: SparseRows, weights: np.ndarray, sums: Sums, labels: np.ndarray, start: int, stop: int
) -> None:
    for i in range(start, stop):
        _add(rows, i, weights[i], sums, np.int64(labels[i]))


@kernel
def multiply_sums(
    rows: SparseRows,
    weights: np.ndarray,
    sums: Sums,
    labels: np.ndarray,
    gram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add to `gram` the products of the sums of clusters `start` to `stop` with every sum."""
    products = np.empty(len(sums.masses), np.float32)
    for i in range(len(labels)):
        if start <= labels[i] < stop:
            multiply(rows, i, sums.zoom, sums.by_column, products)
            line = gram[labels[i]]
            for j in range(len(line)):
                line[j] += weights[i] * products[j]


@kernel
def relocate(
    rows: SparseRows,
    weights: np.ndarray,
    sums: Sums,
    labels: np.ndarray,
    of_rows: np.ndarray,
    start: int,
    stop: int,
) -> float:
    """Move each row to where it adds most worth. `of_rows` are their squares. Returns the gain."""
    products, gain = np.empty(len(sums.masses), np.float32), 0.0
    for i in range(start, stop):
        own, weight = np.int64(labels[i]), weights[i]
        if sums.masses[own] - weight <= ALONE * sums.masses[own]:
            continue
        multiply(rows, i, sums.zoom, sums.by_column, products)
        square = weight * of_rows[i] * sums.zoom**2
        best, best_worth, own_worth = own, -np.inf, 0.0
        for first in range(0, len(products), LANES):
            squares, masses = v.load(sums.squares, first, LANES), v.load(sums.masses, first, LANES)
            is_own = v.ramp(first) == own
            signed = v.where(is_own, v.splat(-weight, LANES), weight)
            product = v.convert(v.load(products, first, LANES), np.float64)
            after = _worths(
                sums, squares + product * signed * 2.0 + weight * square, masses + signed
            )
            change = after - _worths(sums, squares, masses)
            if first <= own < first + LANES:
                own_worth = -v.total(v.where(is_own, change, 0.0))
            worths = v.where(is_own, -np.inf, v.where(masses > 0.0, change, -np.inf))
            worth = v.greatest(worths)
            if worth > best_worth:
                best = first + v.lowest_bit(v.bits(worths == worth))
                best_worth = worth
        if best_worth - own_worth > _MARGIN * square:
            _add(rows, i, -weight, sums, own)
            _add(rows, i, weight, sums, best)
            labels[i] = best
            gain += best_worth - own_worth
    return gain
