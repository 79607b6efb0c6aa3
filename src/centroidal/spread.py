"""How rows spread about their mean, column by column and along their principal axes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

MAX_SIDE = 1000  # Of the matrix whose eigenvalues are taken


class Deviations(NamedTuple):
    """Rows as `origin + unit * values`, where squaring `values` neither overflows nor cancels."""

    values: Any
    origin: np.ndarray
    unit: float


class PrincipalAxes(NamedTuple):
    directions: np.ndarray  # One unit vector in each column, the widest first
    shares: np.ndarray  # Of the variance, for every axis


def deviations(rows: Any) -> Deviations:
    """Centre dense rows, with gaps at the mean; sparse rows keep their zeros."""
    values = rows.astype(np.float64)
    origin = np.zeros(rows.shape[1])
    if not sparse.issparse(rows):
        observed = ~np.isnan(values)
        origin = np.nansum(values / np.maximum(observed.sum(axis=0), 1), axis=0)
        values = np.where(observed, values - origin, 0.0)
    unit = float(abs(values).max()) or 1.0
    return Deviations(values / unit, origin, unit)


def principal_axes(rows: Any, count: int) -> PrincipalAxes:
    """Return the first `count` axes of rows that are in random order, dense or sparse."""
    wide = rows.shape[1] > MAX_SIDE
    values = deviations(rows[:MAX_SIDE] if wide else rows).values
    products = values @ values.T if wide else values.T @ values
    products = products.toarray() if sparse.issparse(products) else products
    if wide:  # The products of rows have the same eigenvalues as those of columns.
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    else:
        mean = values.mean(axis=0)
        products -= values.shape[0] * np.outer(mean, mean)
    variances, vectors = np.linalg.eigh(products)
    variances, vectors = np.maximum(variances[::-1], 0), vectors[:, : -count - 1 : -1]
    if wide:
        vectors = np.linalg.qr(values.T @ vectors).Q
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return PrincipalAxes(vectors * np.sign(largest), variances / (variances.sum() or 1.0))
