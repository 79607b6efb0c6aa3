"""Exact labels, a tile at a time: skip by bounds, screen in low precision, recheck the few."""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import bounds
from centroidal.kernels import vector as v
from centroidal.kernels.jit import ZERO, helper, inline, kernel, scratch
from centroidal.kernels.rows import Rows, distance, is_nearer, prefetch_row
from centroidal.kernels.target import TILE
from centroidal.kernels.tiles import (
    SPREAD,
    SQUARE,
    UNBOUNDED,
    Screen,
    center_field,
    dequantize,
    encode,
    field,
    member,
    multiply,
    prefetch_tile,
    slop,
    stage_size,
)
from centroidal.kernels.vector import LANES

_BATCH = 64  # Contenders that are scored between weedings
_READ_AHEAD = 1024  # Words of doubtful rows that are on their way from memory at once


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
    gaps: np.ndarray  # and by how much each one's score exceeds every row's threshold.
    contenders: np.ndarray  # Those that may be nearest to some row,
    scores: np.ndarray  # their lower bounds,
    masks: np.ndarray  # and those rows.
    labels: np.ndarray
    stage: np.ndarray
    slack: np.ndarray
    band_slack: np.ndarray


@inline
def _sweep(
    screen: Screen,
    tile: np.ndarray,
    codes: np.ndarray,
    s: _Scratch,
    start: int,
    stop: int,
    found: int,
    ceiling: Any,
    with_gaps: bool,
) -> tuple[int, Any]:
    """Score `picks[start:stop]` as contenders after the `found`, and lower each row's `ceiling`."""
    v.store(s.picks, stop, v.splat(0, 4))
    weeded = found
    for first in range(start, stop, 4):
        if found >= weeded + _BATCH:
            weeded = found = _weed(s, weeded, found, _threshold(screen, tile, ceiling), with_gaps)
        multiply(screen, tile, codes, s.picks, first, s.scores, found * TILE)
        for p in range(np.uint64(first), np.uint64(min(first + 4, stop))):
            score, j = v.load(s.scores, found * TILE, TILE), s.picks[p]
            if screen.quantized:
                score, error = dequantize(screen, tile, codes, j, score)
                v.store(s.scores, found * TILE, score - error)
                score = score + error
            ceiling = v.minimum(score + center_field(screen, codes, j, SPREAD), ceiling)
            s.contenders[np.uint64(found)] = p
            found += 1
    return found, ceiling


@inline
def _threshold(screen: Screen, tile: np.ndarray, ceiling: Any) -> Any:
    """No centre whose lower score is above this is the row's nearest."""
    return ceiling + slop(screen, field(screen, tile, SQUARE)) * 2.0


@inline
def _weed(s: _Scratch, start: int, stop: int, threshold: Any, with_gaps: bool) -> Any:
    """Drop the contenders in a range that no row can want, so that the scores stay in cache."""
    kept = np.uint64(start)
    for c in range(np.uint64(start), np.uint64(stop)):
        p, score = np.uint64(s.contenders[c]), v.load(s.scores, c * TILE, TILE)
        if with_gaps:
            s.gaps[p] = v.least(score - threshold)
        v.store(s.scores, kept * TILE, score)
        s.contenders[kept] = p
        kept += np.uint64(v.bits(score <= threshold) != 0)  # A branch would often be mispredicted.
    return np.int64(kept)


@inline
def _sift(s: _Scratch, found: int, threshold: Any, with_gaps: bool) -> tuple[int, int]:
    """Keep the contenders within the final threshold, and label each row that has only one.

    Returns how many are kept, and the other rows as a mask.
    """
    labels, doubtful = v.splat(np.int32(0), TILE), v.bits(threshold > UNBOUNDED / 2)
    seen = kept = 0
    for c in range(found):
        p, score = np.uint64(s.contenders[c]), v.load(s.scores, c * TILE, TILE)
        if with_gaps:
            s.gaps[p] = v.least(score - threshold)
        labels, mask = v.where(score <= threshold, s.picks[p], labels), v.bits(score <= threshold)
        doubtful, seen = doubtful | (seen & mask), seen | mask
        s.contenders[np.uint64(kept)], s.masks[np.uint64(kept)] = s.picks[p], mask
        kept += mask != 0
    v.store(s.labels, 0, labels)
    return kept, doubtful


@inline
def _recheck(
    rows: Rows, order: np.ndarray, t: int, centers: Centers, s: _Scratch, kept: int, doubtful: int
) -> int:
    """Label the doubtful rows by the reference distance. Returns how many distances that took."""
    rechecks, unread, ahead = 0, doubtful, 0
    while doubtful:
        while unread and ahead < _READ_AHEAD:
            prefetch_row(rows, member(rows, order, t, v.lowest_bit(unread)))
            unread, ahead = unread & (unread - 1), ahead + rows.words.shape[1]
        lane, ahead = v.lowest_bit(doubtful), ahead - rows.words.shape[1]
        doubtful &= doubtful - 1
        i, best, best_cost, best_rank = member(rows, order, t, lane), -1, np.inf, -1
        for c in range(kept):
            if s.masks[c] >> lane & 1:
                j = s.contenders[c]
                cost = distance(rows, i, centers.exact, j)
                rechecks += 1
                if is_nearer(cost, centers.ranks[j], best_cost, best_rank):
                    best, best_cost, best_rank = j, cost, centers.ranks[j]
        s.labels[lane] = best
    return rechecks


