"""The dynamic program over cuts of a sorted column.

Cut c may stand anywhere in its window, from its present place to that of cut c + 1. Every
candidate cluster then spans one present cut, so its SSE is made from a run to the left of that cut
and a run to the right. All terms are positive: unlike prefix sums, nothing cancels.

Neighbouring windows share an end, so place p of window c is stored in slot p + c.
"""

import numpy as np

from centroidal.kernels.jit import helper, kernel

# Costs this close are tied. The later cut wins, so that the rounding of one huge cost
# cannot hide the best cut from the cheaper clusters that end before it.
_TIED = 1 + 2.0**-48


@helper
def _measure_runs(
    values: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    window: int,
    cut: int,
    end: int,
    step: int,
) -> None:
    """Describe each run from `cut` towards `end`, in the slot of the place where it stops.

    Its SSE is added to column 0. Column 1 gets the distance of its mean from the cut, and
    column 2 the inverse of its weight.
    """
    origin = previous = values[min(cut, len(values) - 1)]
    weight = inverse = moment = lag = sse = 0.0
    runs[cut + window, 1], runs[cut + window, 2] = 0.0, np.inf
    for place in range(cut + step, end + step, step):
        row = place - 1 if step > 0 else place
        value, added = values[row], weights[row]
        lag += weight * abs(value - previous)
        beyond_mean = lag * inverse
        inverse = 1 / (weight + added)
        sse += beyond_mean * beyond_mean * (weight * inverse) * added
        weight += added
        moment += added * abs(value - origin)
        previous = value
        runs[place + window, 0] += sse
        runs[place + window, 1], runs[place + window, 2] = moment * inverse, inverse


@helper
def _join_runs(left: np.ndarray, right: np.ndarray, partners: np.ndarray) -> None:
    """Extend each right run by the left run that costs least in all.

    The partner never moves back as the right run grows, so those found at one stride
    bound those at half that stride.
    """
    stride = 1
    while 2 * stride <= len(right):
        stride *= 2
    while stride:
        for j in range(stride - 1, len(right), 2 * stride):
            low = partners[j - stride] if j >= stride else 0
            high = partners[j + stride] if j + stride < len(right) else len(left) - 1
            if j == 0:
                high = min(high, len(left) - 2)  # Two empty runs make no cluster.
                low = min(low, high)
            least, partner = np.inf, low
            for i in range(np.uint64(low), np.uint64(high + 1)):
                apart = left[i, 1] + right[j, 1]
                cost = left[i, 0] + apart * apart / (left[i, 2] + right[j, 2])
                partner = np.int64(i) if cost <= least * _TIED else partner
                least = min(least, cost)
            partners[j] = partner
            right[j, 0] += least
        stride //= 2


@kernel
def solve_windows(
    values: np.ndarray,
    weights: np.ndarray,
    cuts: np.ndarray,
    runs: np.ndarray,
    partners: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Put in column 0 of `runs` the least SSE up to each place of windows first to last - 1."""
    for window in range(first, last):
        before, cut, after = cuts[window - 1], cuts[window], cuts[min(window + 1, len(cuts) - 1)]
        start, stop = cut + window, after + window + 1
        runs[start:stop, 0] = 0.0
        for side in range(2):
            end = after if side else before
            _measure_runs(values, weights, runs, window - 1 + side, cut, end, 2 * side - 1)
        _join_runs(runs[before + window - 1 : start], runs[start:stop], partners[start:stop])


@kernel
def trace_cuts(cuts: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Follow the partners back from the end of the column."""
    moved = cuts.copy()
    for window in range(len(cuts) - 1, 0, -1):
        moved[window - 1] = cuts[window - 1] + partners[moved[window] + window]
    return moved


@kernel
def merge_into_previous(
    values: np.ndarray, weights: np.ndarray, edges: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge each chosen value into the one before it, in place. Returns the shortened column."""
    last = 0
    for row in range(1, len(values)):
        if chosen[row]:
            weights[last] += weights[row]
            values[last] += (values[row] - values[last]) * (weights[row] / weights[last])
        else:
            last += 1
            values[last], weights[last], edges[last] = values[row], weights[row], edges[row]
    edges[last + 1] = edges[-1]
    return values[: last + 1], weights[: last + 1], edges[: last + 2]
