"""Rows in a mapped file, visited a block at a time. What a fit remembers of them is mapped too."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.executors import memory
from centroidal.executors.local import LocalExecutor, T


class DiskExecutor(LocalExecutor):
    """Releases the pages that a task has touched before it goes on to the next piece."""

    def _visit(
        self, task: Callable[..., T], args: tuple[Any, ...], each: Sequence[Any] | None
    ) -> Iterator[T]:
        for result in super()._visit(task, args, each):
            memory.release()
            yield result


class SlicedRows:
    """An array that is too large for one block."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.width, self.dtype = matrix, matrix.shape[1], matrix.dtype
        memory.track(matrix)

    def blocks(self, reading: Reading) -> DiskExecutor:
        matrix = self.matrix
        if memory.mapped_root(matrix) is not None:
            reading = reading._replace(allocate=memory.Spill())
        slabs = memory.slabs(len(matrix), memory.row_bytes(matrix))
        return DiskExecutor([as_block(matrix[rows], reading) for rows in slabs])

    def map(
        self, function: Callable[[np.ndarray, int], np.ndarray], dtype: Any, *width: int
    ) -> np.ndarray:
        results = memory.empty((len(self.matrix), *width), dtype)
        for rows in memory.slabs(len(results), memory.row_bytes(self.matrix) + 16 * sum(width)):
            results[rows] = function(self.matrix[rows], rows.start)
        return results
