"""Lloyd's algorithm as an animated GIF."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from centroidal.files import atomic_path
from centroidal.plot.maps import Plane, draw_dots
from centroidal.plot.rows import checked, sample_rows
from centroidal.plot.style import FAINT, INK, colors, column_names, plain_axes

_MAX_FRAMES = 60
_MILLISECONDS = {"first": 2000, "between": 800, "last": 4000}
_CAPTIONS = {
    "start": "Start: place {k} centres",
    "assign": "Pass {iteration}, assign: each row joins its nearest centre",
    "move": "Pass {iteration}, move: each centre goes to the mean of its rows",
}
_ENDINGS = {
    "labels_unchanged": "Stopped in pass {iteration}: no row changed cluster",
    "centers_unchanged": "Stopped in pass {iteration}: the centres no longer move",
    "max_iter": "Stopped in pass {iteration}: that is the limit of passes",
}


class _Frame(NamedTuple):
    caption: str
    time: float  # In passes: an assignment comes just before the whole number, a move after.
    inertia: float
    places: np.ndarray  # Of the centres
    labels: np.ndarray | None  # Of the dots


def animate(
    X: Any,
    steps: Iterable[Any],
    path: str | os.PathLike[str],
    *,
    feature_names: list[str] | None = None,
) -> None:
    """Write the `steps` of a fit on X as a GIF: the rows and centres beside the falling SSE.

    A long run shows its first passes in full, and then skips ahead.
    """
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"the animation is a GIF, so its name must end in .gif: {path}")
    matrix, one_cluster = checked(X, np.zeros(np.shape(X)[0], int))
    drawn = sample_rows(matrix, one_cluster, 8000)
    plane = Plane(matrix[drawn], column_names(X, feature_names))
    frames = [_frame(step, plane, drawn) for step in steps]
    if not frames:
        raise ValueError("steps is empty: an iterator can be animated only once")
    stage = _Stage(plane, plane.place(matrix[drawn], spread=True), frames)
    first, *rest = [stage.render(at) for at in _shown(len(frames))]
    durations = [_MILLISECONDS["first"]] + [_MILLISECONDS["between"]] * len(rest)
    durations[-1] = _MILLISECONDS["last"]
    with atomic_path(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def _frame(step: Any, plane: Plane, drawn: np.ndarray) -> _Frame:
    caption = _ENDINGS[step.stop_reason] if step.stop_reason else _CAPTIONS[step.phase]
    return _Frame(
        caption.format(k=len(step.centers), iteration=step.iteration),
        step.iteration + (0.25 if step.phase == "move" else -0.25),
        np.nan if step.labels is None else step.inertia,
        plane.place(np.array(step.centers, float)),
        None if step.labels is None else step.labels[drawn],
    )


def _shown(count: int) -> list[int]:
    opening = min(count, _MAX_FRAMES // 2)
    later = np.linspace(opening - 1, count - 1, _MAX_FRAMES // 2 + 1).round().astype(int)
    return sorted({*range(opening), *later.tolist()})


class _Stage:
    """One figure, whose artists are changed from frame to frame."""

    def __init__(self, plane: Plane, dots: np.ndarray, frames: list[_Frame]) -> None:
        self.frames = frames
        k = len(frames[0].places)
        self.palette = np.array(colors(k))
        figure = Figure(figsize=(9, 4.6), dpi=90, layout="constrained", facecolor="white")
        self.canvas = FigureCanvasAgg(figure)
        self.caption = figure.suptitle(frames[0].caption, x=0.01, ha="left", size=14, color=INK)
        field, chart = map(plain_axes, figure.subplots(1, 2, width_ratios=(5, 3)))

        self.dots = draw_dots(field, dots)
        self.trails = LineCollection([], colors=INK, linewidths=1.2, zorder=2)
        field.add_collection(self.trails)
        area = np.clip(3000 / k, 40, 190)
        self.centers = field.scatter([], [], area, marker="X", edgecolors=INK, zorder=3)
        field.update_datalim(np.concatenate([frame.places for frame in frames]))
        field.autoscale_view()
        plane.label(field, dots)

        # Drawn whole at first, so that the axes have their final limits.
        (self.curve,) = chart.plot(*self._costs(len(frames)), "o-", color=INK, markersize=3)
        chart.set(xlabel="pass", ylabel="sum of squared distances (SSE)", xlim=(0, None))
        chart.set_ylim(bottom=0)
        chart.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        self.cost = chart.set_title("SSE", loc="right")
        self.canvas.draw()
        figure.set_layout_engine("none")

    def render(self, at: int) -> Image.Image:
        frame = self.frames[at]
        self.caption.set_text(frame.caption)
        tints = FAINT if frame.labels is None else self.palette[frame.labels].tolist()
        self.dots.set_facecolor(tints)
        self.centers.set_offsets(frame.places)
        self.centers.set_facecolor(self.palette[: len(frame.places)].tolist())
        # Dropping a centre renumbers the rest, so trails start again from there.
        past = [f.places for f in self.frames[: at + 1] if len(f.places) == len(frame.places)]
        self.trails.set_segments(list(np.stack(past, axis=1)))
        self.curve.set_data(*self._costs(at + 1))
        self.cost.set_text("" if frame.labels is None else f"SSE {frame.inertia:,.6g}")
        self.canvas.draw()
        picture = Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")
        return picture.quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)

    def _costs(self, stop: int) -> tuple[list[float], list[float]]:
        return [f.time for f in self.frames[:stop]], [f.inertia for f in self.frames[:stop]]
