"""From the scores to a k, and the reason for it. docs/choosing-k.md says why these rules."""

import functools
from typing import NamedTuple

from centroidal.selection.reference import Reference
from centroidal.selection.scores import Curve
from centroidal.selection.sweep import Sweep

FEW = 12  # The first range. More clusters than this need stronger evidence.
TITLES = {
    "elbow": "elbow",
    "silhouette": "silhouette",
    "calinski_harabasz": "Calinski-Harabasz score",
    "bic": "BIC",
    "gap": "gap statistic",
}
SHARP = 2.0
_MARKED = 1.5
_LUMP = 0.9  # With this share in one cluster, a split only sets outliers apart.
_TWO_DOMINATES = 0.8
_CLEAR_LEAD = 0.1  # Of one silhouette over another
_HANDY = 6


class Verdict(NamedTuple):
    ranking: list[int]  # The best first
    criterion: str  # The score that ranked them
    reason: str


def ranked(curve: Curve, sweep: Sweep | None = None) -> list[int]:
    """The best k first; given the sweep, any that leave one lump beside specks come last."""

    def is_lump(k: int) -> bool:
        masses = sweep.solutions[k].masses if sweep else None
        return masses is not None and masses.max() > _LUMP * masses.sum()

    return sorted(curve, key=lambda k: (is_lump(k), -curve[k]))


def is_near_end(k: int, end: int) -> bool:
    return k > 0.75 * end


def by_score(criterion: str, curve: Curve, errors: Curve | None = None) -> Verdict:
    """The best k by one score; with `errors`, the least k that is within one of the best."""
    order = ranked(curve)
    best, title = order[0], TITLES[criterion]
    k = min(k for k in curve if curve[k] >= curve[best] - errors[best]) if errors else best
    reason = f"The {title} is {'as good as anywhere' if k != best else 'best'} at k = {k}"
    if best == max(curve):
        reason += f", but it is still climbing at the end of the range, k = {best}"
    return Verdict([k, *order], criterion, f"{reason}.")


def by_default(scores: dict[str, Curve], sweep: Sweep, reference: Reference) -> Verdict:
    """A sharp elbow, or else the best silhouette, provided that it beats data with no clusters."""
    elbows, silhouettes, ratios = scores["elbow"], scores["silhouette"], scores["calinski_harabasz"]
    # Among many clusters, a lucky fit or rows that repeat can bend the curve too.
    by_elbow = [
        k
        for k in ranked(elbows)
        if k <= FEW or (silhouettes[k] > silhouettes[FEW] and sweep.solutions[k].cost > 0)
    ]
    by_silhouette, why = _by_silhouette(silhouettes, ratios, sweep)

    @functools.cache
    def evidence(k: int) -> float:
        """Above 1 if the split is real. A marked elbow is evidence too."""
        return ratios[k] and reference.advantage(k, ratios[k]) * max(elbows[k] / _MARKED, 1)

    if elbows[k := by_elbow[0]] >= SHARP and evidence(k) > 1:
        reason = f"The fit improves sharply up to {k} clusters, and much more slowly after that."
        sharp = [k for k in by_elbow if elbows[k] >= SHARP]
        near = [j for j in ranked(silhouettes, sweep) if j <= max(FEW, 1.5 * k)]
        return Verdict(sharp + near, "elbow", reason)

    best, end = ranked(silhouettes, sweep)[0], max(silhouettes)
    climbs = best > by_silhouette[0] and is_near_end(best, end)
    note = f"; the silhouette just keeps climbing, up to k = {end}" if climbs else ""
    if evidence(k := by_silhouette[0]) > 1:
        return Verdict(by_silhouette, "silhouette", f"There is no sharp elbow, and {why}{note}.")
    if k != 2 and evidence(2) > 1:
        reason = "Only the split in 2 is clearly tighter than one of data with no clusters."
        return Verdict([2, *by_silhouette], "silhouette", reason)
    reason = f"The best splits are not clearly tighter than those of data with no clusters{note}."
    if evidence(k) < 0.5:  # Far from real, so a few groups are handier than many tighter ones.
        k = next((j for j in by_silhouette if j <= _HANDY and (j > 2 or j == k)), k)
    return Verdict([1, k, *by_silhouette], "silhouette", reason)


def _by_silhouette(silhouettes: Curve, ratios: Curve, sweep: Sweep) -> tuple[list[int], str]:
    order = ranked(silhouettes, sweep)
    peak, end = ranked(ratios, sweep)[0], max(ratios)
    few = [k for k in order if k <= FEW]
    finer = [k for k in order if k > 2]
    if peak == 2 and all(ratios[k] < _TWO_DOMINATES * ratios[2] for k in finer):
        return [2, *few], "2 clusters score far better than any more do"
    if abs(peak - (k := finer[0] if finer else 2)) <= 0.1 * k and peak < end:
        return [k, *order], f"the silhouette and the Calinski-Harabasz score agree on about {k}"
    clear = k > FEW and silhouettes[k] > silhouettes[few[0]] + _CLEAR_LEAD
    if clear and peak > FEW and not is_near_end(max(k, peak), end):
        return [k, *order], f"{k} clusters have a far better silhouette than {FEW} or fewer"
    k = next((k for k in few if k > 2), 2)
    return [k, *few], f"{k} clusters have the best silhouette from 3 to {min(end, FEW)}"
