"""Slow and plain: what the engine must agree with."""

from fractions import Fraction

import numpy as np


def reference_distances(X, centers):
    """Squared distances, summed in the documented order. NaN in a row is a gap."""
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    exponent = np.frexp(max(np.nanmax(np.abs(X)), np.abs(centers).max()))[1]
    X, centers = np.ldexp(X, 200 - exponent), np.ldexp(centers, 200 - exponent)
    sums = np.zeros((16, len(X), len(centers)))
    for column in range(X.shape[1]):
        sums[column % 16] += np.nan_to_num((X[:, column, None] - centers[:, column]) ** 2)
    while len(sums) > 1:
        sums = sums[: len(sums) // 2] + sums[len(sums) // 2 :]
    return sums[0], exponent - 200


def nearest(X, centers):
    return reference_distances(X, centers)[0].argmin(axis=1)


def sse(X, centers, labels, weights=1):
    differences = np.asarray(X, np.float64) - np.asarray(centers, np.float64)[labels]
    return (np.nansum(differences**2, axis=1) * weights).sum()


def exact_mean(rows, weights):
    """The weighted mean of each column's observed values, rounded once."""
    mean = []
    for column in np.asarray(rows, np.float64).T:
        seen = [(Fraction(x), Fraction(w)) for x, w in zip(column, weights, strict=True) if x == x]
        mass = sum(w for _, w in seen)
        mean.append(float(sum(x * w for x, w in seen) / mass) if mass else np.nan)
    return np.array(mean)


def blobs(n, d, k, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    return rng.uniform(-10, 10, (k, d))[rng.integers(k, size=n)] + rng.normal(0, spread, (n, d))


def grid_of_blobs(side, seed=0, rows=20):
    middles = 10.0 * np.indices((side, side)).reshape(2, -1).T
    noise = np.random.default_rng(seed).normal(size=(side * side * rows, 2))
    return np.repeat(middles, rows, axis=0) + noise, middles


def assert_exact(model, X, weights=1):
    """The labels and the inertia of a fitted model are the true ones."""
    np.testing.assert_array_equal(model.labels_, nearest(X, model.cluster_centers_))
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    truth = sse(X, model.cluster_centers_, model.labels_, weights)
    np.testing.assert_allclose(model.inertia_, truth, rtol=1e-12)
