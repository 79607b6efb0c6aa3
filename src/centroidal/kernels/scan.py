"""Exact labels, a tile at a time: skip by bounds, screen in low precision, recheck the few.

Each row has a radius, which its nearest centre lies within. For each centre, a band of tiles has
a slack: the least by which that centre lies outside the radius of any of its rows. Slack shrinks
as the centre drifts and as radii grow, and a centre is scanned only once it has none left.
"""

from typing import NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import helper, inline, kernel
from centroidal.kernels.rows import Rows, distance, fetch_center, is_nearer, prefetch_row
from centroidal.kernels.target import TILE
from centroidal.kernels.tiles import (
    HIGH,
    LOW,
    SQUARE,
    UNBOUNDED,
    Screen,
    encode,
    estimate,
    field,
    list_members,
    multiply,
    slop,
    stage_size,
)
from centroidal.kernels.vector import LANES

_MARGIN = np.float32(2.0**-20)  # Outweighs the float32 rounding in one update of a slack.


class Centers(NamedTuple):
    exact: np.ndarray
    ranks: np.ndarray  # The lowest wins a tie.
    codes: np.ndarray  # See `unpack_centers`.
    drifts: np.ndarray  # Since the last scan, rounded up and padded to a multiple of `LANES`.


class Memory(NamedTuple):
    """What one scan leaves for the next. Any of it may be empty."""

    order: np.ndarray  # Rows that are near each other share a tile.
    tiles: np.ndarray
    labels: np.ndarray  # In tile order
    radii: np.ndarray
    slack: np.ndarray
    band: int  # Tiles that share a line of `slack`


class _Scratch(NamedTuple):
    picks: np.ndarray  # The centres to scan,
    gaps: np.ndarray  # and by how much each one's squared distance exceeds every threshold.
    contenders: np.ndarray  # Positions in `picks` of those that may be nearest to some row,
    scores: np.ndarray  # their lower bounds,
    masks: np.ndarray  # and those rows.
    threshold: np.ndarray  # For each row, a score above which no centre is nearest.
    products: np.ndarray
    labels: np.ndarray
    members: np.ndarray


@helper
def _sweep(
    screen: Screen,
    tile: np.ndarray,
    codes: np.ndarray,
    s: _Scratch,
    start: int,
    stop: int,
    found: int,
) -> int:
    """Scan `picks[start:stop]`, and add to the `found` contenders. Scores leave out |x|²."""
    s.picks[stop] = s.picks[stop + 1] = s.picks[stop + 2] = 0
    threshold = v.load(s.threshold, 0, TILE)
    both_slops = slop(screen, field(screen, tile, SQUARE)) * 2.0
    for first in range(start, stop, 4):
        multiply(screen, tile, codes, s.picks, first, s.products)
        for p in range(first, min(first + 4, stop)):
            code = codes[s.picks[p]]
            cross, error = estimate(
                screen, tile, code, v.load(s.products, (p - first) * TILE, TILE)
            )
            score = cross + code[screen.depth + LOW] - error
            s.gaps[p] = gap = v.least(score - threshold)
            if gap <= 0:
                ceiling = cross + code[screen.depth + HIGH] + error + both_slops
                threshold = v.minimum(ceiling, threshold)
                v.store(s.scores, found * TILE, score)
                s.contenders[found] = p
                found += 1
    v.store(s.threshold, 0, threshold)
    return found


@helper
def _settle(rows: Rows, centers: Centers, s: _Scratch, found: int) -> int:
    """Label the tile's rows from its contenders. Returns how many distances that took."""
    threshold, labels = v.load(s.threshold, 0, TILE), v.splat(np.int32(0), TILE)
    doubtful, seen, kept = v.bits(threshold > UNBOUNDED / 2), 0, 0
    for c in range(found):
        p, gaps = s.contenders[c], v.load(s.scores, c * TILE, TILE) - threshold
        s.gaps[p], mask = v.least(gaps), v.bits(gaps <= 0.0)
        labels = v.where(gaps <= 0.0, s.picks[p], labels)
        doubtful, seen = doubtful | (seen & mask), seen | mask
        s.contenders[kept], s.masks[kept] = s.picks[p], mask
        kept += mask != 0
    v.store(s.labels, 0, labels)
    lanes, rechecks = doubtful, 0
    while lanes:
        prefetch_row(rows, s.members[v.lowest_bit(lanes)])
        lanes &= lanes - 1
    while doubtful:
        lane = v.lowest_bit(doubtful)
        doubtful &= doubtful - 1
        best, best_cost, best_rank = -1, np.inf, -1
        for c in range(kept):
            if s.masks[c] >> lane & 1:
                j = s.contenders[c]
                cost = distance(rows, s.members[lane], centers.exact, j)
                rechecks += 1
                if is_nearer(cost, centers.ranks[j], best_cost, best_rank):
                    best, best_cost, best_rank = j, cost, centers.ranks[j]
        s.labels[lane] = best
    return rechecks


@inline
def _radii(screen: Screen, tile: np.ndarray, s: _Scratch) -> v.Vector:
    square = field(screen, tile, SQUARE)
    lowest_square = v.maximum(square - slop(screen, square), 0.0)
    return v.sqrt(v.maximum(v.load(s.threshold, 0, TILE) + lowest_square, 0.0))


