"""What is measured of each k in a sweep."""

import math

import numpy as np

from centroidal.engine.dataset import Dataset
from centroidal.metrics import contrast, membership, variance_ratio
from centroidal.selection.sweep import Solution, Sweep

Curve = dict[int, float]

LOOK_AHEAD = 3  # An elbow is judged against this many further clusters.
SHARPEST = 1000.0  # The elbow of a perfect fit
_PANEL_ROWS = 2000
_RESAMPLES = 5


def costs(sweep: Sweep) -> Curve:
    """Each k's cost as a share of the total, kept above zero so that every score is finite."""
    total = sweep.solutions[1].cost or 1.0
    return {k: max(found.cost / total, 1e-100) for k, found in sorted(sweep.solutions.items())}


def calinski_harabasz(sweep: Sweep) -> Curve:
    n = sweep.data.n
    return {k: variance_ratio(1 - w, w, n, k) for k, w in costs(sweep).items() if 1 < k < n}


def elbow(sweep: Sweep) -> Curve:
    """How many times faster the cost falls on the way to k than after it, on log-log axes.

    Without clusters, cost follows a power of k, which is a straight line there and scores 1.
    """
    shares = costs(sweep)

    def sharpness(k: int) -> float:
        cost, ahead = shares[k], min(k + LOOK_AHEAD, sweep.end)
        if not sweep.solutions[k].cost:
            return SHARPEST
        if ahead == k:
            return 1.0
        # A large gain after small ones only shows that the fits before it were poor.
        gain = min((shares[j] - cost) / (k - j) for j in range(max(k - LOOK_AHEAD, 1), k))
        before = math.log1p(gain / cost) / math.log(k / (k - 1))
        after = math.log(cost / shares[ahead]) / math.log(ahead / k)
        return min(before / max(after, 1e-12), SHARPEST)

    return {k: sharpness(k) for k in range(2, sweep.end + 1)}


def bic(sweep: Sweep) -> Curve:
    """Schwarz's criterion for round Gaussians of one variance, as in Pelleg and Moore's X-means.

    It is given as the gain over one cluster, which does not depend on the units.
    """
    n, d, gains = sweep.data.n, sweep.data.d, {}
    for k, cost in costs(sweep).items():
        masses = sweep.solutions[k].masses
        shares = masses / masses.sum()
        likelihood = n * (shares * np.log(shares)).sum() - n * d / 2 * math.log(cost)
        gains[k] = float(likelihood - k * (d + 1) / 2 * math.log(n))
    return {k: gain - gains[1] for k, gain in gains.items()}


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
        self.weights = weights / weights.max()
        self.block = block = data.whole.block.subset(self.rows)
        self.distances = np.empty((block.n, block.n), np.float32)
        step, unit = max(min(2**22 // block.d, 256), 1), 0.0
        for first in range(0, block.n, step):
            rows = np.arange(first, min(first + step, block.n))
            part = block.pairwise(block.take(rows), root=True)
            unit = unit or part.max() or 1.0
            self.distances[:, first : first + step] = part / unit
        np.fill_diagonal(self.distances, 0)  # Even for a row with gaps
        self._known: dict[tuple[int, float], float] = {}

    def silhouettes(self, sweep: Sweep) -> Curve:
        curve = {}
        for k, solution in sorted(sweep.solutions.items())[1:]:
            if (key := (k, solution.cost)) not in self._known:
                self._known[key] = self._silhouette(solution.labels[self.rows], k)
            curve[k] = self._known[key]
        return curve

    def _silhouette(self, labels: np.ndarray, k: int) -> float:
        weights, masses = self.weights, np.bincount(labels, self.weights, k)
        if np.count_nonzero(masses) < 2:
            return 0.0
        sums = membership(labels, k, weights.astype(np.float32)) @ self.distances
        own, company = (labels, np.arange(len(labels))), masses[labels] - weights
        to_own = sums[own] / np.where(company > 0, company, 1)
        sums[own] = sums[masses == 0] = np.inf
        to_next = (sums / np.where(masses > 0, masses, 1)[:, None]).min(axis=0)
        return float(np.average(contrast(to_own, to_next, company <= 0), weights=weights))

    def stability(self, solution: Solution, rng: np.random.Generator) -> float:
        """How well fresh fits on resampled rows agree with a solution: 1 fully, 0 as by chance."""
        data, k = self.data, len(solution.centers)
        assert data.whole
        agreements = []
        for _ in range(_RESAMPLES):
            drawn = data.draw(min(data.n, max(1000, 25 * k)), rng)
            rows, repeats = np.unique(drawn, return_counts=True)
            resample = Dataset.of(data.whole.block.subset(rows), repeats / 16, data.single)
            labels = self.block.nearest(Sweep(resample, rng).search(k).centers)
            agreements.append(adjusted_rand(solution.labels[self.rows], labels, self.weights))
        return max(float(np.mean(agreements)), 0.0)


def adjusted_rand(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Hubert and Arabie's agreement of two labellings, over pairs of different rows."""

    def pairs(labels: np.ndarray) -> float:
        return float((np.bincount(labels, weights) ** 2).sum() - (weights**2).sum())

    in_first, in_second = pairs(first), pairs(second)
    in_both = pairs(np.unique(first * (second.max() + 1) + second, return_inverse=True)[1])
    by_chance = in_first * in_second / (pairs(np.zeros_like(first)) or 1.0)
    room = (in_first + in_second) / 2 - by_chance
    return min((in_both - by_chance) / room, 1.0) if room > 0 else 1.0
