"""Rows and centres on a plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from scipy import sparse

from centroidal.plot.rows import checked, sample_rows
from centroidal.plot.style import INK, colors, column_names, plain_axes
from centroidal.spread import deviations, principal_axes

_MAX_NUMBERED = 150


class Plane:
    """Where points are drawn: at their own columns, or along the two principal axes of `rows`."""

    def __init__(self, rows: Any, names: list[str]) -> None:
        self.width = len(names)
        self.origin = deviations(rows).origin
        if self.width <= 2:
            self.titles = [*names, "rows, spread out to show them"][:2]
            return
        self.axes, shares = principal_axes(rows, 2)
        self.titles = [f"component {i + 1} ({shares[i]:.0%} of variance)" for i in range(2)]

    def place(self, points: Any, *, spread: bool = False) -> np.ndarray:
        """Return x and y for each point. With one column, y is 0, or random if `spread`."""
        if self.width > 2 and sparse.issparse(points):
            return points @ self.axes
        points = points.toarray() if sparse.issparse(points) else points
        points = np.where(np.isnan(points), self.origin, points)
        if self.width == 1:
            heights = np.random.default_rng(0).uniform(-1, 1, len(points))
            return np.column_stack([points, heights * spread])
        return points if self.width == 2 else (points - self.origin) @ self.axes

    def label(self, ax: Axes, dots: np.ndarray) -> None:
        ax.set(xlabel=self.titles[0], ylabel=self.titles[1])
        spans = np.ptp(dots, axis=0)
        if self.width == 1:
            ax.set_yticks([])
        elif spans.max() < 5 * spans.min():  # True distances, unless they would flatten the map.
            ax.set_aspect("equal", adjustable="datalim")


def clusters(
    X: Any,
    labels: Any,
    centers: Any = None,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows by cluster, and each cluster's number at its centre.

    More than two columns are projected onto their principal axes. Of large data a sample is
    drawn, in which small clusters stay visible. Without `centers`, numbers stand at the means.
    """
    matrix, labels = checked(X, labels)
    names = column_names(X, feature_names)
    drawn = sample_rows(matrix, labels)
    plane = Plane(matrix[drawn], names)
    dots, labels = plane.place(matrix[drawn], spread=True), labels[drawn]
    if centers is None:
        numbers = np.unique(labels)
        places = np.array([dots[labels == number].mean(axis=0) for number in numbers])
    else:
        centers = np.asarray(centers, float)
        if centers.shape[1:] != (plane.width,) or len(centers) <= labels.max():
            raise ValueError(
                f"centers has shape {centers.shape}, but the labels reach {labels.max()} "
                f"and X has {plane.width} columns"
            )
        numbers, places = np.arange(len(centers)), plane.place(centers)
    palette = np.array(colors(numbers[-1] + 1))

    ax = plain_axes(ax)
    draw_dots(ax, dots).set_facecolor(palette[labels].tolist())
    _draw_numbers(ax, places, numbers, palette)
    plane.label(ax, dots)
    if len(drawn) < matrix.shape[0]:
        ax.set_title(f"{len(drawn):,} of {matrix.shape[0]:,} rows", loc="right", fontsize="small")
    return ax


def draw_dots(ax: Axes, dots: np.ndarray) -> PathCollection:
    area = np.clip(1000 / len(dots) ** 0.6, 2, 36)
    # Thousands of vector dots would make an SVG or a PDF huge.
    return ax.scatter(
        dots[:, 0], dots[:, 1], area, alpha=0.75, linewidths=0, rasterized=len(dots) > 2000
    )


def _draw_numbers(ax: Axes, places: np.ndarray, numbers: np.ndarray, palette: np.ndarray) -> None:
    """Numbers tell clusters apart where colours cannot."""
    if len(numbers) > _MAX_NUMBERED:
        ax.scatter(places[:, 0], places[:, 1], 4, INK, linewidths=0)
        return
    ax.update_datalim(places)
    for (x, y), number in zip(places, numbers, strict=True):
        text = ax.text(x, y, str(number), color=INK, ha="center", va="center", weight="bold")
        if len(numbers) <= 20:
            text.set_bbox({"boxstyle": "circle,pad=0.25", "fc": "white", "ec": palette[number]})
            text.set_fontsize(9)
        else:
            text.set_path_effects([patheffects.withStroke(linewidth=2, foreground="white")])
            text.set_fontsize(7)
