"""The scores that follow from a sweep's costs alone."""

import math

import numpy as np

from centroidal.metrics import variance_ratio
from centroidal.selection.sweep import Sweep

Curve = dict[int, float]

LOOK_AHEAD = 3  # An elbow is judged against this many further clusters.
_SHARPEST = 1000.0  # The elbow of a perfect fit


def costs(sweep: Sweep) -> Curve:
    """Each k's cost as a share of the total, kept above zero so that every score is finite."""
    total = sweep.solutions[1].cost or 1.0
    return {k: max(found.cost / total, 1e-100) for k, found in sorted(sweep.solutions.items())}


def calinski_harabasz(sweep: Sweep) -> Curve:
    n = sweep.data.n
    return {k: variance_ratio(1 - w, w, n, k) for k, w in costs(sweep).items() if 1 < k < n}


def elbow(sweep: Sweep) -> Curve:
    """How many times faster the cost falls on the way to k than after it, on log-log axes.

    Without clusters, cost follows a power of k, which is a straight line there and scores 1.
    """
    shares = costs(sweep)

    def sharpness(k: int) -> float:
        cost, ahead = shares[k], min(k + LOOK_AHEAD, sweep.end)
        if not sweep.solutions[k].cost:
            return _SHARPEST
        if ahead == k:
            return 1.0
        # A large gain after small ones only shows that the fits before it were poor.
        gain = min((shares[j] - cost) / (k - j) for j in range(max(k - LOOK_AHEAD, 1), k))
        before = math.log1p(gain / cost) / math.log(k / (k - 1))
        after = math.log(cost / shares[ahead]) / math.log(ahead / k)
        return min(before / max(after, 1e-12), _SHARPEST)

    return {k: sharpness(k) for k in range(2, sweep.end + 1)}


def bic(sweep: Sweep) -> Curve:
    """Schwarz's criterion for round Gaussians of one variance, as in Pelleg and Moore's X-means.

    It is given as the gain over one cluster, which does not depend on the units.
    """
    n, d, gains = sweep.data.n, sweep.data.d, {}
    for k, cost in costs(sweep).items():
        masses = sweep.solutions[k].masses
        shares = masses / masses.sum()
        likelihood = n * (shares * np.log(shares)).sum() - n * d / 2 * math.log(cost)
        gains[k] = float(likelihood - k * (d + 1) / 2 * math.log(n))
    return {k: gain - gains[1] for k, gain in gains.items()}