@helper
def _pick(slack: np.ndarray, above: float, limit: float, picks: np.ndarray, count: int) -> int:
    """List the centres whose slack is in (`above`, `limit`]."""
    for first in range(0, len(slack), LANES):
        line = v.load(slack, first, LANES)
        mask = v.bits(line <= limit) & ~v.bits(line <= above)
        while mask:
            picks[count] = first + v.lowest_bit(mask)
            count += 1
            mask &= mask - 1
    return count


@helper
def _renew(slack: np.ndarray, growth: float, radius: float, s: _Scratch, count: int) -> None:
    """Bring a tile's slack up to date: afresh for the centres that it scanned."""
    for first in range(0, len(slack), LANES):
        v.store(slack, first, v.load(slack, first, LANES) - growth)
    for first in range(0, count, LANES):
        reach = v.sqrt(v.maximum(v.load(s.gaps, first, LANES), 0.0) + radius * radius)
        v.store(s.gaps, first, reach * (1 - _MARGIN) - radius)
    for p in range(count):
        slack[s.picks[p]] = s.gaps[p]


@kernel
def scan(
    rows: Rows,
    screen: Screen,
    centers: Centers,
    memory: Memory,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Label the bands from `start` to `stop`: -1 where no distance is finite.

    Returns how many centres were screened against a tile, and how many distances rechecked.
    """
    k, padded = len(centers.exact), len(centers.drifts)
    remembers, last_tile = len(memory.slack) > 0, (len(rows.words) - 1) // TILE
    s = _Scratch(
        np.empty(padded + LANES, np.int64),
        np.empty(padded + LANES, np.float32),
        np.empty(k, np.int64),
        np.empty(k * TILE, np.float32),
        np.empty(k, np.int64),
        np.empty(TILE, np.float32),
        np.empty(4 * TILE, np.float32),
        np.empty(TILE, np.int32),
        np.empty(TILE, np.int64),
    )
    stage = np.empty(stage_size(screen), np.float32)
    slack, band_slack = np.empty(padded, np.float32), np.empty(padded, np.float32)
    for j in range(k):
        s.picks[j] = j
    screened = rechecks = 0
    for t in range(start * memory.band, min(stop * memory.band, last_tile + 1)):
        band, count, stirred = t // memory.band, k, True
        growth, radius = np.float32(0), np.float32(0)
        if remembers:
            for first in range(0, padded, LANES):
                worn = v.load(memory.slack, band * padded + first, LANES) * (1 - _MARGIN)
                v.store(slack, first, worn - v.load(centers.drifts, first, LANES))
            count, stirred = _pick(slack, np.float32(np.nan), np.float32(0), s.picks, 0), False
            for p in range(count):
                stirred |= centers.drifts[s.picks[p]] > 0
        if stirred:
            stored = len(memory.tiles) > 0
            list_members(rows, memory.order, t, not stored, s.members)
            tile = memory.tiles[t] if stored else stage
            if not stored:
                encode(rows, s.members, screen, stage, tile)
            v.store(s.threshold, 0, v.splat(np.float32(np.inf), TILE))
            found = _sweep(screen, tile, centers.codes, s, np.int64(0), count, np.int64(0))
            if remembers:
                # The rows' own centres were among those, so the radii are known again.
                grown = _radii(screen, tile, s) * (1 + _MARGIN) - v.load(
                    memory.radii, t * TILE, TILE
                )
                growth, scanned = max(v.greatest(grown), np.float32(0)), count
                count = _pick(slack, np.float32(0), growth, s.picks, count)
                found = _sweep(screen, tile, centers.codes, s, scanned, count, found)
                radii = _radii(screen, tile, s)
                v.store(memory.radii, t * TILE, radii)
                radius = v.greatest(radii)
            screened += count
            rechecks += _settle(rows, centers, s, found)
            changed, fresh = -1 if TILE == 64 else (1 << TILE) - 1, v.load(s.labels, 0, TILE)
            if remembers:
                changed &= ~v.bits(fresh == v.load(memory.labels, t * TILE, TILE))
                v.store(memory.labels, t * TILE, fresh)
            while changed:
                labels[s.members[v.lowest_bit(changed)]] = s.labels[v.lowest_bit(changed)]
                changed &= changed - 1
        if remembers:
            _renew(slack, growth, radius, s, count if stirred else 0)
            opens, closes = t % memory.band == 0, (t + 1) % memory.band == 0 or t == last_tile
            for first in range(0, padded, LANES):
                line = v.load(slack, first, LANES)
                line = line if opens else v.minimum(line, v.load(band_slack, first, LANES))
                v.store(memory.slack[band] if closes else band_slack, first, line)
    return screened, rechecks


@kernel
def measure_drifts(old: np.ndarray, new: np.ndarray, zoom: float, drifts: np.ndarray) -> None:
    """How far each centre went, rounded up: above zero for any move at all."""
    for j in range(len(new)):
        squares, moved = v.splat(0.0, LANES), 0
        for column in range(0, new.shape[1], LANES):
            step = fetch_center(new, j, column) - fetch_center(old, j, column)
            squares = v.multiply_add(step * zoom, step * zoom, squares)
            moved |= v.bits(v.magnitude(step) > 0.0)
        drifts[j] = np.sqrt(v.total(squares)) * (1 + _MARGIN) + 2.0**-100 if moved else 0.0


@kernel
def sort_by_label(labels: np.ndarray, k: int, order: np.ndarray) -> None:
    starts = np.zeros(k + 1, np.int64)
    for label in labels:
        starts[label + 1] += 1
    for j in range(k):
        starts[j + 1] += starts[j]
    for i, label in enumerate(labels):
        order[starts[label]] = i
        starts[label] += 1
