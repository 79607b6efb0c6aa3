"""The optimal clustering of one column, in memory that does not grow with k.

Clusters of a sorted column are runs between k + 1 cuts. Their SSE is submodular in the cuts and
unchanged when the cuts are renumbered, so steepest descent works as it does for Murota's L-convex
functions: cuts are optimal if nothing is gained by moving any of them right, each at most as far as
the next cut, nor likewise left. One linear pass finds the best such move. From the optimum of a
coarser column, a few passes suffice.
"""

import itertools

import numpy as np

from centroidal.kernels.one_column import merge_into_previous, solve_windows, trace_cuts

_COARSENING = 8
_VALUES_PER_CALL = 1 << 21
_LARGEST_EXPONENT = 450  # Squares of such values can be summed, and leave most room for small ones.
_LEAST_WEIGHT = 2.0**-1000


def optimal_centers(column: np.ndarray, k: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return, in rising order, the k centres of least SSE, or the distinct values if fewer."""
    values, weights = _distinct(column, weights)
    if len(values) <= k:
        return values
    exponent = _LARGEST_EXPONENT - np.frexp(max(-values[0], values[-1]))[1]
    values = np.ldexp(values, exponent)
    cuts = _optimal_cuts(values, weights, k)
    lowest = values[cuts[:-1]]
    moments = weights * (values - np.repeat(lowest, np.diff(cuts)))
    means = lowest + np.add.reduceat(moments, cuts[:-1]) / np.add.reduceat(weights, cuts[:-1])
    return np.ldexp(means, -exponent)


def _distinct(column: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted values that have any weight, and the relative weight of each."""
    if weights is None:
        values, counts = np.unique(column, return_counts=True)
        return values.astype(np.float64), counts.astype(np.float64)
    present = weights > 0
    values, places = np.unique(column[present], return_inverse=True)
    relative = np.ldexp(weights[present], -np.frexp(weights.max())[1], dtype=np.float64)
    return values.astype(np.float64), np.bincount(places, relative).clip(_LEAST_WEIGHT)


def _optimal_cuts(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    n = len(values)
    if n == k:
        return np.arange(k + 1)
    cuts = _coarse_cuts(values, weights, k)
    for _direction in ("right", "left"):
        cuts = _descend(values, weights, cuts)
        # Mirror the column in place; the second time restores it.
        values[:], weights[:], cuts = -values[::-1], weights[::-1], n - cuts[::-1]
    return cuts


def _coarse_cuts(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Solve a shorter column, made by merging the neighbours that cost least to merge."""
    size = max(k, len(values) // _COARSENING)
    values, weights, edges = values.copy(), weights.copy(), np.arange(len(values) + 1)
    while len(values) > size:
        costs = (values[1::2] - values[:-1:2]) ** 2 / (1 / weights[1::2] + 1 / weights[:-1:2])
        count = min(len(values) - size, (len(costs) + 1) // 2)
        chosen = np.zeros(len(values), bool)
        chosen[2 * np.argpartition(costs, count - 1)[:count] + 1] = True
        values, weights, edges = merge_into_previous(values, weights, edges, chosen)
    return edges[_optimal_cuts(values, weights, k)]


def _descend(values: np.ndarray, weights: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Move cuts to the right for as long as that lowers the SSE."""
    runs = np.empty((len(values) + len(cuts), 3))
    partners = np.empty(len(runs), np.int64)
    sse = np.inf
    while True:
        runs[0, 0], runs[1 : cuts[1] + 1, 0] = 0, np.inf  # The first cut stays at the start.
        calls = np.flatnonzero(np.diff(cuts[1:] // _VALUES_PER_CALL, prepend=-1)) + 1
        for first, last in itertools.pairwise([*calls, len(cuts)]):
            solve_windows(values, weights, cuts, runs, partners, first, last)
        moved = trace_cuts(cuts, partners)
        if runs[-1, 0] >= sse or np.array_equal(moved, cuts):
            return cuts
        cuts, sse = moved, runs[-1, 0]
