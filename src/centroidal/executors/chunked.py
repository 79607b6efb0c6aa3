"""Rows that do not make one block in memory, and how they are told from those that do."""

import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from centroidal.blocks.block import Reading
from centroidal.checks import check_matrix
from centroidal.executors import memory
from centroidal.executors.disk import SlicedRows
from centroidal.executors.local import Executor

MOST_ROWS = 2**31 - 2**16  # A block numbers its rows, and its last tile's padding, in int32.


class Chunked(Protocol):
    width: int
    dtype: np.dtype

    def blocks(self, reading: Reading) -> Executor:
        """The rows in order, as blocks, of which some may be empty."""

    def map(
        self, function: Callable[[np.ndarray, int], np.ndarray], dtype: Any, *width: int
    ) -> Any:
        """A value, or `width` of them, for each row. `function` gets a chunk and its start."""


def is_dask(X: Any) -> bool:
    # Whoever has a Dask collection has imported Dask. The others need not have it.
    dask = sys.modules.get("dask")
    return dask is not None and type(X) is not np.ndarray and dask.is_dask_collection(X)


def as_chunked(X: Any) -> Chunked | None:
    """`X` in chunks if it is a Dask collection, a mapped array over the budget, or very long."""
    if is_dask(X):
        from centroidal.executors.cluster import DaskRows

        return DaskRows(X)
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return None
    is_mapped = memory.mapped_root(X) is not None
    if len(X) > MOST_ROWS or (is_mapped and len(X) * memory.row_bytes(X) > memory.budget()):
        return SlicedRows(check_matrix(X))
    return None
