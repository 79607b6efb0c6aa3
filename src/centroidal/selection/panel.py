"""Silhouette and stability, which compare rows with each other and so are taken on a few."""

import math

import numpy as np

from centroidal.blocks.block import Block
from centroidal.engine.dataset import Dataset
from centroidal.engine.options import Options
from centroidal.engine.search import search
from centroidal.metrics import contrast
from centroidal.selection.scores import Curve
from centroidal.selection.sweep import Solution, Sweep

_PANEL_ROWS = 2000
_RESAMPLES = 5


class Panel:
    """Some rows of the sweep, on which solutions are compared."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        assert data.whole
        self.data = data
        self.rows = np.arange(data.n)
        weights = np.ones(data.n) if data.weights is None else data.weights
        if data.n > _PANEL_ROWS:
            chances = np.minimum(weights * _PANEL_ROWS / weights.sum(), 1)
            self.rows = np.flatnonzero(rng.random(data.n) < chances)
            weights = (weights / chances)[self.rows]
        self.weights = np.maximum(weights / weights.max(), 1e-20)  # Within float32
        self.block = data.whole.block.subset(self.rows)
        self.distances = _all_distances(self.block)
        self._tags = rng.random(len(self.rows))  # Their sum identifies a set of rows.
        self._sums: dict[float, np.ndarray] = {}
        self._known: dict[tuple[int, float], float] = {}

    def silhouettes(self, sweep: Sweep) -> Curve:
        curve = {}
        for k, solution in sorted(sweep.solutions.items())[1:]:
            if (key := (k, solution.cost)) not in self._known:
                self._known[key] = self._silhouette(solution.labels[self.rows])
            curve[k] = self._known[key]
        return curve

    def _silhouette(self, labels: np.ndarray) -> float:
        labels = (np.bincount(labels) > 0).cumsum()[labels] - 1  # Some have no row here.
        if not labels.any():
            return 0.0
        sums, masses = self._sums_by_cluster(labels), np.bincount(labels, self.weights)
        own, company = (labels, np.arange(len(labels))), masses[labels] - self.weights
        to_own = sums[own] / np.where(company > 0, company, 1)
        sums[own] = np.inf
        sums *= (1 / masses).astype(np.float32)[:, None]
        to_next = sums.min(axis=0)
        return float(np.average(contrast(to_own, to_next, company <= 0), weights=self.weights))

    def _sums_by_cluster(self, labels: np.ndarray) -> np.ndarray:
        """Each row's summed distance to each cluster. Most clusters are as at the k before."""
        tags = np.bincount(labels, self._tags).tolist()
        known, self._sums = self._sums, {}
        for j, tag in enumerate(tags):
            if tag not in known:
                rows = np.flatnonzero(labels == j)
                weights = self.weights[rows].astype(np.float32)
                known[tag] = np.einsum("i,ij->j", weights, self.distances[rows])
            self._sums[tag] = known[tag]
        return np.array([self._sums[tag] for tag in tags])

    def stability(self, solution: Solution, rng: np.random.Generator) -> float:
        """How well fresh fits on resampled rows agree with a solution: 1 fully, 0 as by chance."""
        data, k = self.data, len(solution.centers)
        options, agreements = Options(k, effort="fast"), []
        for _ in range(_RESAMPLES):
            drawn = data.draw(min(data.n, max(1000, 25 * k)), rng)
            rows, repeats = np.unique(drawn, return_counts=True)
            resample = data.subset(rows, repeats / 16)
            labels = self.block.nearest(search(resample, options, None, rng))
            agreements.append(adjusted_rand(solution.labels[self.rows], labels, self.weights))
        return max(float(np.mean(agreements)), 0.0)


def _all_distances(block: Block) -> np.ndarray:
    """Between every two rows, in float32 and in units that suit it."""
    if not block.reading.cosine:
        block = block.rescaled(block.reading.scale * 2.0 ** -math.frexp(block.extent[0])[1])
    batches = np.array_split(np.arange(block.n), min(1 + block.n * block.d // 2**22, block.n))
    parts = [block.pairwise(block.take(rows), dtype=np.float32) for rows in batches]
    squares = np.hstack(parts) if len(parts) > 1 else parts[0]
    np.fill_diagonal(squares, 0)  # Even for a row with gaps
    return np.sqrt(squares, out=squares)


def adjusted_rand(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Hubert and Arabie's agreement of two labellings, over pairs of different rows."""

    def pairs(labels: np.ndarray) -> float:
        return float((np.bincount(labels, weights) ** 2).sum() - (weights**2).sum())

    in_first, in_second = pairs(first), pairs(second)
    in_both = pairs(np.unique(first * (second.max() + 1) + second, return_inverse=True)[1])
    by_chance = in_first * in_second / (pairs(np.zeros_like(first)) or 1.0)
    room = (in_first + in_second) / 2 - by_chance
    return min((in_both - by_chance) / room, 1.0) if room > 0 else 1.0
