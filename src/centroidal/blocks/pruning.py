"""The assigner for dense rows: which route to take, and what to remember between passes."""

import numpy as np

from centroidal.blocks import screening
from centroidal.blocks.block import Block, round_up
from centroidal.blocks.screening import NO_ORDER, NO_TABLE
from centroidal.kernels.bounds import FORGET, measure_drifts
from centroidal.kernels.rows import NO_FLOATS, label_directly, rows_of
from centroidal.kernels.scan import Centers, Memory, scan, sort_by_label
from centroidal.kernels.target import TILE
from centroidal.kernels.tiles import Screen, encode_rows
from centroidal.kernels.vector import LANES

_NO_MEMORY = Memory(NO_ORDER, NO_TABLE, NO_ORDER, NO_TABLE.ravel(), NO_TABLE, 1)
_DIRECT_WORK = 30_000  # Nanoseconds. Below this, encoding costs more than it saves.
_FEW_CENTERS = 12  # Up to here, bounds cost more than they save.
_ALLOWANCE = 16  # Bytes a row for tiles, and again for slack, besides what the block can spare
_WINDOW = 16 * TILE  # Rows for each centre that are sorted together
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
            points = rows_of(np.ascontiguousarray(centers), 1.0, NO_FLOATS, block.reading.gaps)
            block.over_rows(label_directly, points, ranks, labels, visits=k)
            self.screen, self.memory = None, _NO_MEMORY
            return
        centers = np.ascontiguousarray(centers, np.float64)
        drifts = np.zeros(round_up(k, LANES), np.float32)
        if self.screen is None:
            self.screen = screening.choose_screen(block, k)
            if self.screen.quantized and block.n > 16 * _PROBE * TILE:
                self._scan(self.screen, centers, ranks, drifts, labels, _PROBE * TILE)
        elif self.memory is _NO_MEMORY or k != len(self.centers):
            self._remember(self.screen, labels, k)
            drifts[:k] = FORGET
        elif len(self.memory.slack):
            block.run(
                k, centers.size / 2, measure_drifts, self.centers, centers, self.screen.zoom, drifts
            )
            if ranks is not self.ranks and not np.array_equal(ranks, self.ranks):
                drifts += 2.0**-100  # Ties must be settled anew.
        self._scan(self.screen, centers, ranks, drifts, labels, block.n)
        self.centers, self.ranks = centers, ranks

    def _scan(
        self,
        screen: Screen,
        centers: np.ndarray,
        ranks: np.ndarray,
        drifts: np.ndarray,
        labels: np.ndarray,
        n: int,
    ) -> None:
        block, memory = self.block, self.memory
        coded = Centers(centers, ranks, screening.encode_centers(block, screen, centers), drifts)
        bands, work = -(-n // (TILE * memory.band)), screening.scan_work(screen, n, len(centers))
        counts = block.run(bands, work, scan, block.rows, screen, coded, memory, labels)
        screened, rechecks = map(sum, zip(*counts, strict=True))
        self.screened += screened * TILE
        self.rechecks += rechecks
        if screen.quantized and not screening.bytes_pay(block.d, n, screened, rechecks):
            self.screen, self.memory = screening.unquantized(screen, block.d), _NO_MEMORY

    def _remember(self, screen: Screen, labels: np.ndarray, k: int) -> None:
        """Start the bounds afresh, and the tiles too unless they are sorted already."""
        if not len(self.memory.order):
            self.memory = _NO_MEMORY
            # Gathering sorted rows for each scan pays only if it spares many products.
            if k > _FEW_CENTERS and (self._has_room(screen) or k * screen.depth > 512):
                self.memory = self._sorted(labels)
            self.memory = self.memory._replace(tiles=self._tiles(screen))
        if len(self.memory.order):
            count, columns = len(self.memory.radii) // TILE, round_up(k, LANES)
            room = (
                max(self.block.spare - self.memory.tiles.nbytes, 0) // 2 + _ALLOWANCE * self.block.n
            )
            band = -(-count * columns * 4 // room)
            self.memory = self.memory._replace(slack=NO_TABLE)  # Frees the old one first.
            slack = self.block.reading.allocate((-(-count // band), columns), np.float32)
            slack[:, :k], slack[:, k:], self.memory.radii[:] = 0, np.nan, 0
            self.memory = self.memory._replace(slack=slack, band=band)

    def _sorted(self, labels: np.ndarray) -> Memory:
        block, allocate, k = self.block, self.block.reading.allocate, len(self.centers)
        order, held = allocate((block.n,), np.int32), allocate((round_up(block.n, TILE),), np.int32)
        window = _WINDOW * k
        block.run(-(-block.n // window), 3 * block.n, sort_by_label, labels, k, window, order, held)
        return Memory(order, NO_TABLE, held, allocate(held.shape, np.float32), NO_TABLE, 1)

    def _has_room(self, screen: Screen) -> bool:
        return (4 * screen.depth - _ALLOWANCE) * self.block.n <= self.block.spare

    def _tiles(self, screen: Screen) -> np.ndarray:
        """The encoded rows, if there is room. Otherwise each scan encodes those that it needs."""
        block = self.block
        if not self._has_room(screen):
            return NO_TABLE
        tiles = block.reading.allocate(screening.tiles_shape(screen, block.n), np.float32)
        work = block.n * block.row_work
        block.run(len(tiles), work, encode_rows, block.rows, self.memory.order, screen, tiles)
        return tiles
