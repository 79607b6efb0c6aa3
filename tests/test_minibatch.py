import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.utils import estimator_checks

from centroidal import MiniBatchKMeans

S = np.array([[0.0], [1], [2], [10], [11], [12]])
SEEDED = "a seed draws differently from repeated rows, as in scikit-learn"


def sorted_blobs(k, each, d=5):
    rng = np.random.default_rng(0)
    middles = 30 * rng.normal(size=(k, d))
    return np.repeat(middles, each, axis=0) + rng.normal(size=(k * each, d)), middles


def streamed(model, X, size):
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.fixture(params=[np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.fixture(params=["fit", "partial_fit"])
def learn(request, form):
    """Fit by many small batches, either way."""

    def run(k, X, **arguments):
        model = MiniBatchKMeans(k, batch_size=60, random_state=0, **arguments)
        return model.fit(form(X)) if request.param == "fit" else streamed(model, form(X), 60)

    return run


@estimator_checks.parametrize_with_checks(
    [MiniBatchKMeans(2), MiniBatchKMeans(2, batch_size=3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": SEEDED for kind in ("dense", "sparse")
    },
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_takes_scikit_learns_arguments_and_feature_names():
    assert cluster.MiniBatchKMeans().get_params().items() <= MiniBatchKMeans().get_params().items()
    estimator_checks.check_dataframe_column_names_consistency("", MiniBatchKMeans(2))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_centres_are_the_running_means_of_their_rows(form, metric):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 19)), rng.integers(0, 4, 400) * np.repeat([1, 8], 200)
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    model = MiniBatchKMeans(4, init=X[:4], metric=metric, reassignment_ratio=0)
    centers, sums, masses = rows[:4], np.zeros((4, 19)), np.zeros((4, 1))
    for batch in np.split(np.arange(400), 4):
        shares = np.eye(4)[cdist(rows[batch], centers).argmin(axis=1)].T * weights[batch]
        sums, masses = sums + shares @ rows[batch], masses + shares.sum(axis=1, keepdims=True)
        centers = sums / (np.linalg.norm(sums, axis=1)[:, None] if metric == "cosine" else masses)
        model.partial_fit(form(X[batch]), sample_weight=weights[batch])
        assert_allclose(model.cluster_centers_, centers, atol=1e-12)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_labels_and_inertia_are_exact(form, method):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 3)).astype(np.float32), rng.integers(0, 3, 900)
    model = MiniBatchKMeans(7, batch_size=50, random_state=0)
    getattr(model, method)(form(X), sample_weight=weights)
    costs = cdist(X, model.cluster_centers_, "sqeuclidean")
    X[:] = 0  # The caller reuses its buffer.
    assert model.cluster_centers_.dtype == np.float32
    assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert model.inertia_ == pytest.approx(costs.min(axis=1) @ weights, rel=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("each", [25, 400])
def test_a_sorted_stream_gives_every_cluster_a_centre(form, metric, each):
    X, middles = sorted_blobs(12, each)
    model = streamed(MiniBatchKMeans(12, metric=metric, random_state=0), form(X), 100)
    assert len(set(model.predict(middles))) == 12


def test_regrouping_keeps_the_numbers_of_clusters_that_stay():
    model = MiniBatchKMeans(3, init=[[50], [0], [1]]).partial_fit([[0], [0], [1], [50]] * 20)
    model.partial_fit([[500]] * 20)
    assert_allclose(model.cluster_centers_.ravel(), [50, 1 / 3, 500])


@pytest.mark.parametrize(
    "X",
    [
        S + 1.7e9,
        np.float32(S + 5.4e6),
        np.float32(S * 1e20),
        np.float32(S * 1e-25),
        S * 1e300,
        S * 1e-300,
    ],
)
def test_units_do_not_matter(learn, X):
    labels = learn(2, np.tile(X, (100, 1))).predict(X)
    assert (labels == labels[0]).tolist() == [True] * 3 + [False] * 3


def test_a_huge_constant_column_changes_nothing():
    X = np.random.default_rng(0).normal(size=(600, 2))
    plain, dated = (
        streamed(MiniBatchKMeans(4, init=rows[:4]), rows, 50).cluster_centers_
        for rows in (X, np.column_stack([X, np.full(600, 1.7e18)]))
    )
    assert_array_equal(dated, np.column_stack([plain, np.full(4, 1.7e18)]))


def test_a_later_batch_may_be_of_another_magnitude():
    model = MiniBatchKMeans(2, random_state=0).partial_fit(S * 1e-300).partial_fit([[1e300]])
    assert model.cluster_centers_.max() == 1e300
    assert len(set(model.partial_fit(S).predict([[0], [1e300]]))) == 2


def test_sums_do_not_drift(learn):
    X = np.tile(np.float32([[0.1], [100.1]]), (6000, 1))
    assert_array_equal(np.sort(learn(2, X).cluster_centers_, axis=0), X[:2])


def test_too_few_distinct_rows(learn):
    with pytest.warns(UserWarning, match="only 3 distinct rows"):
        model = learn(5, np.tile([[0.1], [0.7], [2.3]], (100, 1)))
    assert (model.n_clusters_, model.inertia_) == (3, pytest.approx(0, abs=1e-25))


def test_missing_centres_are_added_when_other_rows_come():
    with pytest.warns(UserWarning, match="only 1 distinct"):
        model = MiniBatchKMeans(2).partial_fit([[1], [1]])
    assert model.partial_fit([[1], [5]]).cluster_centers_.tolist() == [[1], [5]]


def test_fit_leaves_no_cluster_empty():
    model = MiniBatchKMeans(3, init=[[1], [11], [99]], batch_size=20).fit(np.tile(S, (50, 1)))
    assert np.bincount(model.labels_, minlength=3).all()


def test_opposite_directions_leave_the_centre_where_it_was():
    model = MiniBatchKMeans(1, init=[[0, 1]], metric="cosine").partial_fit([[1, 0], [-1, 0]])
    assert model.cluster_centers_.tolist() == [[0, 1]]


def test_any_number_of_threads_gives_the_same_bits():
    X = np.random.default_rng(0).normal(size=(50_000, 30)).astype(np.float32)
    one, five = (
        MiniBatchKMeans(20, batch_size=8000, max_iter=1, n_threads=n, random_state=0).fit(X)
        for n in (1, 5)
    )
    assert_array_equal(one.cluster_centers_, five.cluster_centers_)


def test_stopping_rules():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    endless = {"batch_size": 100, "max_iter": 3, "max_no_improvement": None, "random_state": 0}
    model = MiniBatchKMeans(3, **endless).fit(X)
    assert (model.n_steps_, model.n_iter_, model.stop_reason_) == (30, 3, "max_iter")
    for rule in {"tol": 0.01}, {"max_no_improvement": 1}:
        model = MiniBatchKMeans(3, **endless | rule).fit(X)
        assert model.n_steps_ < 30 and model.stop_reason_ == "centers_unchanged"


def test_partial_fit_goes_on_from_fit_and_from_edited_centres():
    model = MiniBatchKMeans(1).fit([[0], [4]], sample_weight=[6, 2])
    assert model.partial_fit([[10]]).cluster_centers_ == 2
    model.cluster_centers_[0] = 20
    assert model.partial_fit([[30]]).cluster_centers_ == 21
    assert model.labels_.tolist() == [0] and model.inertia_ == 81


def test_a_pickle_resumes_the_stream_and_holds_no_rows():
    X, _ = sorted_blobs(4, 500)
    model = MiniBatchKMeans(4, random_state=0).partial_fit(X[:1000])
    stored = pickle.dumps(model)
    assert X[7].tobytes() not in stored
    twin = pickle.loads(stored)
    assert_array_equal(twin.labels_, model.labels_)
    assert_array_equal(*(m.partial_fit(X[1000:]).cluster_centers_ for m in (model, twin)))


def test_a_bad_batch_is_refused_and_changes_nothing():
    model = MiniBatchKMeans(2, compute_labels=False).partial_fit(S)
    with pytest.raises(ValueError, match="NaN at row 1"):
        model.partial_fit([[1], [np.nan]])
    with pytest.raises(ValueError, match="got -1 at row 0"):
        model.partial_fit([[1]], sample_weight=[-1])
    assert sorted(model.partial_fit(S).cluster_centers_.ravel()) == [1, 11]
    assert model.n_steps_ == 2 and not hasattr(model, "labels_")


@pytest.mark.parametrize(
    "name, value",
    [("batch_size", 0), ("n_clusters", "auto"), ("init_size", 1.5), ("reassignment_ratio", -1)],
)
def test_bad_arguments(name, value):
    with pytest.raises(ValueError, match=name):
        MiniBatchKMeans(**{"n_clusters": 2, name: value}).partial_fit(S)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_starved_centres_go_where_the_rows_are_but_a_far_one_stays(metric):
    X = np.random.default_rng(0).normal(size=(20_000, 64))
    X[:, 0] += 30
    X[::1000, 0] = -300

    def sizes(ratio):
        model = MiniBatchKMeans(200, metric=metric, reassignment_ratio=ratio, random_state=0)
        for batch in np.split(X, 50):
            model.partial_fit(batch)
            if metric == "cosine":
                assert np.allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
        labels = model.predict(X)
        assert set(labels[::1000]).isdisjoint(np.delete(labels, slice(None, None, 1000)))
        return np.bincount(labels, minlength=200)

    assert (sizes(0.01) < 10).sum() <= (sizes(0) < 10).sum() / 2
