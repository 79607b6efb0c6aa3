"""A block of sparse rows."""

import functools
import math
from typing import Any

import numpy as np

from centroidal.blocks.block import Assigner, Block, Reading, aligned_empty, round_up
from centroidal.kernels import sparse as kernels
from centroidal.kernels.rows import NO_FLOATS
from centroidal.kernels.target import TILE
from centroidal.kernels.vector import LANES


def lanes_for(k: int) -> int:
    """The width of a table that has a lane for each of k centres."""
    return round_up(k, LANES if k <= 2 * LANES else TILE)


class SparseBlock(Block):
    """Takes a CSR matrix in canonical form. It is its own assigner, and remembers nothing."""

    def __init__(self, matrix: Any, reading: Reading, spare: int) -> None:
        super().__init__(matrix, reading, spare)
        arrays = [array.view() for array in (matrix.data, matrix.indices, matrix.indptr)]
        for array in arrays:
            array.setflags(write=False)  # So that kernels compile once, whatever they are given.
        self.rows = kernels.SparseRows(arrays[0], arrays[1], arrays[2], reading.scale, NO_FLOATS)
        self.row_work = 10 + 3 * matrix.nnz / max(self.n, 1)
        self._prepared: kernels.SparseCenters | None = None
        self._table = NO_FLOATS
        if reading.cosine:
            self._scale_to_unit_length(kernels.sparse_inverse_lengths)

    def _stored(self) -> np.ndarray:
        return self.matrix.data[: self.matrix.nnz]

    def _finite_rows(self) -> np.ndarray:
        usable, bad = np.ones(self.n, bool), np.flatnonzero(~np.isfinite(self._stored()))
        usable[np.searchsorted(self.matrix.indptr, bad, side="right") - 1] = False
        return usable

    def _raw_row(self, row: int) -> np.ndarray:
        return self.matrix[[row]].toarray()[0]

    def prepare(self, centers: np.ndarray) -> kernels.SparseCenters:
        if self._prepared is None or self._prepared.exact is not centers:
            k, support = len(centers), np.empty(centers.shape, np.int32)
            self._prepared = kernels.SparseCenters(
                centers, np.empty(k), support, np.empty(k, np.int64)
            )
            self.run(k, centers.size, kernels.index_centers, self._prepared)
        return self._prepared

    @functools.cached_property
    def squares(self) -> np.ndarray:
        self.over_rows(kernels.row_squares, squares := np.empty(self.n))
        return squares

    def _by_column(self, centers: np.ndarray, zoom: float, dtype: Any) -> np.ndarray:
        shape = self.d, lanes_for(len(centers))
        if (self._table.shape, self._table.dtype) != (shape, dtype):
            self._table = aligned_empty(
                shape, dtype
            )  # Fresh pages would cost more than filling it.
        self.run(self.d, centers.size, kernels.transpose_centers, centers, zoom, self._table)
        return self._table

    def assigner(self) -> Assigner:
        return self

    def assign(self, centers: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> None:
        centers = np.ascontiguousarray(centers, np.float64)
        prepared = self.prepare(centers)
        zoom = 2.0 ** -max(math.frexp(math.sqrt(prepared.squares.max()))[1], -500)
        by_column = self._by_column(centers, zoom, np.float32)
        visits = by_column.shape[1] / TILE
        self.over_rows(
            kernels.scan_sparse,
            self.squares,
            prepared,
            ranks,
            zoom,
            by_column,
            labels,
            visits=visits,
        )
        if self.reading.cosine:
            labels[~np.isfinite(self.rows.factors)] = -1

    def take(self, indices: np.ndarray) -> np.ndarray:
        taken = self.matrix[indices].astype(np.float64).toarray()
        taken *= self.rows.factors[indices, None] if self.reading.cosine else self.reading.scale
        return taken

    def pairwise(
        self, centers: np.ndarray, root: bool = False, dtype: Any = np.float64
    ) -> np.ndarray:
        out, by_column = np.empty((self.n, len(centers))), self._by_column(centers, 1.0, np.float64)
        visits = 2 * by_column.shape[1] / TILE
        self.over_rows(
            kernels.pairwise_sparse,
            self.squares,
            self.prepare(centers),
            by_column,
            out,
            visits=visits,
        )
        if root:
            np.divide(np.sqrt(out, out=out), self.reading.scale, out=out)
        return out.astype(dtype, copy=False)

    def distances_from(self, indices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.pairwise(self.take(indices)).T)
