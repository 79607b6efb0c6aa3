"""From whatever holds the user's numbers to a block, copying only if the kernels need it."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.dense import DenseBlock
from centroidal.blocks.sparse import SparseBlock
from centroidal.blocks.threads import run


def is_sparse(matrix: Any) -> bool:
    # Whoever has a sparse matrix has imported its module. The others need not wait for that.
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(matrix)


def as_block(matrix: Any, reading: Reading) -> Block:
    """Wrap a two-dimensional array or sparse matrix of real numbers."""
    if is_sparse(matrix):
        return _sparse_block(matrix, reading)
    dtype = _storage_type(matrix)
    if matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned:
        return DenseBlock(matrix, reading, matrix.nbytes)
    copy = reading.allocate(matrix.shape, dtype)
    step = max(64, 2**15 // matrix.shape[1])  # A slab that stays in cache while it is transposed

    def fill(start: int, stop: int) -> None:
        for at in range(start * step, stop * step, step):
            copy[at : at + step] = matrix[at : at + step]

    run(reading.n_threads, -(-len(copy) // step), copy.size, fill)
    return DenseBlock(copy, reading, max(matrix.nbytes - copy.nbytes, 0))


def _storage_type(matrix: Any) -> type:
    """Float32 where it holds every value exactly."""
    kind, size = matrix.dtype.kind, matrix.dtype.itemsize
    if size <= 2 or (kind == "f" and size == 4):
        return np.float32
    if kind in "iu" and matrix.size and matrix.min() >= -(2**24) and matrix.max() <= 2**24:
        return np.float32
    return np.float64


def _sparse_block(matrix: Any, reading: Reading) -> Block:
    csr = matrix.tocsr()
    if csr.dtype not in (np.float32, np.float64):
        csr = csr.astype(np.float64)
    if not (csr.has_canonical_format and csr.data.flags.c_contiguous):
        csr = csr.copy()
        csr.sum_duplicates()
    return SparseBlock(csr, reading, csr.data.nbytes + csr.indices.nbytes)


def stack(blocks: Sequence[Block]) -> Block:
    """Join dense blocks into one. Sparse rows are always one block."""
    if len(blocks) == 1:
        return blocks[0]
    return as_block(np.concatenate([block.matrix for block in blocks]), blocks[0].reading)