@inline
def _publish(rows: Rows, memory: Memory, t: int, fresh: np.ndarray, labels: np.ndarray) -> None:
    """Write a tile's labels in row order: only those that changed, if the rows are scattered."""
    if not len(memory.order):
        for lane in range(0, min(TILE, len(labels) - t * TILE), LANES):
            at = t * TILE + lane
            v.store_first(labels, at, len(labels) - at, v.load(fresh, lane, LANES))
        return
    now, before = v.load(fresh, 0, TILE), v.load(memory.labels, t * TILE, TILE)
    changed = v.bits(now < before) | v.bits(now > before)
    v.store(memory.labels, t * TILE, now)
    while changed:
        lane = v.lowest_bit(changed)
        labels[np.uint64(member(rows, memory.order, t, lane))] = fresh[lane]
        changed &= changed - 1


@inline
def _radii(screen: Screen, tile: np.ndarray, threshold: Any) -> Any:
    square = field(screen, tile, SQUARE)
    return v.sqrt(v.maximum(threshold + v.maximum(square - slop(screen, square), 0.0), 0.0))


@helper
def _scan(
    rows: Rows,
    screen: Screen,
    centers: Centers,
    memory: Memory,
    labels: np.ndarray,
    s: _Scratch,
    start: int,
    stop: int,
) -> tuple[int, int]:
    k, slack, stage = len(centers.exact), s.slack, s.stage
    remembers, last_tile = len(memory.slack) > 0, (len(rows.words) - 1) // TILE
    screened = rechecks = 0
    for t in range(start * memory.band, min(stop * memory.band, last_tile + 1)):
        count = (
            bounds.wear(memory.slack[t // memory.band], centers.drifts, slack, s.picks)
            if remembers
            else k
        )
        if count:
            tile = memory.tiles[t] if len(memory.tiles) else stage
            prefetch_tile(memory.tiles, t + 1)
            if not len(memory.tiles):
                encode(rows, memory.order, t, screen, stage, tile)
            ceiling, growth = v.splat(np.float32(np.inf), TILE), np.float32(0)
            found = scanned = ZERO
            while scanned < count:
                found, ceiling = _sweep(
                    screen, tile, centers.codes, s, scanned, count, found, ceiling, remembers
                )
                threshold = _threshold(screen, tile, ceiling)
                first_round, scanned = scanned == 0, count
                if remembers and first_round:
                    # The rows' own centres were among those, so their radii are known again.
                    radii = _radii(screen, tile, threshold) * (1 + bounds.MARGIN)
                    growth = max(v.greatest(radii - v.load(memory.radii, t * TILE, TILE)), growth)
                    count = bounds.pick(slack, 0.0, np.float64(growth), s.picks, count)
            kept, doubtful = _sift(s, found, threshold, remembers)
            screened += count
            rechecks += _recheck(rows, memory.order, t, centers, s, kept, doubtful)
            _publish(rows, memory, t, s.labels, labels)
            if remembers:
                radii = _radii(screen, tile, threshold)
                v.store(memory.radii, t * TILE, radii)
                bounds.renew(slack, growth, v.greatest(radii), s.picks, s.gaps, count)
        if remembers:
            bounds.keep(memory.slack, memory.band, t, t == last_tile, slack, s.band_slack)
    return screened, rechecks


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
    padded = len(centers.drifts)
    integers = np.empty((3, padded + 4), np.int64)
    for j in range(padded):
        integers[0, j] = j
    s = _Scratch(
        integers[0],
        scratch(padded),
        integers[1],
        scratch((padded + 4) * TILE),
        integers[2],
        np.empty(TILE, np.int32),
        scratch(stage_size(screen)),
        scratch(padded),
        scratch(padded),
    )
    return _scan(rows, screen, centers, memory, labels, s, start, stop)


@kernel
def sort_by_label(
    labels: np.ndarray,
    k: int,
    window: int,
    order: np.ndarray,
    in_order: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Order the rows by label within each `window`, so that a tile's rows are close in memory."""
    places = np.empty(k, np.int64)
    for first in range(start * window, min(stop * window, len(labels)), window):
        rows, place = range(np.uint64(first), np.uint64(min(first + window, len(labels)))), first
        for j in range(k):
            places[j] = 0
        for i in rows:
            places[np.uint32(labels[i])] += 1
        for j in range(k):
            places[j], place = place, place + places[j]
        for i in rows:
            at = np.uint64(places[np.uint32(labels[i])])
            order[at], in_order[at] = i, labels[i]
            places[np.uint32(labels[i])] += 1
