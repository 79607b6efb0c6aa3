"""Local search on a small dense matrix: move one centre elsewhere, mend by Hartigan's moves.

Hartigan's rule moves a row when that lowers the cost with both centres following it. Each row
remembers what leaving would save and a bound on what joining elsewhere would cost, so a mend
measures only the clusters that it disturbs.
"""

from typing import Any, NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import helper, inline, kernel
from centroidal.kernels.vector import LANES

STEP = 2 * LANES  # Rows are padded to a multiple of this, with weight zero.
ALONE = 1e-9  # A row cannot leave a cluster whose other rows have less than this share of its mass.
_PATIENCE = 5  # A mend is given up when this many more rounds like the last would not do.
_NOISE = 3  # The most by which chance multiplies a cluster's estimated loss, less one
UNKNOWN = -1.0  # A bound that has the row reconsidered
COST, WORK, SEED = range(3)


class Sample(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray  # The same, transposed and padded
    weights: np.ndarray  # Padded


# A state is a float64 matrix for the rows and one for the clusters, so that it copies quickly.
LABEL, SAVING, RIVAL = range(3)  # Per unit of weight
MASS, DIRTY, CENTER = range(3)  # `CENTER` is the first of a line for each column.


class State(NamedTuple):
    rows: np.ndarray
    clusters: np.ndarray  # Padded to a multiple of `LANES` with centres at infinity
    totals: np.ndarray


@inline
def _random(totals: np.ndarray) -> float:
    """A uniform draw from the minimal standard generator."""
    totals[SEED] = np.int64(totals[SEED]) * 48271 % 2147483647
    return totals[SEED] / 2147483647


@inline
def _distances(sample: Sample, first: int, points: np.ndarray, line: int, j: int) -> v.Vector:
    """From `STEP` rows to the point in column `j` of `points`, whose values start at `line`."""
    total, padded = v.splat(0.0, STEP), sample.columns.shape[1]
    for column in range(np.uint64(len(sample.columns))):
        value = points[np.uint64(line) + column, np.uint64(j)]
        difference = v.load(sample.columns, np.int64(column) * padded + first, STEP) - value
        total = v.multiply_add(difference, difference, total)
    return total


@inline
def _measure(sample: Sample, state: State, j: int) -> None:
    """Bring the rows' savings and bounds up to date with cluster `j`."""
    padded, mass = sample.columns.shape[1], state.clusters[MASS, j]
    for first in range(0, padded, STEP):
        distances, weights = (
            _distances(sample, first, state.clusters, np.int64(CENTER), j),
            v.load(sample.weights, first, STEP),
        )
        inside = v.load(state.rows, LABEL * padded + first, STEP) == j
        after = v.where(inside, mass - weights, mass + weights)
        change = v.where(after > ALONE * mass, distances * mass / after, 0.0)
        saving, rival = SAVING * padded + first, RIVAL * padded + first
        v.store(state.rows, saving, v.where(inside, change, v.load(state.rows, saving, STEP)))
        bound = v.load(state.rows, rival, STEP)
        v.store(state.rows, rival, v.where(inside, bound, v.minimum(change, bound)))
    state.clusters[DIRTY, j] = 0
    state.totals[WORK] += padded * (len(sample.columns) + 10) / 20


@inline
def _add(sample: Sample, state: State, i: int, j: int, weight: float) -> float:
    """Add a row to a cluster, or with a negative weight take it out. Returns the change in cost."""
    mass, distance = state.clusters[MASS, j], 0.0
    share = weight / (mass + weight)
    for column in range(np.uint64(sample.rows.shape[1])):
        line = np.uint64(CENTER) + column
        difference = sample.rows[np.uint64(i), column] - state.clusters[line, np.uint64(j)]
        state.clusters[line, np.uint64(j)] += share * difference
        distance += difference * difference
    state.clusters[MASS, j], state.clusters[DIRTY, j] = mass + weight, 1
    return share * mass * distance


@helper
def _reconsider(sample: Sample, state: State, i: int, evict: bool) -> None:
    """Move a row to the cluster that it costs least to join, if that pays or it is evicted."""
    own, weight, padded = np.int64(state.rows[LABEL, i]), sample.weights[i], state.clusters.shape[1]
    best, best_cost, own_distance = own, np.inf, 0.0
    for first in range(0, padded, LANES):
        total = v.splat(0.0, LANES)
        for column in range(np.uint64(sample.rows.shape[1])):
            line = v.load(state.clusters, (CENTER + np.int64(column)) * padded + first, LANES)
            difference = line - sample.rows[np.uint64(i), column]
            total = v.multiply_add(difference, difference, total)
        masses, is_own = v.load(state.clusters, MASS * padded + first, LANES), v.ramp(first) == own
        costs = v.where(is_own, np.inf, total * masses / (masses + weight))
        if first <= own < first + LANES:
            own_distance = v.total(v.where(is_own, total, 0.0))
        cost = v.least(costs)
        if cost < best_cost:
            best = first + v.lowest_bit(v.bits(costs == cost))
            best_cost = cost
    state.totals[WORK] += 20 + padded * (sample.rows.shape[1] + 10) / 20
    mass = state.clusters[MASS, own]
    saving = own_distance * mass / (mass - weight) if mass - weight > ALONE * mass else 0.0
    if evict:
        state.totals[COST] -= weight * own_distance
    elif best_cost < saving * (1 - 1e-9):
        state.totals[COST] += _add(sample, state, i, own, -weight)
    else:
        state.rows[SAVING, i], state.rows[RIVAL, i] = min(saving, best_cost), best_cost
        return
    state.totals[COST] += _add(sample, state, i, best, weight)
    state.rows[LABEL, i], state.rows[RIVAL, i] = best, UNKNOWN if evict else best_cost


@helper
def _mend(sample: Sample, state: State, k: int, target: float) -> None:
    """Make Hartigan's moves until none is left, or the cost seems unlikely to reach `target`."""
    padded = sample.columns.shape[1]
    for _ in range(200):
        for j in range(k):
            if state.clusters[DIRTY, j]:
                _measure(sample, state, j)
        before = state.totals[COST]
        for first in range(0, padded, STEP):
            saving = v.load(state.rows, SAVING * padded + first, STEP)
            restless = v.bits(v.load(state.rows, RIVAL * padded + first, STEP) < saving)
            while restless:
                _reconsider(sample, state, first + v.lowest_bit(restless), np.bool_(False))
                restless &= restless - 1
        gain = before - state.totals[COST]
        if gain <= 0 or state.totals[COST] - _PATIENCE * gain > target:
            return


@inline
def _draw_row(sample: Sample, state: State) -> Any:
    """A row, in proportion to what it costs; -1 if none costs anything."""
    padded, running = sample.columns.shape[1], v.splat(0.0, STEP)
    for first in range(0, padded, STEP):
        running = v.multiply_add(
            v.load(sample.weights, first, STEP),
            v.load(state.rows, SAVING * padded + first, STEP),
            running,
        )
    left = v.total(running) * _random(state.totals)
    for i in range(np.uint64(len(sample.rows))):
        left -= sample.weights[i] * state.rows[SAVING, i]
        if left < 0:
            return np.int64(i)
    return -1


@inline
def _least_missed(sample: Sample, state: State, k: int, p: int, losses: np.ndarray) -> int:
    """A cluster whose rows would lose little if its centre went to row `p`."""
    padded = sample.columns.shape[1]
    for j in range(k):
        losses[j] = 0.0
    for first in range(0, padded, STEP):
        to_p, weights = (
            _distances(sample, first, sample.columns, np.int64(0), p),
            v.load(sample.weights, first, STEP),
        )
        stay = v.minimum(v.load(state.rows, SAVING * padded + first, STEP), to_p)
        leave = v.minimum(v.load(state.rows, RIVAL * padded + first, STEP), to_p)
        v.store(losses, k, (leave - stay) * weights)
        for lane in range(np.uint64(min(STEP, len(sample.rows) - first))):
            label = np.uint64(np.int64(state.rows[LABEL, np.uint64(first) + lane]))
            losses[label] += losses[np.uint64(k) + lane]
    state.totals[WORK] += padded * (len(sample.columns) + 40) / 20
    best, best_loss = 0, np.inf
    for j in range(k):
        loss = losses[j] * (1 + _NOISE * _random(state.totals))
        if j == state.rows[LABEL, p] and _random(state.totals) < 0.9:
            continue  # Restarting a cluster from its own row mostly leads back to it.
        if loss < best_loss:
            best, best_loss = j, loss
    return best


@inline
def _swap(sample: Sample, state: State, j: int, p: int) -> None:
    """Hand cluster `j`'s rows to the others, and start it again from row `p`."""
    padded = sample.columns.shape[1]
    for first in range(0, padded, STEP):
        members = v.bits(v.load(state.rows, LABEL * padded + first, STEP) == j)
        while members:
            _reconsider(sample, state, first + v.lowest_bit(members), np.bool_(True))
            members &= members - 1
    state.clusters[MASS, j] = 0
    own = np.int64(state.rows[LABEL, p])
    if state.clusters[MASS, own] - sample.weights[p] <= ALONE * state.clusters[MASS, own]:
        state.totals[COST] = np.inf
        return
    state.totals[COST] += _add(sample, state, p, own, -sample.weights[p])
    _add(sample, state, p, j, sample.weights[p])
    state.rows[LABEL, p], state.rows[RIVAL, p] = j, UNKNOWN


@helper
def _copy(source: State, target: State) -> None:
    for at in range(0, source.rows.size, LANES):
        v.store(target.rows, at, v.load(source.rows, at, LANES))
    for at in range(0, source.clusters.size, LANES):
        v.store(target.clusters, at, v.load(source.clusters, at, LANES))
    target.totals[COST] = source.totals[COST]


@kernel
def walk(
    sample: Sample, best: State, kept: State, trial: State, k: int, heat: float, work: float
) -> None:
    """Try swaps from `kept` until `trial` has counted `work`, accepting a cost up to `heat` higher.

    Before any work, `kept` holds only labels and the centres that gave them.
    """
    losses = np.empty(k + STEP)
    _copy(kept, trial)
    if trial.totals[WORK] == 0:
        for i in range(len(sample.rows)):
            trial.totals[COST] += _add(
                sample, trial, i, np.int64(trial.rows[LABEL, i]), sample.weights[i]
            )
    for i in range(len(sample.rows)):
        trial.rows[RIVAL, i] = UNKNOWN  # Bounds go stale, and then mislead the choice of cluster.
    target = np.inf
    while True:
        _mend(sample, trial, k, target)
        if trial.totals[COST] < target:
            _copy(trial, kept)
            if trial.totals[COST] < best.totals[COST]:
                _copy(trial, best)
        else:
            _copy(kept, trial)
        p = _draw_row(sample, trial)
        if p < 0 or trial.totals[WORK] > work:
            return
        _swap(sample, trial, _least_missed(sample, trial, k, p, losses), p)
        target = kept.totals[COST] * (1 - 1e-9 + heat * _random(trial.totals))
