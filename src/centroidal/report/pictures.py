"""The library's plots, drawn for a table: with its names, and in its units where possible."""

import base64
import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from centroidal import plot
from centroidal.fitting import Step
from centroidal.plot.rows import sample_rows
from centroidal.report.findings import Findings
from centroidal.spread import principal_axes
from centroidal.tables.recipe import Recipe
from centroidal.tables.table import printable


def cluster_map(findings: Findings) -> str:
    view, names = _axes(findings.recipe)
    X = view(findings.rows.X)
    return _svg(4.4, lambda ax: plot.clusters(X, findings.fit.labels, feature_names=names, ax=ax))


def map_share(findings: Findings) -> float:
    """The share of the variance that the map shows."""
    X = findings.rows.X
    if X.shape[1] <= 2:
        return 1.0
    return float(principal_axes(X[sample_rows(X, findings.fit.labels)], 2).shares[:2].sum())


def choice_chart(findings: Findings) -> str:
    assert findings.choice
    choice = replace(findings.choice, k=findings.k, alternatives=findings.runners_up)
    return _svg(3.4, lambda ax: plot.choice(choice, ax=ax))


def animate(X: Any, recipe: Recipe, steps: list[Step], path: Path) -> None:
    view, names = _axes(recipe)
    with _quiet_about_glyphs():
        moved = [step._replace(centers=view(step.centers)) for step in steps]
        plot.animate(view(X), moved, path, feature_names=names)


def _axes(recipe: Recipe) -> tuple[Callable[[Any], Any], list[str]]:
    """How to show rows, and the axes' names. One or two plain columns keep their own units."""
    names = [printable(name) for name in recipe.names]
    if len(names) > 2 or recipe == Recipe.unchanged(recipe.names):
        return lambda rows: rows, names
    if any(feature.log_unit for feature in recipe.features):
        return lambda rows: rows, [f"{name} (scaled)" for name in names]
    return recipe.unscale, names


def _svg(height: float, draw: Callable[[Axes], Any]) -> str:
    """A picture as an address for <img>, narrow enough that a phone can read its text."""
    figure = Figure(figsize=(5.2, height), layout="constrained")
    stream = io.BytesIO()
    # The browser sets the text, so any script shows. The salt keeps the file the same each time.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "centroidal"}
    with matplotlib.rc_context(settings), _quiet_about_glyphs():
        draw(figure.add_subplot())
        figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


@contextlib.contextmanager
def _quiet_about_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
