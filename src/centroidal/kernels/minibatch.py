"""Moving each centre to the running mean of every row that it has been given."""

from typing import Any

import numpy as np

from centroidal.kernels import kinds
from centroidal.kernels import vector as v
from centroidal.kernels.jit import kernel
from centroidal.kernels.rows import fetch_center
from centroidal.kernels.sums import finish_center
from centroidal.kernels.vector import LANES

MASS, COST, OWED = 0, 1, 2


@kernel
def gather_pulls(
    rows: Any,
    prepared: Any,
    labels: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    totals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add each row's pull on its centre to `pulls`, and its mass and cost to `totals`."""
    scratch = np.empty(LANES)
    for i in range(start, stop):
        j, weight = np.int64(labels[i]), weights[i] if len(weights) else 1.0
        totals[MASS, j] += weight
        totals[COST, j] += weight * kinds.cost(rows, i, prepared, j, scratch)
        totals[OWED, j] += kinds.pull(rows, i, weight, prepared, j, pulls)


@kernel
def yield_to_pulls(
    centers: np.ndarray, masses: np.ndarray, totals: np.ndarray, unit: bool, pulls: np.ndarray
) -> tuple[float, float, float, float]:
    """Overwrite `pulls` with the moved centres, and update `masses`.

    Returns the batch's mass, its cost before the move, the cost that the move saves, and the
    greatest strain: what one centre's old rows and its new ones lose by sharing a centre.
    """
    width = centers.shape[1]
    mass = cost = saved = strain = 0.0
    for j in range(len(centers)):
        added, joint = totals[MASS, j], masses[j] + totals[MASS, j]
        inverse = 1 / joint if totals[COST, j] else 0.0  # Rows on their centre leave it as it is.
        steps = squares = v.splat(0.0, LANES)
        for column in range(0, width, LANES):
            center = fetch_center(centers, j, column)
            step = (fetch_center(pulls, j, column) - center * totals[OWED, j]) * inverse
            steps, squares = steps + step * step, squares + (center + step) * (center + step)
            v.store_first(pulls, j * width + column, width - column, center + step)
        if added:
            gain = joint * v.total(steps)
            mass, cost, saved = mass + added, cost + totals[COST, j], saved + gain
            strain = max(strain, gain * (masses[j] / added))
            masses[j] = joint
            if unit:  # Rows that point different ways hold their centre less firmly.
                masses[j] *= np.sqrt(v.total(squares))
                finish_center(centers, j, True, False, pulls)
    return mass, cost, saved, strain
