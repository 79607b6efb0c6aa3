"""The search for narrow dense data: an annealed walk of swaps, each mended by Hartigan's moves."""

import numpy as np

from centroidal.blocks import threads
from centroidal.blocks.block import aligned_empty, round_up
from centroidal.engine.dataset import Dataset
from centroidal.kernels.swaps import CENTER, COST, LABEL, MASS, STEP, Sample, State, walk
from centroidal.kernels.vector import LANES

_WALKERS = 2  # Fixed, so that the result does not depend on the threads
_STAGES = 6
_HEAT = 0.1  # The rise in cost that the first stage may accept, as a share of one cluster's


def _aligned(array: np.ndarray) -> np.ndarray:
    copy = aligned_empty(array.shape, np.float64)
    copy[...] = array
    return copy


class _Walker:
    def __init__(self, by_row: np.ndarray, by_cluster: np.ndarray, seed: int) -> None:
        arrays = by_row, by_cluster, np.array([0, 0, seed, *[0] * 13])  # A cache line to itself
        self.best, self.kept, self.trial = (State(*map(_aligned, arrays)) for _ in range(3))
        self.best.totals[COST] = np.inf

    def follow(self, leader: "_Walker") -> None:
        for own, leading in zip(self.kept, leader.kept, strict=True):
            own[...] = leading


def swap_search(
    data: Dataset, centers: np.ndarray, work: float, rng: np.random.Generator
) -> np.ndarray:
    """Improve the centres of data in memory. Counted `work` is in rough nanoseconds."""
    assert data.whole
    (k, d), n, padded = centers.shape, data.n, round_up(data.n, STEP)
    rows = data.whole.take(np.arange(n))
    columns = np.zeros((d + 1, padded))
    columns[:d, :n], columns[d, :n] = rows.T, 1 if data.weights is None else data.weights
    columns = _aligned(columns)
    sample = Sample(rows, columns[:d], columns[d])

    by_row, by_cluster = np.zeros((3, padded)), np.zeros((CENTER + d, round_up(k, LANES)))
    by_row[LABEL, :n], by_row[LABEL, n:] = data.whole.block.nearest(centers), -1
    by_cluster[CENTER:, :k], by_cluster[CENTER:, k:], by_cluster[MASS, k:] = centers.T, np.inf, 1
    walkers = [_Walker(by_row, by_cluster, seed) for seed in rng.integers(1, 2**31 - 1, _WALKERS)]

    def advance(heat: float, until: float, start: int, stop: int) -> None:
        for walker in walkers[start:stop]:
            walk(sample, walker.best, walker.kept, walker.trial, k, heat, until)

    stages = max(min(_STAGES, 1 + int(work / 500_000)), int(work / threads.CALL_WORK))
    for stage in range(1, stages + 1):
        heat, until = _HEAT / k * (1 - stage / stages), work * stage / stages
        data.whole.block.run(_WALKERS, _WALKERS * work / stages, advance, heat, until)
        leader = min(walkers, key=lambda walker: walker.kept.totals[COST])
        for walker in walkers:
            walker.follow(leader)
    best = min((walker.best for walker in walkers), key=lambda state: state.totals[COST])
    return data.rounded(best.clusters[CENTER:, :k].T.copy())
