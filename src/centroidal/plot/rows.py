"""The rows that a picture is drawn from."""

from typing import Any

import numpy as np
from scipy import sparse

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.checks import check_matrix
from centroidal.engine.dataset import refuse_row

_MAX_VALUES = 2**23


def checked(X: Any, labels: Any) -> tuple[Any, np.ndarray]:
    """Return X as a matrix, in which NaN is a gap, and the labels as cluster numbers."""
    matrix, labels = check_matrix(X), np.asarray(labels)
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    if fault := as_block(matrix, Reading(gaps=True)).first_fault():
        refuse_row(*fault)
    if labels.shape != matrix.shape[:1]:
        raise ValueError(f"labels has shape {labels.shape}, but X has {matrix.shape[0]} rows")
    if labels.dtype.kind not in "iu":
        raise ValueError(f"labels must be cluster numbers, not values of type {labels.dtype}")
    if labels.min() < 0:
        raise ValueError(f"labels has {labels.min()} at row {labels.argmin()}: clusters start at 0")
    return matrix, labels.astype(np.intp)


def sample_rows(matrix: Any, labels: np.ndarray, limit: int = 20_000) -> np.ndarray:
    """Pick about `limit` rows, or fewer if they are long, and some from even the least cluster.

    They come in random order, so that no cluster is painted over another.
    """
    row_length = max(matrix.size // len(labels), 1)
    limit = min(limit, max(_MAX_VALUES // row_length, 1000))
    sizes = np.bincount(labels)
    floor = max(limit // (4 * np.count_nonzero(sizes)), 1)
    chances = np.maximum(limit / len(labels), floor / np.maximum(sizes, 1))
    random = np.random.default_rng(0)
    picked = random.random(len(labels)) < chances[labels]
    member = np.zeros(len(sizes), np.intp)
    member[labels] = np.arange(len(labels))
    picked[member[sizes > 0]] = True
    return random.permutation(np.flatnonzero(picked))
