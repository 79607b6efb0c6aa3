"""From labels to clusters: the rows' sums and their costs."""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import kinds
from centroidal.kernels import vector as v
from centroidal.kernels.jit import kernel
from centroidal.kernels.sums import Grid, deposit, enrol
from centroidal.kernels.vector import LANES

_STRIPE = 2048  # Rows in a run that goes to one set of accounts


class Ledger(NamedTuple):
    labels: np.ndarray
    booked: np.ndarray  # The labels that the books reflect: -1 at first.
    weights: np.ndarray  # Empty if all are 1.
    books: np.ndarray


@kernel
def transfer(
    rows: Any,
    centers: Any,
    grid: Grid,
    ledger: Ledger,
    joined: np.ndarray,
    first_row: int,
    last_row: int,
    start: int,
    stop: int,
) -> None:
    """Book the rows whose label changed, and add their costs to `joined` unless it is empty.

    The sets of accounts from `start` to `stop` each take their turn of the stripes of rows.
    """
    labels, booked, weights, books = ledger
    moved, scratch = np.empty(_STRIPE, np.int64), np.empty(LANES)
    ahead = 1 + min(512 // grid.mass_at, 31)
    for part in range(start, stop):
        accounts = books[part]
        for stripe in range(first_row + part * _STRIPE, last_row, len(books) * _STRIPE):
            count, end = 0, min(stripe + _STRIPE, last_row)
            for first in range(stripe, end, LANES):
                now = v.load_first(labels, first, end - first, np.int32)
                mask = v.bits(now == v.load_first(booked, first, end - first, np.int32)) ^ 0xFFFF
                while mask:
                    moved[count] = first + v.lowest_bit(mask)
                    count += 1
                    mask &= mask - 1
            for m in range(min(ahead, count)):
                kinds.read_ahead(rows, moved[m])
            for m in range(count):
                kinds.read_ahead(rows, moved[min(m + ahead, count - 1)])
                i = moved[m]
                old, new = np.int64(booked[i]), np.int64(labels[i])
                weight = weights[i] if grid.weighted else 1.0
                kinds.book(rows, i, weight, grid, accounts, old, new)
                enrol(accounts, old, new, i)
                if grid.weighted:
                    deposit(grid, accounts, old, new, grid.mass_at, v.splat(weight * grid.top, 1))
                if len(joined):
                    joined[part, new] += weight * kinds.cost(rows, i, centers, new, scratch)
                booked[i] = new


@kernel
def own_distances(
    rows: Any, centers: Any, labels: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    scratch = np.empty(LANES)
    for i in range(start, stop):
        kinds.read_ahead(rows, min(i + 16, stop - 1))
        out[i] = kinds.cost(rows, i, centers, np.int64(labels[i]), scratch)


@kernel
def sum_by_label(labels: np.ndarray, k: int, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add up weighted values for each label. An empty array stands for ones."""
    sums, totals = np.empty((k, 4)), np.empty(k)  # Four each, so an addition need not wait.
    for j in range(k):
        v.store(sums, 4 * j, v.splat(0.0, 4))
    for i in range(np.uint64(len(labels))):
        value = values[i] if len(values) else 1.0
        sums[np.uint32(labels[i]), i & np.uint64(3)] += (
            value * weights[i] if len(weights) else value
        )
    for j in range(k):
        totals[j] = v.total(v.load(sums, 4 * j, 4))
    return totals


@kernel
def renumber(labels: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(labels)):
        out[i] = ranks[np.uint32(labels[i])]
