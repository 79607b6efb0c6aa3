"""What k-means makes of data with no clusters, to compare the real data with."""

import math

import numpy as np
from scipy import sparse

from centroidal.blocks.convert import as_block
from centroidal.engine.dataset import Dataset
from centroidal.selection import scores
from centroidal.selection.scores import Curve
from centroidal.selection.sweep import Sweep
from centroidal.spread import principal_axes

_GAP_DRAWS = 5


class Reference:
    """Rows spread evenly in a box, with the data's variance along each of its principal axes.

    A box splits better than a Gaussian of the same shape does, so it stands for both.
    """

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        assert data.whole
        self.data, self.block, self.rng = data, data.whole.block, rng
        picked = rng.permutation(data.n) if data.weights is None else data.draw(data.n, rng)
        rows = self.block.matrix[picked]
        self.offset = 0.0
        if data.reading.cosine:
            rows = sparse.diags_array(self.block.rows.factors[picked]) @ rows
            self.offset = min(float(np.linalg.norm(rows.mean(axis=0))), 1 - 1e-12)
        self.sides = np.sqrt(12 * principal_axes(rows, 1).shares * (1 - self.offset**2))

    def _draw(self) -> Sweep:
        data = self.data
        rows = (self.rng.random((data.n, len(self.sides))) - 0.5) * self.sides
        if data.reading.cosine:  # Directions gather as closely about their mean as the data's do.
            rows = np.column_stack([rows, np.full(data.n, self.offset)])
        if data.reading.gaps:  # A row with fewer values fits more easily.
            rows[:, 1:][np.isnan(self.block.matrix[:, 1 : rows.shape[1]])] = np.nan
        block = as_block(rows, data.reading._replace(scale=1.0))
        return Sweep(Dataset.of(block, data.weights), self.rng)

    def calinski_harabasz(self, k: int) -> float:
        """The typical score at k. Small data varies more, and so is drawn more often."""
        logs = []
        for _ in range(np.clip(4000 // self.data.n, 1, 8)):
            sweep = self._draw()
            sweep.search(k)
            logs.append(math.log(scores.calinski_harabasz(sweep).get(k, math.inf)))
        return math.exp(np.mean(logs))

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
