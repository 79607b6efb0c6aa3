"""Charts that judge a clustering: the choice of k, silhouettes and profiles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from centroidal import metrics
from centroidal.plot.rows import checked, sample_rows
from centroidal.plot.style import FAINT, INK, colors, column_names, plain_axes
from centroidal.spread import deviations

if TYPE_CHECKING:
    from centroidal.selection import Choice

_SCORE_TITLES = {
    "inertia": "sum of squared distances (lower is tighter)",
    "elbow": "sharpness of the elbow",
    "calinski_harabasz": "Calinski-Harabasz score",
    "silhouette": "mean silhouette",
    "bic": "gain in BIC over one cluster",
    "gap": "gap statistic",
}
_MAX_TICKS = 25
_MAX_FEATURES = 20
_SLAB = 2**23  # Values that are copied at once
_PROFILE_LIMIT = 2.0  # Standard deviations at which the colours are strongest


def choice(choice: "Choice", ax: Axes | None = None, *, score: str | None = None) -> Axes:
    """Draw a score against k, and mark the chosen k and the runners-up with their stability.

    `score` is a key of `choice.scores`; by default it is the one that ranked the candidates.
    """
    score = score or choice.criterion
    if score not in choice.scores:
        raise ValueError(f"score must be one of {', '.join(choice.scores)}, not {score!r}")
    values = choice.scores[score]
    ax = plain_axes(ax)
    ax.plot(list(values), list(values.values()), ".-", color=FAINT, markersize=4)
    chosen, runner_up = colors(2)
    for k, marker in zip([choice.k, *choice.alternatives], "os^Dv", strict=False):
        if k in values:
            stability = f", stability {choice.stability[k]:.2f}" if k in choice.stability else ""
            color, size = (chosen, 10) if k == choice.k else (runner_up, 7)
            ax.plot(k, values[k], marker, color=color, markersize=size, label=f"k = {k}{stability}")
    if len(ax.lines) > 1:
        ax.legend(fontsize="small", framealpha=0.7)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="number of clusters, k", ylabel=_SCORE_TITLES[score])
    ax.set_title("No cluster structure" if choice.k == 1 else f"{choice.k} clusters", loc="left")
    return ax


def silhouettes(X: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """Draw a band for each cluster, of its rows' silhouettes from best to worst.

    Of large data they are those of a sample, in which small clusters stay visible.
    """
    matrix, labels = checked(X, labels)
    drawn = sample_rows(matrix, labels, 6000)
    values = metrics.silhouette_samples(deviations(matrix[drawn]).values, labels[drawn])
    numbers, sizes = np.unique(labels, return_counts=True)
    bands = [np.sort(values[labels[drawn] == number])[::-1] for number in numbers]
    palette = colors(numbers[-1] + 1)

    ax = plain_axes(ax)
    if len(bands) <= _MAX_TICKS:
        for place, (number, band) in enumerate(zip(numbers, bands, strict=True)):
            shown = band[np.linspace(0, len(band) - 1, min(len(band), 200)).round().astype(int)]
            edges = place + np.linspace(-0.45, 0.45, len(shown) + 1)
            ax.stairs(shown, edges, orientation="horizontal", fill=True, color=palette[number])
        ax.set_xlabel("silhouette")
    else:  # Bands this thin would have no shape to read.
        low, middle, high = np.array([np.percentile(band, [25, 50, 75]) for band in bands]).T
        ax.hlines(range(len(bands)), low, high, color=FAINT, linewidth=0.8)
        ax.plot(middle, range(len(bands)), ".", color=palette[0], markersize=5)
        ax.set_xlabel("silhouette: median and middle half")
    mean = np.average([band.mean() for band in bands], weights=sizes)
    ax.axvline(mean, color=INK, linestyle="--", linewidth=1)
    ax.axvline(0, color=FAINT, linewidth=0.8)
    ax.set_xlim(min(values.min(), 0) - 0.02, 1)
    _label_clusters(ax, numbers, sizes)
    sample = f", on {len(drawn):,} of {len(labels):,} rows" if len(drawn) < len(labels) else ""
    ax.set_title(f"mean {mean:.2f} (dashed){sample}", loc="right", fontsize="small")
    return ax


def profiles(
    X: Any, labels: Any, *, feature_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each cluster's mean of each feature, coloured by how far it is from the overall mean.

    Of many features, those that tell the clusters apart best are shown.
    """
    matrix, labels = checked(X, labels)
    names = column_names(X, feature_names)
    numbers, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members = metrics.membership(codes, len(numbers))
    step = len(names) if sparse.issparse(matrix) else max(_SLAB // len(codes), 1)
    slabs = [_profile(matrix[:, at : at + step], members) for at in range(0, len(names), step)]
    means, offsets = np.concatenate(slabs, axis=2)
    separation = np.nansum(sizes[:, None] * offsets**2, axis=0)
    shown = np.sort(np.argsort(-separation, kind="stable")[:_MAX_FEATURES])
    means, offsets = means[:, shown], offsets[:, shown]

    ax = plain_axes(ax)
    limits: Any = {"vmin": -_PROFILE_LIMIT, "vmax": _PROFILE_LIMIT}
    cells = ax.imshow(offsets, "RdBu_r", aspect="auto", interpolation="nearest", **limits)
    bar = ax.figure.colorbar(cells, ax=ax, extend="both", ticks=range(-2, 3))
    bar.set_label("standard deviations from the mean")
    if len(numbers) <= 15 and len(shown) <= 8:
        for (row, column), mean in np.ndenumerate(means):
            color = "white" if abs(offsets[row, column]) > 0.6 * _PROFILE_LIMIT else INK
            figure = _short(mean, means[:, column])
            ax.text(column, row, figure, color=color, size=8, ha="center", va="center")
    ax.set_xticks(range(len(shown)), [names[column] for column in shown], size="small")
    for text in ax.get_xticklabels():
        text.set(rotation=40, ha="right", rotation_mode="anchor")
    _label_clusters(ax, numbers, sizes)
    if len(shown) < len(names):
        title = f"the {len(shown)} most telling of {len(names):,} features"
        ax.set_title(title, loc="right", fontsize="small")
    return ax


def _profile(matrix: Any, members: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's means of the observed values, as they are and as z-scores."""
    values, origin, unit = deviations(matrix)
    if sparse.issparse(matrix):
        sums, counts = (members @ values).toarray(), members.sum(axis=1)[:, None]
    else:
        sums, counts = members @ values, members @ ~np.isnan(matrix)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN where nothing was observed
        overall = sums.sum(axis=0) / counts.sum(axis=0)
        spread = np.sqrt((values**2).sum(axis=0) / counts.sum(axis=0) - overall**2)
        offsets = (sums / counts - overall) / np.where(spread > 0, spread, 1.0)
        return origin + unit * sums / counts, offsets


def _label_clusters(ax: Axes, numbers: np.ndarray, sizes: np.ndarray) -> None:
    places = range(0, len(numbers), -(-len(numbers) // _MAX_TICKS))
    ax.set_yticks(places, [f"{numbers[at]} ({sizes[at]:,})" for at in places], size="small")
    ax.set(ylabel="cluster (rows)", ylim=(len(numbers) - 0.5, -0.5))


def _short(value: float, column: np.ndarray) -> str:
    """Write a value with the digits that it takes to tell those of its column apart."""
    if np.isnan(value):
        return ""
    peak, span = np.nanmax(abs(column)), np.nanmax(column) - np.nanmin(column)
    if not (span and 1e-3 < peak < 1e12):
        return f"{value:.3g}"
    return f"{value:z,.{np.clip(2 - int(np.floor(np.log10(span))), 0, 8)}f}"
