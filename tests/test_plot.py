import io
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image
from scipy import sparse

import centroidal
from centroidal import choose_k, metrics, plot, steps
from centroidal.spread import principal_axes

BY_ROWS = [plot.clusters, plot.silhouettes, plot.profiles]


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def blobs(sizes, d):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centers = rng.normal(size=(len(sizes), d)) * 20
    return centers[labels] + rng.normal(size=(len(labels), d)), labels, centers


def svg(ax):
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return file.getvalue()


def test_colors_are_distinct_and_keep_their_order():
    assert len(set(plot.colors(30))) == 30
    assert plot.colors(100)[:3] == plot.colors(3)


def test_two_columns_are_drawn_as_they_are(ax):
    X, labels, centers = blobs([30, 20, 10], 2)
    assert plot.clusters(pd.DataFrame(X, columns=["a", "b"]), labels, centers, ax=ax) is ax
    (dots,) = ax.collections
    drawn = zip(map(tuple, dots.get_offsets().data), map(to_hex, dots.get_facecolor()), strict=True)
    assert set(drawn) == {(tuple(x), plot.colors(3)[j]) for x, j in zip(X, labels, strict=True)}
    np.testing.assert_array_equal([text.get_position() for text in ax.texts], centers)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda X: X + 1.7e9])
@pytest.mark.parametrize("d", [5, 1200])
def test_principal_axes_match_the_svd(convert, d):
    X, *_ = blobs([30, 20, 10, 5], d)
    _, lengths, directions = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    axes = principal_axes(convert(X), 2)
    np.testing.assert_allclose(abs(directions[:2] @ axes.directions), np.eye(2), atol=1e-6)
    np.testing.assert_allclose(axes.shares[:3], lengths[:3] ** 2 / (lengths**2).sum(), atol=1e-6)


def test_a_projection_keeps_the_distances_of_three_centres(ax):
    X, labels, centers = blobs([50, 50, 50], 8)
    plot.clusters(X, labels, centers, ax=ax)
    a, b, _ = np.array([text.get_position() for text in ax.texts])
    assert np.linalg.norm(a - b) == pytest.approx(np.linalg.norm(centers[0] - centers[1]), rel=0.01)
    assert "% of variance" in ax.get_xlabel()


def test_large_data_is_sampled_without_losing_a_small_cluster(ax):
    X, labels, _ = blobs([300_000, 3], 2)
    (dots,) = plot.clusters(X, labels, ax=ax).collections
    tints = [to_hex(color) for color in dots.get_facecolor()]
    assert len(tints) < 25_000
    assert tints.count(plot.colors(2)[1]) == 3
    assert "of 300,003 rows" in ax.get_title("right")


@pytest.mark.parametrize("k", [3, 100])
def test_silhouettes_mark_the_true_mean(ax, k):
    X, labels, _ = blobs([8] * k, 3)
    plot.silhouettes(X, labels, ax=ax)
    (dashed,) = [line for line in ax.lines if line.get_linestyle() == "--"]
    assert dashed.get_xdata()[0] == pytest.approx(metrics.silhouette(X, labels))
    assert len(ax.get_yticks()) <= 25


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_profiles_show_z_scores_of_the_most_telling_features(ax, convert):
    X, labels, _ = blobs([40, 30, 20], 20)
    padded = np.column_stack([np.random.default_rng(1).normal(size=(90, 9)), np.ones(90), X])
    plot.profiles(convert(padded), labels, ax=ax)
    scores = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = [scores[labels == j].mean(axis=0) for j in range(3)]
    np.testing.assert_allclose(ax.images[0].get_array(), expected, atol=1e-9)
    assert ax.get_xticklabels()[0].get_text() == "column 10"


