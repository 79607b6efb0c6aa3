"""What k-means makes of data with no clusters, to compare the real data with."""

import math

import numpy as np
from scipy import sparse

from centroidal.blocks.convert import as_block
from centroidal.engine.dataset import Dataset
from centroidal.selection import scores
from centroidal.selection.scores import Curve
from centroidal.selection.sweep import Sweep
from centroidal.spread import MAX_SIDE, principal_axes

_GAP_DRAWS = 5
# Calibrated on uniform noise of 30 to 10,000 rows, so that chance seldom gives more.
_FLOOR, _NOISE = 0.04, 3.5


class Reference:
    """Rows spread evenly in a box, with the data's variance along each of its principal axes.

    A box splits better than a Gaussian of the same shape does, so it stands for both.
    """

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        assert data.whole
        self.data, self.block, self.rng = data, data.whole.block, rng
        picked = rng.permutation(data.n) if data.weights is None else data.draw(data.n, rng)
        rows = self.block.matrix[picked]
        mean = np.zeros(data.d)  # It matters only to directions, which it draws together.
        if data.reading.cosine:
            rows = sparse.diags_array(self.block.rows.factors[picked]) @ rows
            mean = np.ravel(rows.mean(axis=0))
        narrow = data.d <= MAX_SIDE
        axes = principal_axes(rows, data.d if narrow else 1)
        self.sides = np.sqrt(12 * axes.shares * max(1 - mean @ mean, 1e-12))
        # A box of very many columns stays on its own axes, with its mean along the last.
        self.turn = axes.directions.T if narrow else np.eye(len(self.sides))
        self.mean = mean if narrow else self.turn[-1] * np.linalg.norm(mean)

    def _draw(self) -> Sweep:
        data = self.data
        box = (self.rng.random((data.n, len(self.sides))) - 0.5) * self.sides
        rows = box @ self.turn + self.mean
        if data.reading.gaps and rows.shape[1] == data.d:  # A row with gaps fits more easily.
            rows[np.isnan(self.block.matrix)] = np.nan
        block = as_block(rows, data.reading._replace(scale=1.0))
        return Sweep(Dataset.of(block, data.weights), self.rng)

    def advantage(self, k: int, score: float) -> float:
        """How far a Calinski-Harabasz score at k beats the box's, in units of what chance gives.

        Chance gives more to few rows, and in few directions.
        """
        weights = np.ones(self.data.n) if self.data.weights is None else self.data.weights
        rows = weights.sum() ** 2 / (weights**2).sum()
        directions = (self.sides**2).sum() ** 2 / (self.sides**4).sum()
        chance = _FLOOR + _NOISE / math.sqrt(rows * directions)
        return (math.log(score) - self._typical_log_score(k)) / chance

    def _typical_log_score(self, k: int) -> float:
        logs = []
        for _ in range(np.clip(4000 // self.data.n, 1, 16)):
            sweep = self._draw()
            sweep.search(k)
            # A box's best cuts lie along its sides, which a search may fail to find.
            sweep.settle(np.array(_cells(self.sides, k)) @ self.turn + self.mean)
            logs.append(math.log(scores.calinski_harabasz(sweep).get(k, math.inf)))
        return float(np.mean(logs))

    def gap(self, sweep: Sweep) -> tuple[Curve, Curve]:
        """Tibshirani, Walther and Hastie's gap statistic for each k, and its standard error."""
        curves = []
        for _ in range(_GAP_DRAWS):
            drawn = self._draw()
            drawn.extend(sweep.end)
            curves.append(scores.costs(drawn))
        gaps, errors = {}, {}
        for k, cost in scores.costs(sweep).items():
            if all(k in curve for curve in curves):
                logs = np.log([curve[k] / cost for curve in curves])
                gaps[k], errors[k] = float(logs.mean()), logs.std() * math.sqrt(1 + 1 / _GAP_DRAWS)
        return gaps, errors


def _cells(sides: np.ndarray, k: int) -> list[np.ndarray]:
    """The centres of k equal cells of a box about the origin, each cut across the longest side."""
    if k == 1:
        return [np.zeros(len(sides))]
    longest, cells = np.arange(len(sides)) == sides.argmax(), []
    for count, side in (k // 2, -1), (k - k // 2, 1):
        part = np.where(longest, sides * count / k, sides)
        cells += [cell + side * (sides - part) / 2 for cell in _cells(part, count)]
    return cells
