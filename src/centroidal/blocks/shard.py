"""A block during a fit: the tasks that an executor can run on it."""

from typing import Any, NamedTuple

import numpy as np

from centroidal.blocks import threads
from centroidal.blocks.block import Block, aligned_empty
from centroidal.kernels.ledger import Ledger, renumber, sum_by_label, transfer
from centroidal.kernels.rows import NO_FLOATS
from centroidal.kernels.sums import HEADER, Grid

_NOT_TRACKED = np.empty((0, 0))


class Tally(NamedTuple):
    """What an assignment left in each cluster, on one or more sets of accounts."""

    books: np.ndarray
    joined: np.ndarray  # The cost of the rows that have just joined; possibly of more.


class Shard:
    """Each task's result depends on its arguments alone: labels, bounds and sums are a cache."""

    def __init__(self, block: Block, weights: np.ndarray, grid: Grid) -> None:
        self.block, self.weights, self.grid = block, weights, grid
        self.assigner = block.assigner()
        self._centers: np.ndarray | None = None
        self._ranks: np.ndarray | None = None
        self._labels = block.reading.allocate((block.n,), np.int32)
        self._distances: np.ndarray | None = None
        self._ledger: Ledger | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """The cache stays behind."""
        return Shard, (self.block, self.weights, self.grid)

    def labels(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Each row's nearest centre, in an array that the next assignment overwrites."""
        if centers is not self._centers or ranks is not self._ranks:
            self._distances = self._centers = None
            self.assigner.assign(centers, ranks, self._labels)
            self._centers, self._ranks = centers, ranks
        return self._labels

    def ranked_labels(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The rank of each row's nearest centre, in a new array."""
        renumber(self.labels(centers, ranks), ranks, ranked := np.empty(self.block.n, np.int32))
        return ranked

    def tally(self, centers: np.ndarray, ranks: np.ndarray, track_costs: bool) -> Tally:
        block, k = self.block, len(centers)
        self.labels(centers, ranks)
        if self._ledger is None or self._ledger.books.shape[1] != k:
            self._ledger = None  # Frees the old one first.
            self._ledger = self._open_ledger(k)
        parts = len(self._ledger.books)
        joined = np.zeros((parts, k + 8)) if track_costs else _NOT_TRACKED  # A cache line apart
        args = block.rows, block.prepare(centers), self.grid, self._ledger, joined
        slab = int(parts * threads.CALL_WORK / block.row_work) + 1
        for first in range(0, block.n, slab):
            last = min(first + slab, block.n)
            block.run(parts, (last - first) * block.row_work / 4, transfer, *args, first, last)
        return Tally(self._ledger.books, joined)

    def _open_ledger(self, k: int) -> Ledger:
        block, length = self.block, HEADER + len(self.grid.units) * self.grid.stride
        parts = 1
        if block.n * block.row_work > 4 * threads.INLINE_WORK:
            affordable = (block.spare // 2 + 4 * block.n) // (8 * k * length)
            parts = max(1, min(block.reading.n_threads or threads.default_threads(), affordable))
        allocate = block.reading.allocate if block.n > 4096 else np.empty
        books, booked = allocate((parts, k, length), np.int64), allocate((block.n,), np.int32)
        books.fill(0)
        booked.fill(-1)
        return Ledger(self._labels, booked, self.weights, books)

    def distances(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Each row's squared distance to its centre."""
        labels = self.labels(centers, ranks)
        if self._distances is not None:
            return self._distances
        distances = self.block.distances(centers, labels)
        if self.block.reading.allocate is aligned_empty:  # On disk, measuring again costs less.
            self._distances = distances
        return distances

    def masses(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Each cluster's sum of weights."""
        return sum_by_label(self.labels(centers, ranks), len(centers), NO_FLOATS, self.weights)

    def costs(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Each cluster's weighted sum of squared distances."""
        distances = self.distances(centers, ranks)
        return sum_by_label(self._labels, len(centers), distances, self.weights)

    def subset(self, indices: np.ndarray) -> Block:
        return self.block.subset(indices)

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.block.take(indices)

    def strays(
        self,
        centers: np.ndarray,
        ranks: np.ndarray,
        moved: np.ndarray,
        count: int,
        floor: float,
        seed: int | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` distinct rows further than `floor` from their own `moved` centre.

        They are the farthest, or with a seed any. Each comes with a key, the best lowest.
        """
        distances = self.block.distances(moved, self.labels(centers, ranks))
        keys = -distances if seed is None else np.random.default_rng(seed).random(self.block.n)
        eligible = np.flatnonzero(distances > floor)
        keys, known, found = keys[eligible], {row_key(center) for center in moved}, []
        # Sorting a few of the best is enough, unless most of those are duplicates.
        bar = np.partition(keys, 4 * count)[4 * count] if len(keys) > 4 * count else np.inf
        for group in np.flatnonzero(keys <= bar), np.flatnonzero(keys > bar):
            ranked = group[np.argsort(keys[group], kind="stable")]
            for first in range(0, len(ranked), 4 * count):
                batch = ranked[first : first + 4 * count]
                found += list(batch[first_sightings(self.take(eligible[batch]), known)])
                if len(found) >= count:
                    return keys[found[:count]], self.take(eligible[found[:count]])
        return keys[found], self.take(eligible[found])


def row_key(row: np.ndarray) -> bytes:
    return (row + 0.0).tobytes()  # Adding zero turns -0.0 into 0.0.


def first_sightings(rows: np.ndarray, known: set[bytes]) -> list[int]:
    """The positions of the rows that are not `known` yet. They are afterwards."""
    fresh = []
    for position, row in enumerate(rows):
        if (key := row_key(row)) not in known:
            known.add(key)
            fresh.append(position)
    return fresh
