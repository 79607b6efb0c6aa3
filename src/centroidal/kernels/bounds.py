"""The bounds that let a tile skip most centres.

Each row has a radius, which its nearest centre lies within. For each centre, a band of tiles has
a slack: the least by which that centre lies outside the radius of any of its rows. Slack shrinks
as the centre drifts and as radii grow, and a centre is scanned only once it has none left.
Slack is padded with NaN to a multiple of `LANES`.
"""

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import ZERO, inline, kernel
from centroidal.kernels.rows import fetch_center
from centroidal.kernels.vector import LANES

MARGIN = np.float32(2.0**-20)  # Outweighs the float32 rounding in one update of a slack.
FORGET = 2.0**100  # A drift that leaves no slack


@inline
def pick(slack: np.ndarray, above: float, limit: float, picks: np.ndarray, count: int) -> int:
    """List the centres whose slack is within `limit`, but not within `above`."""
    for first in range(0, len(slack), LANES):
        line = v.load(slack, first, LANES)
        mask = v.bits(line <= limit) & ~v.bits(line <= above)
        while mask:
            picks[count] = first + v.lowest_bit(mask)
            count += 1
            mask &= mask - 1
    return count


@inline
def wear(old: np.ndarray, drifts: np.ndarray, slack: np.ndarray, picks: np.ndarray) -> int:
    """Take the drifts from the slack. Lists the centres with none left, if a label can change."""
    for first in range(0, len(slack), LANES):
        line = v.load(old, first, LANES)
        v.store(slack, first, line - v.magnitude(line) * MARGIN - v.load(drifts, first, LANES))
    count = pick(slack, np.nan, 0.0, picks, ZERO)
    if count == 1 and slack[picks[0]] > -FORGET:
        # One centre has all the rows. Its slack was zero at the last scan, and has since fallen
        # by its drift, which is the most that their radii can have grown.
        return int(pick(slack, 0.0, -np.float64(slack[picks[0]]), picks, count) > 1)
    stirred = False
    for p in range(count):
        stirred |= drifts[picks[p]] > 0
    return count if stirred else 0


@inline
def renew(
    slack: np.ndarray, growth: float, radius: float, picks: np.ndarray, gaps: np.ndarray, count: int
) -> None:
    """Bring a tile's slack up to date: afresh for the centres that it scanned."""
    for first in range(0, len(slack), LANES):
        v.store(slack, first, v.load(slack, first, LANES) - growth)
    for p in range(count):
        reach = np.sqrt(max(gaps[p], np.float32(0)) + radius * radius)
        slack[picks[p]] = max(reach * (np.float32(1) - MARGIN) - radius, np.float32(0))


@inline
def keep(
    table: np.ndarray,
    tiles_a_band: int,
    t: int,
    is_last: bool,
    slack: np.ndarray,
    so_far: np.ndarray,
) -> None:
    """Fold a tile's slack into its band's, which is stored once the band is through."""
    band, place = divmod(t, tiles_a_band)
    target = table[band] if place + 1 == tiles_a_band or is_last else so_far
    for first in range(0, len(slack), LANES):
        line = v.load(slack, first, LANES)
        v.store(target, first, v.minimum(line, v.load(so_far, first, LANES)) if place else line)


@kernel
def measure_drifts(
    old: np.ndarray, new: np.ndarray, zoom: float, drifts: np.ndarray, start: int, stop: int
) -> None:
    """How far each centre went, rounded up: above zero for any move at all."""
    for j in range(start, stop):
        squares, moved = v.splat(0.0, LANES), 0
        for column in range(0, new.shape[1], LANES):
            step = fetch_center(new, j, column) - fetch_center(old, j, column)
            squares = v.multiply_add(step * zoom, step * zoom, squares)
            moved |= v.bits(v.magnitude(step) > 0.0)
        drift = min(np.sqrt(v.total(squares)) * (1 + MARGIN) + 2.0**-100, FORGET)
        drifts[j] = drift if moved else 0.0
