"""What a fit found, in the terms that the terminal, the JSON and the page all use."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from centroidal import metrics
from centroidal.executors import memory
from centroidal.fitting import Fit
from centroidal.model import Model
from centroidal.report import words
from centroidal.spread import deviations
from centroidal.tables.encoding import Encoded
from centroidal.tables.preparing import Preparation
from centroidal.tables.profile import Crosstab, Measure, Profiler
from centroidal.tables.recipe import Recipe

if TYPE_CHECKING:
    from centroidal.selection import Choice

_SAMPLE_ROWS, _SAMPLE_CELLS = 4000, 1 << 21
_STABLE = 0.75
_CLOSE = 0.03  # Scores this near each other change places from seed to seed.
_LUMP = 0.9  # One cluster's share of the rows
_CONVENIENT = "These are only a convenient split, not natural groups"
# Kaufman and Rousseeuw's reading of the mean silhouette.
_SEPARATIONS = (
    (0.7, "The clusters are clearly separate groups"),
    (0.5, "The clusters are fairly well separated"),
    (0.25, "The clusters are distinct at their cores, but meet at their edges"),
    (-1.0, f"{_CONVENIENT}: each runs on into the next"),
)


@dataclass(frozen=True)
class Findings:
    title: str
    rows: Encoded
    recipe: Recipe  # For an array, one that changes nothing.
    preparation: Preparation | None
    weights: np.ndarray | None
    fit: Fit
    choice: "Choice | None"
    seed: int

    @property
    def k(self) -> int:
        return len(self.fit.sizes)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.fit.sizes / self.fit.sizes.sum()

    @cached_property
    def centers(self) -> np.ndarray:
        """The centres in the input's own units."""
        centers = self.fit.model.centers.astype(np.float64)
        if self.preparation and self.fit.model.metric == "cosine":
            # A direction has no units, so the mean of the cluster's rows stands for it.
            columns = (x if self.weights is None else x * self.weights for x in self.rows.X.T)
            sums = [memory.bincount(self.fit.labels, self.k, x) for x in columns]
            centers = (np.array(sums) / self._masses(self.fit.labels)).T
        return self.recipe.unscale(centers)

    @cached_property
    def distances(self) -> np.ndarray:
        """Each row's distance to its own centre, which size limits can make not the nearest."""
        X, distances = self.rows.X, memory.empty(self.fit.labels.shape, np.float64)
        for rows in memory.slabs(len(distances), 64 + 16 * X.size // len(distances)):
            distances[rows] = _own_distances(self.fit.model, X[rows], self.fit.labels[rows])
        return distances

    @cached_property
    def sampled(self) -> np.ndarray:
        """The positions in X of a few thousand rows, for the figures that need no more."""
        n, d = self.rows.X.shape
        count = min(n, _SAMPLE_ROWS, max(_SAMPLE_CELLS // d, 500))
        return np.sort(np.random.default_rng(0).choice(n, count, replace=False))

    @cached_property
    def _sample(self) -> Any:
        """Those rows as the metric sees them, with gaps filled from the row's own centre."""
        sample = memory.take(self.rows.X, self.sampled).astype(np.float64)
        if self.rows.rows_with_gaps:
            own = self.fit.model.centers[memory.take(self.fit.labels, self.sampled)]
            sample = np.where(np.isnan(sample), own, sample)
        if self.fit.model.metric == "cosine":
            sample = sample / abs(sample).max()
            sample = sample / np.sqrt((sample * sample).sum(axis=1))[:, np.newaxis]
        return sample if isinstance(sample, np.ndarray) else sample.tocsr()

    @cached_property
    def _spreads(self) -> np.ndarray:
        values, _, unit = deviations(self._sample)
        variances = (values * values).mean(axis=0) - values.mean(axis=0) ** 2
        return np.where(variances > 1e-24, unit * np.sqrt(np.abs(variances)), np.inf)

    def _masses(self, labels: np.ndarray, k: int | None = None) -> np.ndarray:
        return memory.bincount(labels, k or self.k, self.weights)

    def contrasts_of(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """How many standard deviations each centre lies from the overall mean, by feature."""
        masses = self._masses(labels, len(centers))
        return (centers - masses / masses.sum() @ centers) / self._spreads

    @cached_property
    def contrasts(self) -> np.ndarray:
        return self.contrasts_of(self.fit.model.centers, self.fit.labels)

    def describe(self, cluster: int) -> str:
        """What sets a cluster apart, in words."""
        center = self.fit.model.centers[cluster]
        return words.describe(self.recipe.features, self.contrasts[cluster], center)

    def leanings(self, cluster: int) -> list[str]:
        encoded = {feature.column for feature in self.recipe.features}
        return words.leanings([t for t in self.crosstabs if t.column not in encoded], cluster)

    @cached_property
    def profiler(self) -> Profiler:
        assert self.preparation
        return Profiler(self.preparation, self.rows.spread(self.fit.labels), self.k)

    @cached_property
    def measures(self) -> list[Measure]:
        return self.profiler.measures()

    @cached_property
    def crosstabs(self) -> list[Crosstab]:
        return self.profiler.crosstabs() if self.preparation else []

    @cached_property
    def split_shares(self) -> np.ndarray:
        """Each feature's share of the sum of squares between the clusters."""
        values, _, _ = deviations(self.fit.model.centers)
        masses = self._masses(self.fit.labels)
        between = masses @ (values - masses / masses.sum() @ values) ** 2
        return between / (between.sum() or 1.0)

    @cached_property
    def silhouettes(self) -> np.ndarray | None:
        """Those of the sampled rows, or None where there are too few rows to a cluster."""
        labels = memory.take(self.fit.labels, self.sampled)
        present = len(np.unique(labels))
        whole = len(labels) == len(self.fit.labels)
        if not 1 < present < len(labels) / (1 if whole else 10):
            return None
        return metrics.silhouette_samples(self._sample, labels)

    @property
    def silhouette(self) -> float | None:
        return None if self.silhouettes is None else float(self.silhouettes.mean())

    @property
    def runners_up(self) -> list[int]:
        return [k for k in self.choice.alternatives if k != self.k] if self.choice else []

    @property
    def is_only_convenient(self) -> bool:
        """Whether the choice of k found no groups, and the best split stands in for them."""
        return self.choice is not None and self.choice.k == 1 < self.k

    def why_this_k(self) -> str:
        assert self.choice
        best = f" Of those splits, {self.k} clusters are the best." * self.is_only_convenient
        return self.choice.reason + best

    def _doubts_about_k(self, choice: "Choice") -> list[str]:
        doubts = []
        if (stability := choice.stability.get(self.k, 1.0)) < _STABLE:
            doubts.append(
                f"They are unstable (stability {stability:.2f}): another sample or seed may give "
                "other clusters."
            )
        scores = choice.scores[choice.criterion]
        own = scores.get(self.k, np.inf)
        if rivals := [k for k in self.runners_up if abs(scores[k] - own) < _CLOSE * abs(own)]:
            counts = words.conjunction([str(k) for k in sorted(rivals)], "or")
            doubts.append(f"The number is a close call: {counts} clusters score about as well.")
        return doubts

    def verdicts(self) -> list[str]:
        """How far to trust the clusters, in plain sentences."""
        found = []
        if (score := self.silhouette) is not None:
            reading = next(text for floor, text in _SEPARATIONS if score >= floor)
            if self.is_only_convenient and not reading.startswith(_CONVENIENT):
                reading = _CONVENIENT
            found.append(f"{reading} (silhouette {score:.2f}).")
        if self.k > 1 and (share := self.shares.max()) > _LUMP:
            found.append(
                f"One cluster holds {words.percent(share)} of the rows, so the split only sets a "
                "few unusual rows apart. Check those, or try another --scale."
            )
        if self.choice:
            found += self._doubts_about_k(self.choice)
        if self.fit.stop_reason == "max_iter":
            found.append("The fit was stopped before it settled: raise --max-iter or --effort.")
        return found

    def treatments(self) -> dict[str, list[str]]:
        """The columns used, grouped by what was done to them."""
        if self.preparation is None:
            return {"as they are": self.recipe.names}
        return _grouped(self.preparation.treatments)

    def omissions(self) -> dict[str, list[str]]:
        """The columns left out, grouped by the reason."""
        left_out = self.preparation.left_out if self.preparation else []
        return _grouped({entry.column.name: entry.reason for entry in left_out})


def _own_distances(model: Model, X: Any, labels: np.ndarray) -> np.ndarray:
    nearest, distances = model.assign(X)
    for cluster in np.unique(labels[nearest != labels]):
        moved = np.flatnonzero((nearest != labels) & (labels == cluster))
        distances[moved] = replace(model, centers=model.centers[[cluster]]).assign(X[moved])[1]
    return distances


def _grouped(labels: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, label in labels.items():
        groups.setdefault(label, []).append(name)
    return groups
