"""The search for wide sparse rows: breathing on their labels, settled by Hartigan's moves.

It never forms centres on the way, which are dense and may hold far more values than the rows do.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from centroidal.blocks import threads
from centroidal.blocks.block import aligned_empty
from centroidal.blocks.sparse import SparseBlock, lanes_for
from centroidal.engine.breathing import cheapest_pairs
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import in_order
from centroidal.kernels import hartigan
from centroidal.kernels.sparse import TRUSTED


class Partition:
    """Sparse rows in clusters, none of them empty."""

    def __init__(self, block: SparseBlock, weights: np.ndarray, labels: np.ndarray) -> None:
        used = np.bincount(labels) > 0
        self.block, self.weights = block, weights
        self.labels, self.k = (used.cumsum() - 1)[labels], int(used.sum())
        lanes, zoom = lanes_for(self.k), 2.0 ** -math.frexp(block.extent[0])[1]
        by_column = aligned_empty((block.d, lanes), np.float32)
        by_column.fill(0)
        self.sums = hartigan.Sums(
            by_column, np.zeros(lanes), np.zeros(lanes), zoom, block.reading.cosine
        )
        self._work = block.n * block.row_work * lanes / 64
        self._in_turn(hartigan.add_rows)

    def _args(self) -> tuple[Any, ...]:
        return self.block.rows, self.weights, self.sums, self.labels

    def _in_turn(self, kernel: Callable[..., Any], *args: Any) -> list[Any]:
        return threads.run(1, self.block.n, self._work, kernel, *self._args(), *args)

    def settled(self, passes: int) -> "Partition":
        for _ in range(passes):
            if not any(self._in_turn(hartigan.relocate, self.block.squares)):
                break
        return self

    def costs(self) -> np.ndarray:
        squares = self.sums.squares[: self.k] / self.sums.zoom**2
        worths = squares / self.sums.masses[: self.k]
        if self.block.reading.cosine:
            worths = 2 * np.sqrt(np.abs(squares)) - self.sums.masses[: self.k]
        totals = np.bincount(self.labels, self.weights * self.block.squares, self.k)
        return np.maximum(totals - worths, 0)

    def split(self, added: int, rng: np.random.Generator) -> "Partition":
        """Deal each cluster's rows at random into parts: the more it costs, the more parts."""
        running = self.costs().cumsum()
        ends = np.floor(running * (added / (running[-1] or 1)) + rng.random())
        parts = 1 + np.diff(ends, prepend=0).astype(np.int64)
        labels = (parts.cumsum() - parts)[self.labels] + rng.integers(parts[self.labels])
        return Partition(self.block, self.weights, labels)

    def merged(self, k: int) -> "Partition":
        """Join the pairs of clusters whose union costs least, until k are left."""
        gram, masses = np.zeros((self.k, self.k)), self.sums.masses[: self.k].copy()
        self.block.run(self.k, self._work, hartigan.multiply_sums, *self._args(), gram)
        owners = np.arange(self.k)

        def distances_from(some: np.ndarray) -> np.ndarray:
            squares = gram.diagonal() / masses**2
            return squares[some, None] + squares - 2 * gram[some] / np.outer(masses[some], masses)

        while len(masses) > k:
            gone, kept = cheapest_pairs(distances_from, masses, len(masses) - k)
            masses[kept] += masses[gone]
            gram[kept] += gram[gone]
            gram[:, kept] += gram[:, gone]
            left = np.delete(np.arange(len(masses)), gone)
            heirs = np.empty(len(masses), np.int64)
            heirs[left] = np.arange(len(left))
            heirs[gone] = heirs[kept]
            owners, masses, gram = heirs[owners], masses[left], gram[left][:, left]
        return Partition(self.block, self.weights, owners[self.labels])

    def means(self) -> np.ndarray:
        fresh = Partition(self.block, self.weights, self.labels)  # Moves leave rounding behind.
        divisors = fresh.sums.masses[: fresh.k, None] * fresh.sums.zoom
        return np.divide(fresh.sums.by_column[:, : fresh.k].T, divisors, order="C")


def is_diffuse(data: Dataset, centers: np.ndarray) -> bool:
    """Whether the rows are sparse, wide, and so far from these centres that products will do."""
    assert data.whole
    block, k = data.whole.block, len(centers)
    if not (isinstance(block, SparseBlock) and 1 < k <= data.d // 4):
        return False
    squares = block.squares if data.weights is None else block.squares * data.weights
    return data.costs(centers, in_order(k)).sum() > TRUSTED * squares.sum()


def partition_search(
    data: Dataset, centers: np.ndarray, breaths: int, passes: int, rng: np.random.Generator
) -> np.ndarray:
    """Improve the centres of diffuse rows. Each breath doubles the clusters, then halves them."""
    assert data.whole
    block = data.whole.block
    assert isinstance(block, SparseBlock)
    weights = np.ones(data.n) if data.weights is None else data.weights
    k = len(centers)
    best = Partition(block, weights, data.whole.labels(centers, in_order(k))).settled(1)
    for _ in range(breaths):
        trial = best.split(k, rng).settled(passes).merged(k).settled(passes)
        best = min(best, trial, key=lambda partition: partition.costs().sum())
    return data.rounded(best.means())
