"""Choosing the rows at which new centres start."""

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import kernel
from centroidal.kernels.vector import LANES


@kernel
def choose_greedily(
    distances: np.ndarray,
    candidates: np.ndarray,
    bars: np.ndarray,
    weights: np.ndarray,
    trials: int,
    nearest: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Greedy k-means++: fill `chosen`, each with the best of `trials`. Returns how many it got.

    The candidates were drawn before the batch's own choices lowered `nearest`, each row's squared
    distance to the centres so far. Passing over those now below their bar, a uniform share of
    what they had, makes the rest a true draw from the present distribution.
    """
    n, count, tried, best, best_cost = len(nearest), 0, 0, 0, np.inf
    for c in range(len(candidates)):
        if nearest[candidates[c]] <= bars[c]:
            continue
        costs = v.splat(0.0, LANES)
        for i in range(0, n, LANES):
            to_candidate = v.load_first(distances, c * n + i, n - i, np.float64)
            closer = v.minimum(to_candidate, v.load_first(nearest, i, n - i, np.float64))
            costs = costs + closer * v.load_first(weights, i, n - i, np.float64)
        if v.total(costs) < best_cost:
            best, best_cost = c, v.total(costs)
        tried += 1
        if tried == trials:
            for i in range(n):
                nearest[i] = min(nearest[i], distances[best, i])
            chosen[count] = candidates[best]
            count, tried, best_cost = count + 1, 0, np.inf
            if count == len(chosen):
                break
    return count


@kernel
def pick_far_rows(
    labels: np.ndarray,
    distances: np.ndarray,
    luck: np.ndarray,
    highest: np.ndarray,
    rows: np.ndarray,
) -> None:
    """For each label, the row with the `highest` distance times one of 256 shares of `luck`."""
    for i in range(len(labels)):
        key = distances[i] * luck[i & 255]
        if key > highest[labels[i]]:
            highest[labels[i]], rows[labels[i]] = key, i
