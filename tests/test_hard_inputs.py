"""Small inputs of the kinds that k-means libraries are known to get wrong."""

import numpy as np
import oracle
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from centroidal import KMeans

S = np.array([0.0, 1, 2, 10, 11, 12])[:, None]


def column(*values):
    return np.array(values, np.float64)[:, None]


@pytest.fixture(params=["dense", "sparse"])
def form(request):
    return np.asarray if request.param == "dense" else scipy.sparse.csr_array


@pytest.fixture(params=["lloyd", "auto"])
def algorithm(request):
    return request.param


def centers_of(model):
    return np.sort(model.cluster_centers_.ravel())


def assert_split_of_s(labels):
    assert_array_equal(labels == labels[0], [True] * 3 + [False] * 3)


@pytest.mark.parametrize("width", [1, 2])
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
def test_offsets_and_magnitudes(X, width, form, algorithm):
    X = form(np.tile(X, width))
    model = KMeans(2, algorithm=algorithm, random_state=0).fit(X)
    assert_split_of_s(model.labels_)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 2.0**900), (0, 2.0**-900)])
def test_transform_does_not_cancel(form, offset, unit):
    X = form(S * unit + offset)
    distances = KMeans(2, random_state=0).fit_transform(X)
    assert_array_equal(distances.min(axis=1) / unit, [1, 0, 1, 1, 0, 1])


def test_sums_do_not_drift(form):
    values = np.float32([0.1, 100.1])
    model = KMeans(2, algorithm="lloyd").fit(form(np.repeat(values, 500_000)[:, None]))
    assert_array_equal(centers_of(model), values)


def test_an_outlier_does_not_loosen_tol(form):
    model = KMeans(3, init=column(0, 1, 1e6)).fit(form(column(*range(100), 1e6)))
    assert_array_equal(model.cluster_centers_, column(24.5, 74.5, 1e6))
    assert model.inertia_ == 20825


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_too_few_distinct_rows(form, algorithm, init, width):
    X = np.tile(column(0.1, 0.7, 2.3), (3, width))
    with pytest.warns(UserWarning, match="only 3 distinct rows"):
        model = KMeans(5, init=init, algorithm=algorithm, random_state=0).fit(form(X))
    assert (model.n_clusters_, model.inertia_) == (3, 0)


@pytest.mark.parametrize("sizes", [(50, 50), (5000, 1)])
def test_random_starts_are_distinct(form, sizes):
    X = form(np.repeat([[1.0, 1], [2, 2]], sizes, axis=0))
    for seed in range(20):
        model = KMeans(
            2, init="random", n_init=1, algorithm="lloyd", empty="drop", random_state=seed
        )
        assert model.fit(X).inertia_ == 0


@pytest.mark.parametrize(("empty", "found"), [("farthest", 3), ("random", 3), ("drop", 2)])
def test_empty_cluster(form, empty, found):
    model = KMeans(3, init=column(1, 11, 99), empty=empty, random_state=0).fit(form(S))
    assert model.n_clusters_ == len(set(model.labels_)) == found
    assert empty != "drop" or list(centers_of(model)) == [1, 11]


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_weights_steer_the_seeding(form, algorithm, init):
    for seed in range(10):
        model = KMeans(2, init=init, algorithm=algorithm, random_state=seed)
        model.fit(form(np.tile(column(0, 4, 50, 51), 2)), sample_weight=[1, 1, 1e-9, 1e-9])
        assert_allclose(centers_of(model), [0, 0, 4, 4], atol=1e-6)


def test_weights_count_in_the_objective(form, algorithm):
    model = KMeans(1, algorithm=algorithm).fit(form(column(0, 4)), sample_weight=[3, 1])
    assert (model.cluster_centers_[0, 0], model.inertia_) == (1, 12)


@pytest.mark.parametrize("rows", [S, S.astype(int), S.tolist(), S.astype(np.uint8)])
def test_predict_takes_other_types(rows):
    model = KMeans(2, random_state=0).fit(np.float32(S))
    assert_array_equal(model.predict(rows), model.labels_)


def test_predict_does_not_narrow():
    model = KMeans.from_centers(np.float32([[0], [2]]))
    assert list(model.predict([[1 + 1e-12], [1 - 1e-12]])) == [1, 0]


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_index_types(index):
    X = scipy.sparse.csr_array(S)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert list(centers_of(KMeans(2, random_state=0).fit(X))) == [1, 11]


def test_rounded_centres_agree_with_predict():
    X = np.float32(2**23 + column(2, 4, 7))
    oracle.assert_exact(KMeans(2, init=X[:2]).fit(X), X)


@pytest.mark.parametrize("copies", [1, 2000])
def test_renumbering_agrees_with_predict(copies):
    X = np.tile(column(-1, 1, 2, 2, 2), (copies, 1))
    model = KMeans(2, init=lambda *_, **__: column(0, 2), n_init=1, algorithm="lloyd").fit(X)
    assert_array_equal(model.cluster_centers_, column(2, 0))
    oracle.assert_exact(model, X)


def test_the_final_assignment_leaves_no_cluster_empty(form):
    X = column(2, 3, 7, 8)
    model = KMeans(3, init=column(0, 5, 10), max_iter=1).fit(form(X))
    assert len(set(model.labels_)) == 3
    oracle.assert_exact(model, X)


def test_a_weight_that_cancels(form):
    X = np.tile(column(0, 1, 10, 11), 2)
    model = KMeans(2, random_state=0).fit(form(X), sample_weight=[1, 1e-17, 1, 1e-17])
    assert_allclose(centers_of(model), [0, 0, 10, 10], atol=1e-15)


def test_a_value_out_of_all_scale_is_refused():
    with pytest.raises(ValueError, match=r"1e\+308.*too far apart"):
        KMeans(3).fit(column(*range(100), 1e308))


def test_a_huge_row_does_not_disturb_the_rows_beside_it(form):
    model, rows = KMeans.from_centers(column(1, 11)), form(column(0, 12, 1e300))
    assert list(model.predict(rows)) == [0, 1, 0]
    assert_allclose(model.transform(rows), [[1, 11], [11, 1], [1e300, 1e300]], rtol=1e-14)
