"""Rows in low precision, one to a vector lane, and bounds on their distances to centres.

A tile holds `TILE` centred, scaled rows: a line of `TILE` words for each column (float32) or each
four columns (bytes), then a line for each field below. docs/architecture.md proves the bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import Compiled, helper, inline, kernel, scratch
from centroidal.kernels.rows import Rows, fetch, prefetch_part
from centroidal.kernels.target import TILE
from centroidal.kernels.vector import LANES

# A tile's fields. A float32 tile has only the first.
SQUARE, STEP, ERROR, LENGTH = range(4)  # |x|², the value of one byte step, |x − x̂|, ≥ |x̂|
# A centre's fields, after its words. It has STEP, ERROR and LENGTH too.
LOW, SPREAD, START = 0, 4, 5  # |c|² less its slop, twice that slop, what its products start from
CENTER_FIELDS = 6

# Values are clamped, which shortens distances only. A point that far out has no upper bound.
_CLAMP = 2.0**50
_WILD_SQUARE = np.float32(2.0**99)
UNBOUNDED = np.float32(2.0**120)
_UNDERFLOW = np.float32(2.0**-80)
_ROUNDER = np.float32(1.5 * 2**23 + 128)  # Adding it leaves round(x) + 128 in the lowest byte.


class Screen(NamedTuple):
    """How rows and centres become tiles."""

    origin: np.ndarray  # Padded with zeros to a multiple of `LANES`.
    zoom: float
    quantized: bool
    depth: int  # Words a row
    rounding: float  # Float32 rounding error, as a share of |x|² + |c|².


@inline
def slop(screen: Screen, square: Any) -> Any:
    """One point's share of the rounding error in a squared distance."""
    return v.where(square < _WILD_SQUARE, square * screen.rounding + _UNDERFLOW, UNBOUNDED)


@inline
def field(screen: Screen, tile: np.ndarray, name: int) -> Any:
    return v.load(tile, (screen.depth + name) * TILE, TILE)


@inline
def stage_size(screen: Screen) -> int:
    return (len(screen.origin) + 4) * TILE + len(screen.origin) * LANES


@inline
def member(rows: Rows, order: np.ndarray, t: int, lane: int) -> int:
    """A row of tile `t`, by `order` if there is one. The last row fills up the last tile."""
    at = min(t * TILE + lane, len(rows.words) - 1)
    return order[np.uint64(at)] if len(order) else at


@helper
def encode(
    rows: Rows, order: np.ndarray, t: int, screen: Screen, stage: np.ndarray, tile: np.ndarray
) -> None:
    """Write the rows of tile `t` to `tile`. `stage` is scratch, and may be the same array."""
    corner = (len(screen.origin) + 4) * TILE
    for lane in range(0, TILE, LANES):
        for at in range(LANES):
            i, later = member(rows, order, t, lane + at), member(rows, order, t, lane + at + 32)
            for column in range(0, rows.width, LANES):
                prefetch_part(rows, later, column)
                values = (
                    fetch(rows, i, column) - v.load(screen.origin, column, LANES)
                ) * screen.zoom
                clamped = v.maximum(v.minimum(v.convert(values, np.float32), _CLAMP), -_CLAMP)
                v.store(stage, corner + (column + at) * LANES, clamped)
        for column in range(0, rows.width, LANES):
            v.transpose(stage, column * TILE + lane, TILE, stage, corner + column * LANES)
    square = peak = v.splat(np.float32(0), TILE)
    for column in range(rows.width):
        line = v.load(stage, column * TILE, TILE)
        square, peak = v.multiply_add(line, line, square), v.maximum(v.magnitude(line), peak)
        if not screen.quantized:
            v.store(tile, column * TILE, line)
    if screen.quantized:
        _quantize(stage, screen.depth, square, peak, tile)
    v.store(tile, (screen.depth + SQUARE) * TILE, square)


@inline
def _quantize(stage: np.ndarray, depth: int, square: Any, peak: Any, tile: np.ndarray) -> None:
    step = v.maximum(peak, 2.0**-60) / 127.0
    steps, missed = 1.0 / step, v.splat(np.float32(0), TILE)
    for word in range(depth):
        packed = v.splat(np.int32(0), TILE)
        for byte in range(4):
            line = v.load(stage, (4 * word + byte) * TILE, TILE)
            shifted = v.multiply_add(line, steps, _ROUNDER)
            rest = v.multiply_add(_ROUNDER - shifted, step, line)
            missed = v.multiply_add(rest, rest, missed)
            packed = packed | ((v.reinterpret(shifted, np.int32) & 255) << 8 * byte)
        v.store(tile, word * TILE, packed)
    v.store(tile, (depth + STEP) * TILE, step)
    v.store(tile, (depth + ERROR) * TILE, v.sqrt(missed))
    v.store(tile, (depth + LENGTH) * TILE, v.sqrt(square) + v.sqrt(missed))


