"""A clustering for every k in a range, each started from its neighbour."""

import dataclasses
from typing import NamedTuple

import numpy as np

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.blocks.shard import Shard
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import converge
from centroidal.engine.options import Options
from centroidal.engine.solve import solve

_QUICK = Options(max_iter=12, tol=1e-2, algorithm="lloyd")
_NUDGE = 0.1  # A new centre this near an old one halves its cluster, and is not left with one row.


class Solution(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    masses: np.ndarray
    costs: np.ndarray

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


class Sweep:
    """The best solution found for each k, on data in memory. It stops at the distinct rows."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        assert data.whole
        self.data, self.rng = data, rng
        self.shard: Shard = data.whole
        self.solutions: dict[int, Solution] = {}
        self.end = 1  # Every k up to this has a solution.
        self.settle(data.take(np.arange(1)))

    def scout(self, k: int) -> Solution:
        """Fit one k roughly, from a fresh start."""
        return self._fit(dataclasses.replace(_QUICK, n_clusters=k))

    def search(self, k: int) -> Solution:
        """Fit one k well, from a fresh start."""
        return self._fit(dataclasses.replace(_QUICK, n_clusters=k, algorithm="auto"))

    def extend(self, end: int) -> None:
        """Cover every k up to `end`, with a cost that never rises.

        With more centres than clusters, each cluster has one. Merging the cheapest pair, time and
        again, then passes through the true split. Splitting on the way back mends the rest.
        """
        end = len(self.search(end).centers)
        low = end
        while low > 2:
            low, known = low - 1, self.solutions.get(low - 1)
            # Stopping where the last range ended would leave a step there, like an elbow.
            if self.settle(_merged(self.solutions[low + 1])) is known and low <= self.end:
                break
        for k in range(min(low, self.end), end):
            self.settle(self._split(self.solutions[k]))
        self.end = max(end, self.end)

    def settle(self, centers: np.ndarray) -> Solution:
        """Fit one k, from these centres."""
        stage = converge(self.data, self.data.rounded(centers), _QUICK, self.rng)
        return self._keep(stage.centers, stage.ranks)

    def _fit(self, options: Options) -> Solution:
        stage, _ = solve(self.data, options, None, self.rng, None)
        return self._keep(stage.centers, stage.ranks)

    def _keep(self, centers: np.ndarray, ranks: np.ndarray) -> Solution:
        k, costs = len(centers), self.data.costs(centers, ranks)
        if k not in self.solutions or costs.sum() < self.solutions[k].cost:
            labels = self.shard.labels(centers, ranks).copy()
            masses = np.bincount(labels, self.data.weights, k)
            self.solutions[k] = Solution(centers, labels, masses, costs)
        return self.solutions[k]

    def _split(self, solution: Solution) -> np.ndarray:
        """Add a centre to the costliest cluster, on the way to its farthest row."""
        centers, costliest = solution.centers, solution.costs.argmax()
        distances = self.shard.block.distances(centers, solution.labels)
        farthest = np.where(solution.labels == costliest, distances, -1).argmax(0, keepdims=True)
        added = centers[costliest] + _NUDGE * (self.data.take(farthest) - centers[costliest])
        return np.concatenate([centers, added])


def _merged(solution: Solution) -> np.ndarray:
    """Join the two clusters whose union costs least, by Ward's formula."""
    centers, masses = solution.centers.copy(), solution.masses
    rises = as_block(centers, Reading()).pairwise(centers) / np.add.outer(1 / masses, 1 / masses)
    np.fill_diagonal(rises, np.inf)
    kept, gone = np.unravel_index(rises.argmin(), rises.shape)
    centers[kept] += (centers[gone] - centers[kept]) * masses[gone] / (masses[kept] + masses[gone])
    return np.delete(centers, gone, axis=0)
