"""Choosing how dense rows are screened, and encoding them so."""

import math

import numpy as np

from centroidal.blocks.block import Block, aligned_empty, round_up
from centroidal.kernels.rows import rows_of
from centroidal.kernels.target import BYTE_DOT_BITS, TILE
from centroidal.kernels.tiles import CENTER_FIELDS, Screen, encode_rows, unpack_centers
from centroidal.kernels.vector import LANES

NO_ORDER, NO_TABLE = np.empty(0, np.int32), np.empty((0, 0), np.float32)
_WIDEST_IN_BYTES = 100_000  # A product of more columns could overflow 32 bits.


def choose_screen(block: Block, k: int) -> Screen:
    """Centre on the bulk of the rows: errors grow with the distance from the origin."""
    count = min(block.n, 256, 16 + block.n // 64)
    with np.errstate(all="ignore"):
        sample = np.nan_to_num(block.take(np.arange(count) * block.n // count), copy=False)
        few = np.sort(sample[:: 1 + count // 16], axis=0)
        sample -= (middle := few[len(few) // 2])
        squares = np.einsum("ij,ij->i", sample, sample)
        ranked = np.sort(squares)
        origin = np.zeros(round_up(block.d, LANES))
        origin[: block.d] = middle + sample[squares <= 16 * ranked[count // 4]].mean(axis=0)
    typical = ranked[(count + np.count_nonzero(ranked == 0)) // 2 - 1]
    zoom = 2.0 ** -(math.frexp(typical)[1] // 2)
    screen = Screen(origin, zoom, False, block.d, math.expm1((3 * block.d + 32) * 2.0**-24))
    if BYTE_DOT_BITS and 24 <= block.d <= _WIDEST_IN_BYTES and k >= 8:
        return screen._replace(quantized=True, depth=-(-block.d // 4))
    return screen


def unquantized(screen: Screen, d: int) -> Screen:
    return screen._replace(quantized=False, depth=d)


def bytes_pay(d: int, n: int, screened: int, rechecks: int) -> bool:
    """Whether a scan's rechecks cost less, in rough cycles, than float32 tiles would have added."""
    return rechecks * (60 + d / 4) < (screened * TILE / 40 + n) * d


def scan_work(screen: Screen, n: int, k: int) -> float:
    return n * (2 + k * (screen.depth + 8) / 100)


def tiles_shape(screen: Screen, n: int) -> tuple[int, int]:
    return -(-n // TILE), (screen.depth + (4 if screen.quantized else 1)) * TILE


def encode_centers(block: Block, screen: Screen, centers: np.ndarray) -> np.ndarray:
    tiles = aligned_empty(tiles_shape(screen, len(centers)), np.float32)
    codes = np.empty((len(centers), screen.depth + CENTER_FIELDS), np.float32)

    def encode(start: int, stop: int) -> None:
        encode_rows(rows_of(centers), NO_ORDER, screen, tiles, start, stop)
        unpack_centers(
            screen, tiles, tiles.view(np.int32), codes, codes.view(np.int32), start, stop
        )

    block.run(len(tiles), centers.size, encode)
    return codes
