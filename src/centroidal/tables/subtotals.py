"""Rows in the middle of a table that add up the rows beside them."""

import numpy as np

SUM_TERMS = 8  # Fewer add up by chance, as 1, 2 and 3 do to 6.
_ROUNDING = 1e-3  # An export rounds each of its figures.


def find_subtotals(X: np.ndarray, marked: np.ndarray, by_name: bool) -> np.ndarray:
    """The positions of those `marked` rows that sum the rows above them, or those below.

    X has 0 for a gap. One column must add up in most of the marked rows: others may be averages.
    A mark that is a name, such as "Subtotal", needs less proof than one that is only a blank.
    """
    above = _sums_of_rows_above(X, marked, by_name)
    below = len(X) - 1 - _sums_of_rows_above(X[::-1], marked[::-1], by_name)[::-1]
    return max(above, below, key=len)


def _sums_of_rows_above(X: np.ndarray, marked: np.ndarray, by_name: bool) -> np.ndarray:
    positions = np.flatnonzero(marked)
    claims, terms = X[positions], np.where(marked[:, np.newaxis], 0, X)

    def by_group(values: np.ndarray) -> np.ndarray:
        return np.diff(np.cumsum(values, axis=0)[positions], axis=0, prepend=0)

    sums, counts = by_group(terms), by_group(terms != 0)
    adds_up = np.isclose(claims, sums, rtol=_ROUNDING, atol=0) & (counts > 0)
    # One term is only a repeat, and terms that cancel often reach a small value by chance.
    proofs = adds_up & (counts > 1) & (2 * np.abs(sums) >= by_group(np.abs(terms)))
    best = proofs.sum(axis=0).argmax()
    proof = proofs[:, best]
    enough = by_name or (proof.sum() > 1 and counts[proof, best].sum() > SUM_TERMS)
    if not enough or 2 * proof.sum() <= np.count_nonzero(counts[:, best] > 1):
        return positions[:0]

    found, running = adds_up[:, best], np.cumsum(sums[:, best])
    # A total of totals follows the last of them, and reaches back over several groups.
    for at in np.flatnonzero(counts[:, best] == 0):
        reaches = running[at] - np.append(0, running[:at])
        found[at] = np.isclose(claims[at, best], reaches, rtol=_ROUNDING, atol=0).any()
    return positions[found]
