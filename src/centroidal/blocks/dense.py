"""A block of dense rows."""

import functools
from typing import Any

import numpy as np

from centroidal.blocks.block import Assigner, Block, Reading, aligned_empty, round_up
from centroidal.blocks.pruning import PrunedAssigner
from centroidal.kernels.pairwise import PANEL, Panels, fill_panels, pairwise
from centroidal.kernels.rows import NO_FLOATS, Rows, inverse_lengths, rows_of, take_rows
from centroidal.kernels.vector import LANES


class DenseBlock(Block):
    def __init__(self, matrix: np.ndarray, reading: Reading, spare: int) -> None:
        super().__init__(matrix, reading, spare)
        self.rows, self.row_work = (
            rows_of(matrix, reading.scale, NO_FLOATS, reading.gaps),
            4 + self.d / 3,
        )
        if reading.cosine:
            self._scale_to_unit_length(inverse_lengths)

    def _stored(self) -> np.ndarray:
        return self.matrix

    def _finite_rows(self) -> np.ndarray:
        usable = ~np.isinf(self.matrix) if self.reading.gaps else np.isfinite(self.matrix)
        return usable.all(axis=1)

    def _raw_row(self, row: int) -> np.ndarray:
        return self.matrix[row]

    def prepare(self, centers: np.ndarray) -> np.ndarray:
        return centers

    def assigner(self) -> Assigner:
        return PrunedAssigner(self)

    def take(self, indices: np.ndarray) -> np.ndarray:
        taken = np.empty((len(indices), self.d))
        take_rows(self.rows, indices, taken)
        return np.where(np.isnan(taken), self._gap_filler, taken) if self.reading.gaps else taken

    @functools.cached_property
    def _gap_filler(self) -> np.ndarray:
        spaced = np.ma.masked_invalid(self.matrix[:: 1 + self.n // 4096])
        return np.ma.median(spaced, axis=0).filled(0) * self.reading.scale

    def pairwise(
        self, centers: np.ndarray, root: bool = False, dtype: Any = np.float64
    ) -> np.ndarray:
        out = np.empty((self.n, len(centers)), dtype)
        return self._measure(
            self.rows, _panels(centers), 1 / self.reading.scale if root else 0.0, out
        )

    def distances_from(self, indices: np.ndarray) -> np.ndarray:
        rows = rows_of(self._own_panels.exact[indices])
        return self._measure(rows, self._own_panels, 0.0, np.empty((len(indices), self.n)))

    @functools.cached_property
    def _own_panels(self) -> Panels:
        return _panels(self.take(np.arange(self.n)))

    def _measure(
        self, rows: Rows, panels: Panels, root_scale: float, out: np.ndarray
    ) -> np.ndarray:
        work = len(out) * round_up(out.shape[1], PANEL) * (1 + self.d / 50)
        self.run(len(out), work, pairwise, rows, panels, root_scale, out.view(np.uint32))
        return out


def _panels(centers: np.ndarray) -> Panels:
    k, d = centers.shape
    origin, spaced = np.zeros(round_up(d, LANES)), centers[:: 1 + k // 16]
    origin[:d] = np.sort(spaced, axis=0)[len(spaced) // 2]
    panels = Panels(centers, origin, aligned_empty((-(-k // PANEL), d + 1, PANEL), np.float64))
    panels.values[-1] = 0
    fill_panels(panels)
    return panels
