"""Each cluster's sum of rows, in wide fixed point, and its mean.

Integer addition is exact, so rows join and leave in any order, on any thread or machine, and the
sum has the same bits. A value is cut into limbs, each a count of its own power-of-two unit.

A cluster's account is a line of int64: a header, then for each limb the columns' sums and the
mass. The books hold one set of accounts for each thread that writes to them.
"""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import ZERO, inline, kernel
from centroidal.kernels.rows import fetch_center
from centroidal.kernels.vector import LANES

COUNT, FINGERPRINT, HEADER = 0, 1, 8  # The fingerprint is a sum of hashes of the rows' indices.


class Grid(NamedTuple):
    """The layout of an account."""

    units: np.ndarray  # Each limb's unit, falling
    mass_at: int  # After the columns, which are padded to a multiple of `LANES`
    stride: int  # From limb to limb. With gaps, a mass for each column follows the row's.
    top: float  # A weight is stored times this power of two, so as to share the values' limbs.
    weighted: bool  # If not, the count is the mass.


@inline
def deposit(grid: Grid, accounts: np.ndarray, old: int, new: int, at: int, values: Any) -> None:
    """Move `values` from one cluster's sums (none, if `old` is negative) to another's."""
    for limb in range(len(grid.units)):
        v.keep_rolled()
        # Adding this rounds to the unit, and leaves the count of units in the lowest bits.
        rounder = np.float64(grid.units[limb] * (1.5 * 2.0**52))
        shifted = values + rounder
        count = v.reinterpret(shifted, np.int64) - rounder.view(np.int64)
        values = values - (shifted - rounder)
        place = new * accounts.shape[1] + HEADER + limb * grid.stride + at
        v.store(accounts, place, v.load_like(accounts, place, count) + count)
        if old >= 0:
            place += (old - new) * accounts.shape[1]
            v.store(accounts, place, v.load_like(accounts, place, count) - count)


@inline
def deposit_weighted(
    grid: Grid, accounts: np.ndarray, old: int, new: int, at: int, values: Any, weight: float
) -> None:
    deposit(grid, accounts, old, new, at, values * weight)
    if weight != 1.0:
        deposit(grid, accounts, old, new, at, v.product_error(values, weight))


@inline
def enrol(accounts: np.ndarray, old: int, new: int, i: int) -> None:
    """Move row `i` from one cluster's count and fingerprint to another's."""
    mark = (i + 1) * 0x2545F4914F6CDD1D
    mark = (mark ^ mark >> 29) * 0x3C79AC492BA7B653
    mark ^= mark >> 32
    accounts[new, COUNT] += 1
    accounts[new, FINGERPRINT] += mark
    if old >= 0:
        accounts[old, COUNT] -= 1
        accounts[old, FINGERPRINT] -= mark


@inline
def _two_sum(a: Any, b: Any) -> Any:
    """Knuth's sum, and what rounding took from it."""
    rounded = a + b
    b_part = rounded - a
    return rounded, (a - (rounded - b_part)) + (b - b_part)


@inline
def _balance(grid: Grid, books: np.ndarray, j: int, at: int) -> Any:
    """`LANES` of a cluster's sums, each as a high and a low float64."""
    high = low = v.splat(0.0, LANES)
    for limb in range(len(grid.units)):
        count = v.splat(0, LANES)
        for part in range(len(books)):
            v.keep_rolled()
            count = count + v.load(books[part, j], HEADER + limb * grid.stride + at, LANES)
        upper = count & -(1 << 32)
        term, rest = _two_sum(v.convert(upper, np.float64), v.convert(count - upper, np.float64))
        high, error = _two_sum(high, term * grid.units[limb])
        low = low + (error + rest * grid.units[limb])
    return _two_sum(high, low)


@inline
def _write_mean(grid: Grid, books: np.ndarray, j: int, count: int, old: Any, out: Any) -> float:
    """Divide a cluster's sums by its mass, rounding once. Returns the mass."""
    mass, mass_low = v.splat(count * grid.top, LANES), v.splat(0.0, LANES)
    if grid.weighted:
        high, low = _balance(grid, books, j, grid.mass_at)
        mass, mass_low = v.splat(v.total(high), LANES), v.splat(v.total(low), LANES)
    whole, width = v.least(mass) / grid.top, old.shape[1]
    for column in range(0, width, LANES):
        if grid.stride > grid.mass_at + LANES:
            mass, mass_low = _balance(grid, books, j, grid.mass_at + LANES + column)
        high, low = _balance(grid, books, j, column)
        inverse = 1.0 / mass
        guess = high * inverse
        rest = (high - guess * mass) - v.product_error(guess, mass) + (low - guess * mass_low)
        mean = v.where(mass > 0.0, (guess + rest / mass) * grid.top, fetch_center(old, j, column))
        v.store_first(out, j * width + column, width - column, mean)
    return whole


@inline
def finish_center(old: np.ndarray, j: int, unit: bool, single: bool, out: np.ndarray) -> float:
    """Normalise and round a mean as asked. Returns its squared shift."""
    width, length, shifts = old.shape[1], 1.0, v.splat(0.0, LANES)
    if unit:
        squares = v.splat(0.0, LANES)
        for column in range(0, width, LANES):
            squares = squares + fetch_center(out, j, column) * fetch_center(out, j, column)
        length = np.sqrt(v.total(squares))
    for column in range(0, width, LANES):
        center, before = fetch_center(out, j, column), fetch_center(old, j, column)
        if unit:
            center = center / length if length > 0 else before
        if single:
            center = v.convert(v.convert(center, np.float32), np.float64)
        shifts = shifts + (center - before) * (center - before)
        v.store_first(out, j * width + column, width - column, center)
    return v.total(shifts)


MASS, SHIFT = 0, 1


@kernel
def move_centers(
    grid: Grid,
    books: np.ndarray,
    unit: bool,
    single: bool,
    old: np.ndarray,
    marks: np.ndarray,
    new: np.ndarray,
    facts: np.ndarray,
    start: int,
    stop: int,
) -> tuple[int, int, int]:
    """Move each centre whose fingerprint differs from its mark, and update `marks` and `facts`.

    Returns how many clusters changed their rows, how many centres moved, and how many are empty.
    """
    changed = moved = empty = 0
    for j in range(start, stop):
        count = mark = ZERO
        for part in range(len(books)):
            v.keep_rolled()
            count += books[part, j, COUNT]
            mark += books[part, j, FINGERPRINT]
        if mark != marks[j]:
            facts[MASS, j] = _write_mean(grid, books, j, count, old, new)
            facts[SHIFT, j] = finish_center(old, j, unit and count > 0, single, new)
        else:
            for column in range(old.shape[1]):
                new[j, column] = old[j, column]
            facts[SHIFT, j] = 0.0
        changed += mark != marks[j]
        moved += facts[SHIFT, j] > 0
        empty += count == 0
        marks[j] = mark
    return changed, moved, empty
