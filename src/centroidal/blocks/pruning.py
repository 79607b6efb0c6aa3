"""The assigner for dense rows: which route to take, and what to remember between passes."""

import numpy as np

from centroidal.blocks import screening
from centroidal.blocks.block import Block, round_up
from centroidal.kernels.rows import label_directly
from centroidal.kernels.scan import Centers, Memory, measure_drifts, scan, sort_by_label
from centroidal.kernels.target import TILE
from centroidal.kernels.tiles import Screen, encode_rows
from centroidal.kernels.vector import LANES

_NO_TABLE = np.empty((0, 0), np.float32)
_NO_MEMORY = Memory(
    screening.NO_ORDER, _NO_TABLE, screening.NO_ORDER, _NO_TABLE.ravel(), _NO_TABLE, 1
)
_DIRECT_WORK = 20_000  # Nanoseconds. Below this, encoding costs more than it saves.
_SLACK_BYTES = 16  # For each row, besides what the block can spare
_PROBE = 4  # Tiles that show whether bytes pay, before all the rest are scanned so


class PrunedAssigner:
    """The first pass keeps nothing. Its labels sort the rows into the tiles of later passes."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.screen: Screen | None = None
        self.memory = _NO_MEMORY
        self.centers = self.ranks = np.empty(0)
        self.screened = self.rechecks = 0  # Pairs of a row and a centre, over all passes

    def assign(self, centers: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> None:
        block, k = self.block, len(centers)
        if block.n <= 8 or block.n * k * block.row_work < _DIRECT_WORK:
            block.over_rows(label_directly, centers, ranks, labels, visits=k)
            self.screen, self.memory = None, _NO_MEMORY
            return
        drifts = np.zeros(round_up(k, LANES), np.float32)
        if self.screen is None:
            self.screen = screening.choose_screen(block, k)
            if self.screen.quantized and block.n > 16 * _PROBE * TILE:
                self._scan(self.screen, centers, ranks, drifts, labels, _PROBE)
        elif self.memory is _NO_MEMORY or k != len(self.centers):
            self._remember(self.screen, labels, k)
            drifts[:k] = np.inf
        else:
            measure_drifts(self.centers, centers, self.screen.zoom, drifts)
            if not np.array_equal(ranks, self.ranks):
                drifts += 2.0**-100  # Ties must be settled anew.
        self._scan(
            self.screen, centers, ranks, drifts, labels, -(-block.n // (TILE * self.memory.band))
        )
        self.centers, self.ranks = centers, ranks

    def _scan(
        self,
        screen: Screen,
        centers: np.ndarray,
        ranks: np.ndarray,
        drifts: np.ndarray,
        labels: np.ndarray,
        bands: int,
    ) -> None:
        block, memory = self.block, self.memory
        n = min(block.n, bands * memory.band * TILE)
        coded = Centers(centers, ranks, screening.encode_centers(block, screen, centers), drifts)
        work = n * (2 + len(centers) * (screen.depth + 8) / 100)
        counts = block.run(bands, work, scan, block.rows, screen, coded, memory, labels)
        screened, rechecks = map(sum, zip(*counts, strict=True))
        self.screened += screened * TILE
        self.rechecks += rechecks
        if screen.quantized and not screening.bytes_pay(block.d, n, screened, rechecks):
            self.screen, self.memory = screening.unquantized(screen, block.d), _NO_MEMORY

    def _remember(self, screen: Screen, labels: np.ndarray, k: int) -> None:
        """Start the bounds afresh, and the tiles too if there are none."""
        block, allocate = self.block, self.block.reading.allocate
        count, _ = shape = screening.tiles_shape(screen, block.n)
        if self.memory is _NO_MEMORY:
            order, tiles = allocate((block.n,), np.int32), _NO_TABLE
            sort_by_label(labels, len(self.centers), order)
            if 4 * screen.depth * block.n <= block.spare + _SLACK_BYTES * block.n:
                tiles = allocate(shape, np.float32)
                block.run(
                    count, block.n * block.row_work, encode_rows, block.rows, order, screen, tiles
                )
            held, radii = allocate((count * TILE,), np.int32), allocate((count * TILE,), np.float32)
            self.memory = Memory(order, tiles, held, radii, _NO_TABLE, 1)
        room = max(block.spare - self.memory.tiles.nbytes, 0) + _SLACK_BYTES * block.n
        band = -(-count * round_up(k, LANES) * 4 // room)
        slack = allocate((-(-count // band), round_up(k, LANES)), np.float32)
        slack[:, :k], slack[:, k:], self.memory.labels[:], self.memory.radii[:] = 0, np.inf, -1, 0
        self.memory = self.memory._replace(slack=slack, band=band)