@inline
def prefetch_tile(tiles: np.ndarray, t: int) -> None:
    for word in range(0, min(tiles.shape[1], 32 * TILE), 16):
        v.prefetch(tiles, t * tiles.shape[1] + word)


@kernel
def encode_rows(
    rows: Rows, order: np.ndarray, screen: Screen, tiles: np.ndarray, start: int, stop: int
) -> None:
    stage = scratch(stage_size(screen))
    for t in range(start, stop):
        encode(rows, order, t, screen, stage, tiles[t])


@kernel
def unpack_centers(
    screen: Screen,
    tiles: np.ndarray,
    source: np.ndarray,
    codes: np.ndarray,
    words: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Rewrite tiles of centres with one centre to a line of `codes`, ready to be multiplied.

    `source` and `words` are those two arrays as int32.
    """
    depth = screen.depth
    for j in range(start * TILE, min(stop * TILE, len(codes))):
        t, lane = j // TILE, j % TILE
        square = tiles[t, (depth + SQUARE) * TILE + lane]
        codes[j, depth + LOW] = square * (1 - screen.rounding)
        codes[j, depth + SPREAD] = 2 * v.least(slop(screen, v.splat(square, 1)))
        if not screen.quantized:
            for word in range(depth):
                codes[j, word] = -2 * tiles[t, word * TILE + lane]
            codes[j, depth + START] = codes[j, depth + LOW]
            continue
        bytes_sum = 0
        for word in range(np.uint64(depth)):
            bits = source[t, np.uint64(word * np.uint64(TILE) + np.uint64(lane))]
            pairs = (bits & 0xFF00FF) + (bits >> 8 & 0xFF00FF)
            bytes_sum += (pairs & 0xFFFF) + (pairs >> 16) - 4 * 128
            words[j, word] = bits ^ 0x80808080  # Signed
        words[j, depth + START] = -128 * bytes_sum  # Cancels the offset in the rows' bytes.
        codes[j, depth + STEP] = -2 * tiles[t, (depth + STEP) * TILE + lane]
        codes[j, depth + ERROR] = 2 * tiles[t, (depth + ERROR) * TILE + lane]
        codes[j, depth + LENGTH] = 2 * np.sqrt(square)


def _products(accumulate: Any) -> Compiled:
    @inline
    def products(
        tile: np.ndarray, depth: int, four: Any, starts: Any, out: np.ndarray, at: int
    ) -> None:
        """The register tile: `starts` plus each lane's products with `four` points, to `out`."""
        (a, b, c, d), (with_a, with_b, with_c, with_d) = four, starts
        lanes = v.lanes(with_a)
        for word in range(np.uint64(depth)):
            line = v.load_like(tile, np.int64(word) * lanes, with_a)
            with_a, with_b = accumulate(line, a[word], with_a), accumulate(line, b[word], with_b)
            with_c, with_d = accumulate(line, c[word], with_c), accumulate(line, d[word], with_d)
        v.store(out, at, with_a)
        v.store(out, at + lanes, with_b)
        v.store(out, at + 2 * lanes, with_c)
        v.store(out, at + 3 * lanes, with_d)

    return products


float_products, _byte_products = _products(v.multiply_add), _products(v.byte_dot)


@inline
def multiply(
    screen: Screen,
    tile: np.ndarray,
    codes: np.ndarray,
    picks: np.ndarray,
    p: int,
    out: np.ndarray,
    at: int,
) -> None:
    """Multiply a tile by four centres from `picks[p]` on. For float32, that gives lower scores.

    A score is a squared distance less |x|².
    """
    a, b = codes[np.uint64(picks[p])], codes[np.uint64(picks[p + 1])]
    c, d = codes[np.uint64(picks[p + 2])], codes[np.uint64(picks[p + 3])]
    first = np.uint64(screen.depth + START)
    starts = (
        v.splat(a[first], TILE),
        v.splat(b[first], TILE),
        v.splat(c[first], TILE),
        v.splat(d[first], TILE),
    )
    if screen.quantized:
        _byte_products(tile, screen.depth, (a, b, c, d), starts, out, at)
    else:
        float_products(tile, screen.depth, (a, b, c, d), starts, out, at)


@inline
def center_field(screen: Screen, codes: np.ndarray, j: int, name: int) -> float:
    return codes[np.uint64(j), np.uint64(screen.depth + name)]


@inline
def dequantize(screen: Screen, tile: np.ndarray, codes: np.ndarray, j: int, product: Any) -> Any:
    """The lower scores from a product of bytes, and how far quantising may have moved them."""
    steps = v.convert(v.reinterpret(product, np.int32), np.float32)
    steps = steps * center_field(screen, codes, j, STEP)
    score = v.multiply_add(steps, field(screen, tile, STEP), center_field(screen, codes, j, LOW))
    error = field(screen, tile, ERROR) * center_field(screen, codes, j, LENGTH)
    length = field(screen, tile, LENGTH)
    return score, v.multiply_add(length, center_field(screen, codes, j, ERROR), error)
