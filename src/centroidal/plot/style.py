"""What all the pictures share: colours, axes and the names of columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

INK = "#222222"
FAINT = "#999999"

# Okabe and Ito's colours, then three of Paul Tol's: both sets are made for colour-blind readers.
_HUES = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#ddcc77", "#882255", "#888888"),
)
# Once the hues run out they return lighter, then darker: (grey to mix in, its share).
_SHADES = ((0.0, 0.0), (1.0, 0.45), (0.0, 0.35))


def colors(k: int) -> list[str]:
    """Return a hex colour for each of k clusters. They repeat after 30."""
    palette = [
        to_hex(tuple((1 - share) * np.array(to_rgb(hue)) + share * grey))
        for grey, share in _SHADES
        for hue in _HUES
    ]
    return [palette[cluster % len(palette)] for cluster in range(k)]


def plain_axes(ax: Axes | None) -> Axes:
    """Return `ax` without its top and right lines, or such axes on a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot  # Whoever brings axes need not load a GUI back end.

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def column_names(X: Any, feature_names: Sequence[str] | None) -> list[str]:
    """Return a name for each column, escaped so that Matplotlib does not read it as a formula."""
    width = np.shape(X)[1]
    names = getattr(X, "columns", None) if feature_names is None else feature_names
    if names is None:
        return [f"column {column}" for column in range(width)]
    if len(names) != width:
        raise ValueError(f"feature_names has {len(names)} names, but X has {width} columns")
    return [_shorten(str(name)).replace("$", r"\$") for name in names]


def _shorten(name: str, limit: int = 32) -> str:
    return name if len(name) <= limit else f"{name[: limit - 13]}…{name[-12:]}"
