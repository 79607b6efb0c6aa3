"""What a kernel may ask of a row, whether dense or sparse."""

from typing import Any

import numpy as np
from numba.extending import overload

from centroidal.kernels import sparse
from centroidal.kernels import vector as v
from centroidal.kernels.jit import INLINE, ZERO, Compiled
from centroidal.kernels.rows import Rows, distance, factor, fetch, fetch_center, prefetch_row
from centroidal.kernels.sums import Grid, deposit, deposit_weighted
from centroidal.kernels.vector import LANES


def _by_kind(for_dense: Compiled, for_sparse: Compiled) -> Compiled:
    """A function that compiles to one or the other, by the type of its first argument."""

    def generic(*args: Any) -> Any:
        raise TypeError("only kernels can call this")

    @overload(generic, jit_options=INLINE, strict=False)
    def choose(*args: Any) -> Compiled:
        return for_dense if args[0].instance_class is Rows else for_sparse

    return generic


def _dense_cost(rows: Any, i: int, centers: Any, j: int, scratch: np.ndarray) -> float:
    return distance(rows, i, centers, j)


def _sparse_cost(rows: Any, i: int, centers: Any, j: int, scratch: np.ndarray) -> float:
    return sparse.cost(rows, i, centers, j, scratch)


def _dense_read_ahead(rows: Any, i: int) -> None:
    prefetch_row(rows, i)


def _sparse_read_ahead(rows: Any, i: int) -> None:
    v.prefetch(rows.columns, rows.starts[i])
    v.prefetch(rows.values, rows.starts[i])


def _dense_book(
    rows: Any, i: int, weight: float, grid: Grid, accounts: Any, old: int, new: int
) -> None:
    if rows.width <= LANES // 2 and not rows.gaps:
        deposit_weighted(grid, accounts, old, new, ZERO, v.lower_half(fetch(rows, i, ZERO)), weight)
        return
    for column in range(0, rows.width, LANES):
        values = fetch(rows, i, column)
        if rows.gaps:
            masses = v.where(values == values, v.splat(weight * grid.top, LANES), 0.0)
            deposit(grid, accounts, old, new, grid.mass_at + LANES + column, masses)
            values = v.where(values == values, values, 0.0)
        deposit_weighted(grid, accounts, old, new, column, values, weight)


def _sparse_book(
    rows: Any, i: int, weight: float, grid: Grid, accounts: Any, old: int, new: int
) -> None:
    for p in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
        value = v.splat(rows.values[p] * factor(rows, i), 1)
        deposit_weighted(grid, accounts, old, new, rows.columns[p], value, weight)


def _dense_pull(rows: Any, i: int, weight: float, centers: Any, j: int, pulls: Any) -> float:
    for column in range(0, rows.width, LANES):
        pull = (fetch(rows, i, column) - fetch_center(centers, j, column)) * weight
        total = fetch_center(pulls, j, column) + pull
        v.store_first(pulls, j * rows.width + column, rows.width - column, total)
    return 0.0


def _sparse_pull(rows: Any, i: int, weight: float, centers: Any, j: int, pulls: Any) -> float:
    for p in range(rows.starts[i], rows.starts[i + 1]):
        pulls[j, rows.columns[p]] += rows.values[p] * factor(rows, i) * weight
    return weight


cost = _by_kind(_dense_cost, _sparse_cost)  # `scratch` holds `LANES` floats.
read_ahead = _by_kind(_dense_read_ahead, _sparse_read_ahead)
book = _by_kind(_dense_book, _sparse_book)
# Adds weight × (row − centre) to `pulls`, but for a multiple of the centre, which it returns.
pull = _by_kind(_dense_pull, _sparse_pull)
