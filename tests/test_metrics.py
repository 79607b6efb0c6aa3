import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as sklearn

from centroidal import metrics

SCORES = [
    (metrics.silhouette, sklearn.silhouette_score),
    (metrics.calinski_harabasz, sklearn.calinski_harabasz_score),
    (metrics.davies_bouldin, sklearn.davies_bouldin_score),
]
OURS = [ours for ours, _ in SCORES]
S, S_LABELS = np.array([[0.0], [1], [2], [10], [11], [12]]), [0, 0, 0, 1, 1, 1]


def labelled(n, d, k):
    rng = np.random.default_rng(n)
    labels = rng.integers(k, size=n)
    return rng.normal(size=(n, d)) + rng.normal(size=(k, d))[labels], labels


def naive_silhouettes(X, labels):
    values = np.zeros(len(X))
    for i, distances in enumerate(cdist(X, X)):
        own = labels == labels[i]
        if own.sum() > 1:
            near = distances[own].sum() / (own.sum() - 1)
            far = min(distances[labels == other].mean() for other in set(labels[~own]))
            values[i] = (far - near) / (max(far, near) or 1)
    return values


@pytest.mark.parametrize(("ours", "theirs"), SCORES)
@pytest.mark.parametrize("shape", [(50, 1, 2), (3000, 5, 3), (700, 70, 12), (300, 2, 200)])
def test_scores_equal_scikit_learns(ours, theirs, shape):
    X, labels = labelled(*shape)
    assert ours(X, labels) == pytest.approx(theirs(X, labels), rel=1e-6)


@given(st.integers(3, 40), st.integers(1, 20), st.integers(2, 9), st.integers(0, 2**32))
def test_silhouettes_match_the_definition_with_duplicates_and_singletons(n, d, k, seed):
    rng = np.random.default_rng(seed)
    X, labels = rng.integers(3, size=(n, d)), rng.integers(k, size=n)
    assume(1 < len(set(labels)) < n)
    np.testing.assert_allclose(
        metrics.silhouette_samples(X, labels), naive_silhouettes(X, labels), atol=1e-9
    )


def test_silhouettes_do_not_depend_on_the_tiles(monkeypatch):
    X, labels = labelled(200, 3, 4)
    monkeypatch.setattr(metrics, "_TILE", 21)
    monkeypatch.setattr(metrics, "_BATCH", 7)
    np.testing.assert_allclose(metrics.silhouette_samples(X, labels), naive_silhouettes(X, labels))


def test_the_exact_silhouette_holds_no_square_matrix():
    X, labels = labelled(8000, 2, 3)
    metrics.silhouette(X[:50], labels[:50])
    tracemalloc.start()
    metrics.silhouette(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6


def test_a_sampled_silhouette_is_seeded_and_close():
    X, labels = labelled(3000, 4, 3)
    exact = metrics.silhouette(X, labels)
    first, again, other = (
        metrics.silhouette(X, labels, sample_size=800, random_state=seed) for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first == pytest.approx(exact, abs=0.02)
    assert metrics.silhouette(X, labels, sample_size=10**6) == exact


@pytest.mark.parametrize("score", OURS)
@pytest.mark.parametrize(
    "X", [S + 1.7e9, S * 1e200, S * 1e-200, np.float32(S + 5.4e6), sparse.csr_array(S), S.tolist()]
)
def test_units_and_containers_do_not_matter(score, X):
    assert score(X, list("bbbaaa")) == pytest.approx(score(S, S_LABELS), rel=1e-12)


@pytest.mark.parametrize(("ours", "theirs"), SCORES)
@pytest.mark.parametrize("X", [[[1.0]] * 6, [[0.0]] * 3 + [[5.0]] * 3, [[-1.0], [0], [1]] * 2])
def test_degenerate_clusters_score_as_in_scikit_learn(ours, theirs, X):
    assert ours(X, S_LABELS) == pytest.approx(theirs(X, S_LABELS))


def test_describe_clusters():
    X = np.array([[0.0], [2], [10], [13], [14], [15]])
    a, b, c = metrics.describe_clusters(X * 1e250, ["a", "a", "b", "c", "c", "c"])
    assert [(one.label, one.size, one.nearest) for one in (a, b, c)] == [
        ("a", 2, "b"),
        ("b", 1, "c"),
        ("c", 3, "b"),
    ]
    found = [(one.center[0], one.spread, one.nearest_distance) for one in (a, b, c)]
    np.testing.assert_allclose(
        np.divide(found, 1e250), [(1, 1, 9), (10, 0, 4), (14, (2 / 3) ** 0.5, 4)]
    )
    assert metrics.describe_clusters(X, [7] * 6)[0].nearest is None


@pytest.mark.parametrize("score", OURS)
@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        (S, [0] * 6, "at least 2 clusters"),
        (S, range(6), "more rows than clusters"),
        (S, [0, 1], "each of the 6 rows"),
        (S, [0, 0, np.nan, 1, 1, 1], "NaN at row 2"),
        (np.where(S == 10, np.nan, S), S_LABELS, "NaN at row 3, column 0"),
    ],
)
def test_bad_input_is_named(score, X, labels, message):
    with pytest.raises(ValueError, match=message):
        score(X, labels)
