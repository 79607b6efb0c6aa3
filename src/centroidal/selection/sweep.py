"""A clustering for every k in a range, each started from its neighbour."""

from typing import NamedTuple

import numpy as np

from centroidal.blocks.shard import Shard
from centroidal.engine.breathing import merge, split
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import converge
from centroidal.engine.options import Options
from centroidal.engine.search import search

_QUICK = Options(max_iter=12, tol=1e-2, algorithm="lloyd")
_CAREFUL = 15  # Up to this k, each merge changes much, so other starts are tried too.
_SMALL = 4000  # Rows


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

    def search(self, k: int, effort: str = "fast") -> Solution:
        """Fit one k, from a fresh start."""
        return self.settle(search(self.data, Options(k, effort=effort), None, self.rng))

    def extend(self, end: int) -> None:
        """Cover every k up to `end`, with a cost that never rises.

        With more centres than clusters, each cluster has one. Merging the cheapest pair, time and
        again, then passes through the true split. Splitting on the way back mends the rest.
        """
        data, solutions = self.data, self.solutions
        low = end = len((solutions.get(end) or self.search(end)).centers)
        if data.n <= _SMALL:  # Near ties are common there, and should not turn on the seed.
            for k in range(self.end + 1, min(end, _CAREFUL) + 1):
                self.search(k, "balanced")
        while low > 2:
            above, low, known = solutions[low], low - 1, solutions.get(low - 1)
            # Stopping where the last range ended would leave a step there, like an elbow.
            if self.settle(merge(data, above.centers, above.masses, low)) is known and (
                low <= self.end
            ):
                break
        for k in range(min(low, self.end), end):
            below = solutions[k]
            if k < _CAREFUL or solutions[k + 1].cost >= below.cost:
                costliest = below.costs.argmax(0, keepdims=True)
                self.settle(split(data, below.centers, costliest, self.rng))
        self.end = max(end, self.end)

    def settle(self, centers: np.ndarray) -> Solution:
        """Fit one k, from these centres."""
        stage = converge(self.data, self.data.rounded(centers), _QUICK, self.rng)
        centers, ranks = stage.centers, stage.ranks
        k, costs = len(centers), self.data.costs(centers, ranks)
        if k not in self.solutions or costs.sum() < self.solutions[k].cost:
            labels = self.shard.labels(centers, ranks).copy()
            masses = np.bincount(labels, self.data.weights, k)
            self.solutions[k] = Solution(centers, labels, masses, costs)
        return self.solutions[k]