def test_profiles_write_means_of_the_observed_values_that_can_be_told_apart(ax):
    X = 1.7e9 + np.array([[1.0], [np.nan], [3], [10], [12]])
    plot.profiles(X, [0, 0, 0, 1, 1], ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1,700,000,002.00", "1,700,000,011.00"]


@pytest.mark.parametrize("draw", BY_ROWS)
@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("kind", ["gaps", "sparse", "constant"])
@pytest.mark.filterwarnings("error")
def test_odd_data_is_drawn(ax, draw, d, kind):
    X, labels, _ = blobs([10, 10, 1], d)
    if kind == "gaps":
        X[::4, 0] = np.nan
    X = {"gaps": X, "sparse": sparse.csr_array(X), "constant": np.ones_like(X)}[kind]
    draw(X, labels, ax=ax).figure.draw_without_rendering()
    assert ax.has_data()
    assert np.isfinite(ax.axis()).all()


@pytest.mark.parametrize("draw", [plot.clusters, plot.profiles])
def test_names_stay_text(ax, draw):
    X, labels, _ = blobs([5, 5], 2)
    page = svg(draw(X, labels, feature_names=[r"$\frac$ in $", "<b>&"], ax=ax))
    assert r"$\frac$ in $" in page
    assert "&lt;b&gt;&amp;" in page


@pytest.mark.parametrize("draw", BY_ROWS)
@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        (np.eye(3), [0, 1], "3 rows"),
        (np.eye(3), [0, -1, 1], "-1 at row 1"),
        (np.eye(3), [0.5, 1, 1], "cluster numbers"),
        ([[0], [np.inf], [1]], [0, 1, 1], "infinity .* row 1"),
    ],
)
def test_bad_input_is_named(ax, draw, X, labels, message):
    with pytest.raises(ValueError, match=message):
        draw(X, labels, ax=ax)


def test_choice_marks_the_candidates(ax):
    choice = choose_k(blobs([40] * 4, 3)[0], random_state=0)
    curve, *marks = plot.choice(choice, ax, score="silhouette").lines
    assert dict(zip(*curve.get_data(), strict=True)) == choice.scores["silhouette"]
    assert [mark.get_xdata()[0] for mark in marks] == [4, *choice.alternatives]
    with pytest.raises(ValueError, match="score must be one of"):
        plot.choice(choice, ax, score="gap")


def test_choice_without_any_split(ax):
    assert plot.choice(choose_k([[1.0]] * 5), ax).get_title("left") == "No cluster structure"


@pytest.mark.parametrize("d", [1, 3])
def test_the_animation_has_a_frame_for_each_step(tmp_path, d):
    X, *_ = blobs([20, 20], d)
    run = list(steps(X, 3, init=np.r_[X[:2], X[:1] + 1e3], empty="drop", max_iter=2))
    plot.animate(X, iter(run), tmp_path / "steps.gif")
    with Image.open(tmp_path / "steps.gif") as gif:
        assert gif.n_frames == len(run)


def test_a_long_animation_keeps_its_first_and_last_steps():
    shown = plot.animation._shown(601)
    assert len(shown) <= 60
    assert shown[:20] == list(range(20))
    assert shown[-1] == 600


def test_a_failed_animation_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.gif"):
        plot.animate(np.eye(3), steps(np.eye(3), 2), tmp_path / "steps.mp4")
    with pytest.raises(ValueError, match="steps is empty"):
        plot.animate(np.eye(3), [], tmp_path / "steps.gif")
    assert not list(tmp_path.iterdir())


def test_pictures_need_neither_pyplot_nor_scikit_learn_and_change_no_setting():
    script = """
import sys, matplotlib, numpy as np
from matplotlib.figure import Figure
before = list(dict.items(matplotlib.rcParams))
from centroidal import plot, selection
for draw in plot.clusters, plot.silhouettes, plot.profiles:
    draw(np.eye(4), [0, 0, 1, 1], ax=Figure().add_subplot())
assert list(dict.items(matplotlib.rcParams)) == before
assert not {"matplotlib.pyplot", "sklearn"} & set(sys.modules)
matplotlib.use("agg")
assert plot.clusters(np.eye(4), [0, 0, 1, 1]).figure.number == 1
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(centroidal.__file__).parents[1], check=True
    )
