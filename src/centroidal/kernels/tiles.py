"""Rows in low precision, one to a vector lane, and bounds on their distances to centres.

A tile holds `TILE` centred, scaled rows: a line of `TILE` words for each column (float32) or each
four columns (bytes), then a line for each field below. docs/architecture.md proves the bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import Compiled, helper, inline, kernel
from centroidal.kernels.rows import Rows, fetch, prefetch_row
from centroidal.kernels.target import TILE
from centroidal.kernels.vector import LANES

# A tile's fields. A float32 tile has only the first.
SQUARE, STEP, ERROR, LENGTH = range(4)  # |x|², the value of one byte step, |x − x̂|, ≥ |x̂|
# A centre's fields, after its words. It has STEP, ERROR and LENGTH too.
LOW, HIGH, BIAS = 0, 4, 5  # Bounds on |c|², and what the rows' offset of 128 adds to a product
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
    return (len(screen.origin) + 4) * TILE + LANES * LANES


@helper
def encode(
    rows: Rows, members: np.ndarray, screen: Screen, stage: np.ndarray, tile: np.ndarray
) -> None:
    """Write the `TILE` rows `members` as a tile. `stage` is scratch, and may be the tile."""
    corner = len(stage) - LANES * LANES
    for lane in range(0, TILE, LANES):
        for column in range(0, rows.width, LANES):
            origin = v.load(screen.origin, column, LANES)
            for at in range(LANES):
                values = (fetch(rows, members[lane + at], column) - origin) * screen.zoom
                clamped = v.maximum(v.minimum(v.convert(values, np.float32), _CLAMP), -_CLAMP)
                v.store(stage, corner + at * LANES, clamped)
            v.transpose(stage, column * TILE + lane, TILE, stage, corner)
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


@helper
def list_members(
    rows: Rows, order: np.ndarray, t: int, read_ahead: bool, members: np.ndarray
) -> None:
    """The rows of tile `t`, in `order` if there is one. The last row fills the last tile."""
    last = len(rows.words) - 1
    for lane in range(TILE):
        at = min(t * TILE + lane, last)
        members[lane] = order[at] if len(order) else at
    if read_ahead:
        for i in order[(t + 1) * TILE : (t + 2) * TILE]:
            prefetch_row(rows, i)


@kernel
def encode_rows(
    rows: Rows, order: np.ndarray, screen: Screen, tiles: np.ndarray, start: int, stop: int
) -> None:
    stage, members = np.empty(stage_size(screen), np.float32), np.empty(TILE, np.int64)
    for t in range(start, stop):
        list_members(rows, order, t, len(order) > 0, members)
        encode(rows, members, screen, stage, tiles[t])


@kernel
def unpack_centers(screen: Screen, tiles: np.ndarray, codes: np.ndarray) -> None:
    """Rewrite tiles of centres with one centre to a line of `codes`, and their bytes signed."""
    depth = screen.depth
    words, source = codes.view(np.int32), tiles.view(np.int32)
    for j in range(len(codes)):
        t, lane = j // TILE, j % TILE
        bytes_sum = 0
        for word in range(depth):
            bits = source[t, word * TILE + lane]
            if screen.quantized:
                pairs = (bits & 0xFF00FF) + (bits >> 8 & 0xFF00FF)
                bytes_sum += (pairs & 0xFFFF) + (pairs >> 16) - 4 * 128
                bits ^= 0x80808080
            words[j, word] = bits
        square = tiles[t, (depth + SQUARE) * TILE + lane]
        codes[j, depth + LOW] = square * (1 - screen.rounding)
        codes[j, depth + HIGH] = square + v.least(slop(screen, v.splat(square, 1)))
        if screen.quantized:
            codes[j, depth + STEP] = -2 * tiles[t, (depth + STEP) * TILE + lane]
            codes[j, depth + ERROR] = 2 * tiles[t, (depth + ERROR) * TILE + lane]
            codes[j, depth + LENGTH] = 2 * np.sqrt(square)
            words[j, depth + BIAS] = 128 * bytes_sum


def _products(accumulate: Any) -> Compiled:
    @inline
    def products(tile: np.ndarray, depth: int, four: Any, zero: Any, out: np.ndarray) -> None:
        """The register tile: each lane's product with `four` points, as four lines of `out`."""
        (a, b, c, d), lanes = four, len(out) // 4
        with_a = with_b = with_c = with_d = zero
        for word in range(np.uint64(depth)):
            line = v.load_like(tile, np.int64(word) * lanes, zero)
            with_a, with_b = accumulate(line, a[word], with_a), accumulate(line, b[word], with_b)
            with_c, with_d = accumulate(line, c[word], with_c), accumulate(line, d[word], with_d)
        v.store(out, 0, with_a)
        v.store(out, lanes, with_b)
        v.store(out, 2 * lanes, with_c)
        v.store(out, 3 * lanes, with_d)

    return products


float_products, _byte_products = _products(v.multiply_add), _products(v.byte_dot)


@inline
def multiply(
    screen: Screen, tile: np.ndarray, codes: np.ndarray, picks: np.ndarray, at: int, out: np.ndarray
) -> None:
    """Multiply a tile by the four centres that start at `picks[at]`."""
    four = codes[picks[at]], codes[picks[at + 1]], codes[picks[at + 2]], codes[picks[at + 3]]
    zero = v.splat(np.float32(0), TILE)
    if screen.quantized:
        _byte_products(tile, screen.depth, four, zero, out[: 4 * TILE])
    else:
        float_products(tile, screen.depth, four, zero, out[: 4 * TILE])


@inline
def estimate(screen: Screen, tile: np.ndarray, code: np.ndarray, product: Any) -> Any:
    """−2 x·c for each lane, from `multiply`'s product, and how far quantising may have moved it."""
    if not screen.quantized:
        return product * -2.0, v.splat(np.float32(0), TILE)
    fields = code[screen.depth :]
    bias = v.reinterpret(v.splat(fields[BIAS], TILE), np.int32)
    steps = v.convert(v.reinterpret(product, np.int32) - bias, np.float32)
    error = field(screen, tile, ERROR) * fields[LENGTH]
    error = v.multiply_add(field(screen, tile, LENGTH), fields[ERROR], error)
    return steps * fields[STEP] * field(screen, tile, STEP), error
