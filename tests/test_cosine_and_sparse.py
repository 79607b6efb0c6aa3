import numpy as np
import oracle
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from centroidal import KMeans, steps
from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.engine.partition import Partition

FORMS = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
rng = np.random.default_rng(0)
TEXT = rng.random((2000, 300)) * (rng.random((2000, 300)) < 0.02)
TEXT[np.arange(2000), rng.integers(300, size=2000)] = 1


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_array]
)
def test_sparse_equals_dense_from_the_same_start(metric, dtype, kind):
    X, weights = TEXT.astype(dtype), np.arange(2000) % 4
    dense, sparse = (
        KMeans(30, init=X[:30], metric=metric).fit(rows, sample_weight=weights)
        for rows in (X, kind(X))
    )
    assert_array_equal(sparse.cluster_centers_, dense.cluster_centers_)
    assert_array_equal(sparse.labels_, dense.labels_)
    assert sparse.inertia_ == pytest.approx(dense.inertia_, rel=1e-12)


def test_repeated_and_unsorted_entries_add_up_and_are_left_alone():
    X = scipy.sparse.csr_array(([1.0, 2, 3, 9], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    assert_array_equal(KMeans(2, init=[[0, 0], [9, 0]]).fit(X).cluster_centers_, [[2, 4], [9, 0]])
    assert list(X.indices) == [1, 0, 1, 0]


def test_sparse_rows_are_never_made_dense():
    X = scipy.sparse.eye_array(200_000, format="csr")  # 320 GB if they were
    assert KMeans(3, max_iter=2, random_state=0).fit(X).n_clusters_ == 3


def test_a_bad_sparse_value_is_located():
    X = TEXT.copy()
    X[1234, 56] = np.nan
    for call in KMeans(2).fit, KMeans.from_centers(TEXT[:2]).predict:
        with pytest.raises(ValueError, match="NaN at row 1234, column 56"):
            call(scipy.sparse.csr_array(X))


@FORMS
def test_cosine_steps_follow_the_angles(form):
    X = oracle.blobs(3000, 30, 12, spread=9)
    for step in steps(form(X), 20, metric="cosine", max_iter=6, random_state=0):
        assert_allclose(np.linalg.norm(step.centers, axis=1), 1, rtol=1e-15)
        if step.phase == "assign":
            assert_array_equal(step.labels, (X @ step.centers.T).argmax(axis=1))
        elif step.phase == "move":
            sums = [unit(X[step.labels == j]).sum(axis=0) for j in range(20)]
            assert_allclose(step.centers, unit(np.array(sums)), atol=1e-14)
    assert step.inertia == pytest.approx(oracle.sse(unit(X), step.centers, step.labels))


@FORMS
def test_cosine_ignores_the_rows_lengths(form):
    X = oracle.blobs(500, 3, 5)
    lengths = 2.0 ** np.random.default_rng(0).integers(-900, 900, (500, 1))
    plain, scaled = (
        KMeans(5, metric="cosine", random_state=0).fit(form(rows)) for rows in (X, X * lengths)
    )
    assert_array_equal(scaled.labels_, plain.labels_)
    assert_array_equal(scaled.predict(form(X * lengths)), plain.labels_)


@FORMS
def test_a_row_of_zeros_has_no_direction(form):
    X, model = form(np.array([[1.0, 0], [0, 1], [0, 0]])), KMeans.from_centers([[1, 1]], "cosine")
    for call in model.predict, model.transform, model.fit:
        with pytest.raises(ValueError, match="only zeros in row 2"):
            call(X)


@FORMS
def test_a_centre_whose_rows_cancel_stays(form):
    model = KMeans(1, init=[[0, 1]], metric="cosine").fit(form(np.array([[1.0, 0], [-1, 0]])))
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 4)


@FORMS
@pytest.mark.parametrize("algorithm", ["auto", "lloyd"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_too_few_directions(form, algorithm, dtype):
    X = np.concatenate([np.outer([1, 3, 7, 11], direction) for direction in ([1, 2], [5, -1])])
    with pytest.warns(UserWarning, match="only 2 distinct"):
        KMeans(4, metric="cosine", algorithm=algorithm, random_state=0).fit(form(X.astype(dtype)))


def documents(topics, each=60, words=3000, length=40):
    """Unit rows, in which a third of the words come from the topic's own twenty."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(topics), each)
    terms = rng.integers(words, size=(len(labels), length))
    terms[:, : length // 3] = terms[:, : length // 3] % 20 + 20 * labels[:, None]
    counts = np.array([np.bincount(row, minlength=words) for row in terms])
    return scipy.sparse.csr_array(unit(counts)), labels


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("topics", [3, 20, 40])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_search_finds_every_topic(metric, topics, scale):
    X, labels = documents(topics)
    weights = 1 + np.arange(len(labels)) % 3
    for seed in range(3):
        model = KMeans(topics, metric=metric, random_state=seed)
        found = model.fit_predict(X * scale, sample_weight=weights if seed else None)
        assert len(set(zip(found, labels, strict=True))) == model.n_clusters_ == topics


def test_an_offset_column_does_not_hide_the_topics():
    X, labels = documents(4)
    X = scipy.sparse.hstack([X, np.full((len(labels), 1), 1.7e9)])
    found = KMeans(4, random_state=0).fit_predict(X)
    assert len(set(zip(found, labels, strict=True))) == 4


def test_the_search_of_text_gives_one_result_at_any_number_of_threads():
    X, _ = documents(30, each=200)
    one, five = (KMeans(50, n_threads=n, random_state=0).fit(X) for n in (1, 5))
    assert_array_equal(one.cluster_centers_, five.cluster_centers_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hartigan_moves_end_where_no_single_move_pays(metric):
    X, weights = TEXT[:60], 1.0 + np.arange(60) % 3
    rows = unit(X) if metric == "cosine" else X

    def cost(labels):
        means = np.array([np.average(rows, 0, weights * (labels == j)) for j in range(4)])
        centers = unit(means) if metric == "cosine" else means
        return weights @ ((rows - centers[labels]) ** 2).sum(axis=1)

    block = as_block(scipy.sparse.csr_array(X), Reading(cosine=metric == "cosine"))
    partition = Partition(block, weights, np.arange(60) % 4).settled(100)
    labels = partition.labels
    assert partition.costs().sum() == pytest.approx(cost(labels), rel=1e-6)
    for i, j in np.ndindex(60, 4):
        assert cost(np.where(np.arange(60) == i, j, labels)) > cost(labels) - 1e-4


@pytest.mark.filterwarnings("ignore:.*distinct rows")
@pytest.mark.parametrize("seed", range(40))
def test_odd_sparse_rows_keep_the_promises(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(12, 200), rng.integers(48, 400), rng.integers(2, 13)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.choice([0.002, 0.02, 0.3]))
    X = (X * 10.0 ** rng.integers(-3, 1 + 20 * (seed % 3 == 0), (n, 1)))[rng.integers(n, size=n)]
    weights = 10.0 ** rng.integers(-60, 1, n) if seed % 2 else np.ones(n)
    effort = ["fast", "balanced", "thorough", "balanced"][seed % 4]
    model = KMeans(k, effort=effort, random_state=0)
    labels = model.fit_predict(scipy.sparse.csr_array(X), sample_weight=weights)
    assert len(set(labels)) == model.n_clusters_ == min(k, len(np.unique(X + 0.0, axis=0)))
    assert_array_equal(labels, model.predict(X))
    costs = ((X - model.cluster_centers_[labels]) ** 2).sum(axis=1)
    assert model.inertia_ == pytest.approx(weights @ costs, rel=1e-9, abs=0)
