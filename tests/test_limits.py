import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from centroidal import KMeans, steps
from centroidal.engine import transport
from centroidal.engine.transport import Transport

S = np.array([[0.0], [1], [2], [10], [11], [12]])


def least_cost(costs, lower, upper):
    """Match rows to seats. Stand-ins fill the seats that may stay empty."""
    n, k = costs.shape
    lower, upper = np.broadcast_to(lower, k), np.minimum(np.broadcast_to(upper, k), n)
    required = np.concatenate([np.arange(b) < a for a, b in zip(lower, upper, strict=True)])
    stand_ins = np.tile(np.where(required, np.inf, 0), (upper.sum() - n, 1))
    table = np.vstack([np.repeat(costs, upper, axis=1), stand_ins])
    return table[linear_sum_assignment(table)].sum()


def assert_certified(solver, costs):
    sizes, prices = np.bincount(solver.labels, minlength=solver.k), solver.prices
    assert (solver.lower <= sizes).all() and (sizes <= solver.upper).all()
    assert (sizes == solver.upper)[prices > 0].all() and (sizes == solver.lower)[prices < 0].all()
    rows, totals = np.arange(len(costs)), costs + prices
    gap = (totals[rows, solver.labels] - totals.min(axis=1)).sum()
    assert gap <= 1e-9 * costs[rows, solver.labels].sum()


def uneven_blobs(n, d, k, seed=0):
    rng = np.random.default_rng(seed)
    homes = rng.choice(k, n, p=rng.dirichlet(np.ones(k)))
    return 4 * rng.normal(size=(k, d))[homes] + rng.normal(size=(n, d))


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 12), st.sampled_from([0, 2, 9]))
def test_transport_matches_an_exact_solver(seed, n, k, looseness):
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(n, rng.dirichlet(np.ones(k)))
    lower = (sizes - rng.integers(looseness + 1, size=k)).clip(0)
    upper = (sizes + rng.integers(looseness + 1, size=k)).clip(max=n)
    solver = Transport(n, lower, upper, 16, 1)
    problems = (
        rng.random((n, k)) * 10.0 ** rng.integers(-9, 9, k),
        rng.random((n, k)),
        rng.integers(3, size=(n, k)) * 1e-20,
        np.tile(rng.random(k), (n, 1)),
        np.zeros((n, k)),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transport, "_FREE_OPTIONS", seed % 50)
        for costs in problems:
            labels = solver.solve(costs.__getitem__)
            found = costs[np.arange(n), labels].sum()
            assert found == pytest.approx(least_cost(costs, lower, upper), rel=1e-9, abs=0)
            assert_certified(solver, costs)


@pytest.mark.parametrize("lower, upper", [(300, 300), (0, 330), (250, 9000), (200, 400)])
def test_prices_certify_each_pass_of_a_large_problem(lower, upper):
    X = uneven_blobs(9000, 3, 30)
    solver, centers = Transport(len(X), np.full(30, lower), np.full(30, upper), 1000, 2), X[:30]
    for _ in range(4):
        costs = cdist(X, centers, "sqeuclidean")
        labels = solver.solve(costs.__getitem__)
        assert_certified(solver, costs)
        assert solver.prices.any()
        centers = np.array([X[labels == j].mean(axis=0) for j in range(30)])


def test_rows_that_are_all_alike_take_few_checks():
    line, asked = np.random.default_rng(0).random(400), []
    solver = Transport(2000, np.full(400, 5), np.full(400, 5), 2000, 1)
    solver.solve(lambda rows: asked.append(len(rows)) or np.tile(line, (len(rows), 1)))
    assert_certified(solver, np.tile(line, (2000, 1)))
    assert sum(asked) < 40 * 2000


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_labels_are_optimal_for_the_fitted_centres(wrap, metric, weighted):
    X = uneven_blobs(120, 4, 5)
    weights = np.random.default_rng(0).random(120) if weighted else np.ones(120)
    model = KMeans(5, min_size=20, max_size=27, metric=metric, random_state=0)
    model.fit(wrap(X), sample_weight=weights)
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    costs = cdist(rows, model.cluster_centers_, "sqeuclidean") * weights[:, None]
    assert set(np.bincount(model.labels_)) <= set(range(20, 28))
    assert costs[np.arange(120), model.labels_].sum() == pytest.approx(model.inertia_)
    assert model.inertia_ == pytest.approx(least_cost(costs, 20, 27))


def test_limits_that_do_not_bind_change_nothing():
    X = uneven_blobs(500, 3, 4)
    free, loose = (KMeans(4, init=X[:4], max_size=size).fit(X) for size in (None, 499))
    assert np.array_equal(free.cluster_centers_, loose.cluster_centers_)
    assert np.array_equal(loose.labels_, loose.predict(X))


def test_sizes_for_each_cluster_keep_their_order():
    X = np.repeat([[0.0, 0], [10, 0], [0, 10]], [5, 30, 15], axis=0)
    for sizes in [15, 5, 30], [30, 15, 5]:
        model = KMeans(3, min_size=sizes, max_size=sizes, random_state=0).fit(X)
        assert np.bincount(model.labels_).tolist() == sizes
        assert model.inertia_ == 0


def test_predict_gives_the_nearest_centre():
    model = KMeans(2, min_size=3, max_size=3).fit(S)
    assert model.cluster_centers_[model.predict([[0.5]])].tolist() == [[1]]


@pytest.mark.parametrize(
    "X", [S + 1.7e9, np.float32(S + 5.4e6), np.float32(S * 1e20), np.float32(S * 1e-25), S * 1e200]
)
def test_units_do_not_matter(X):
    labels = KMeans(2, init=X[[0, 5]], max_size=[2, 4]).fit(X).labels_
    assert labels.tolist() == [0, 0, 1, 1, 1, 1]


def test_huge_prices_of_an_early_pass_do_not_blur_a_later_one():
    near = uneven_blobs(40, 2, 2)
    X = np.vstack([near, near + 1.7e9])
    model = KMeans(4, init=X[[0, 1, 2, 40]], min_size=20, tol=0).fit(X)
    costs = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert model.inertia_ == pytest.approx(least_cost(costs, 20, 20), rel=1e-9)
    assert model.inertia_ < 1e6


def test_any_number_of_threads_gives_the_same_bits():
    X = np.float32(uneven_blobs(20_000, 4, 8)).round()
    one, five = (
        KMeans(8, max_size=2600, max_iter=5, n_threads=n, random_state=0).fit(X) for n in (1, 5)
    )
    assert np.array_equal(one.labels_, five.labels_)
    assert np.array_equal(one.cluster_centers_, five.cluster_centers_)


def test_equal_rows_are_parted_only_if_the_limits_need_it():
    X = np.repeat([[0.1, 0], [0.7, 0], [2.3, 0]], [3, 3, 9], axis=0)
    with pytest.warns(UserWarning, match="3 distinct rows"):
        assert KMeans(5, max_size=9).fit(X).n_clusters_ == 3
    model = KMeans(5, max_size=3).fit(X)
    assert np.bincount(model.labels_).tolist() == [3] * 5
    assert model.inertia_ == 0


def test_no_cluster_is_left_empty():
    model = KMeans(3, init=[[1], [11], [99]], max_size=3, max_iter=1).fit(S)
    assert np.bincount(model.labels_, minlength=3).all()


def test_rows_of_no_weight_take_no_room():
    model = KMeans(2, max_size=3).fit(np.vstack([S, S]), sample_weight=[1] * 6 + [0] * 6)
    assert sorted(model.cluster_centers_.ravel()) == [1, 11]


def test_every_step_keeps_the_limits_and_lowers_the_cost():
    history = list(steps(uneven_blobs(90, 2, 3), 3, max_size=30, random_state=0))[1:]
    assert all(np.bincount(step.labels).tolist() == [30] * 3 for step in history)
    assert (np.diff([step.inertia for step in history]) < 1e-9).all()


@pytest.mark.parametrize(
    "limits, message",
    [
        ({"min_size": 4}, "at least 8 rows, and there are 6"),
        ({"min_size": [0, 6]}, "at least 7 rows"),
        ({"max_size": 2}, "at most 4 rows, and there are 6"),
        ({"min_size": [1, 4], "max_size": 3}, "cluster 1: 4 > 3"),
        ({"max_size": [3, 3, 3]}, "each of the 2 clusters; got 3"),
        ({"max_size": 3.5}, "whole number, 1 or more; got 3.5"),
        ({"min_size": [1, -1]}, "got -1"),
        ({"max_size": 3, "empty": "drop"}, "empty='drop'"),
    ],
)
def test_impossible_limits_are_refused_before_any_work(limits, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2, init=lambda *_, **__: pytest.fail("seeded"), **limits).fit(S)


def test_memory_does_not_grow_with_k():
    X = uneven_blobs(100_000, 16, 100)
    KMeans(2, max_size=500, algorithm="lloyd").fit(X[:1000])
    tracemalloc.start()
    KMeans(100, init=X[:100], max_size=1000, max_iter=1, n_threads=1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 64 * len(X)


def test_the_default_search_beats_plain_lloyd():
    X = np.random.default_rng(0).random((600, 20))
    searched, plain = (
        KMeans(10, max_size=60, algorithm=algorithm, random_state=0).fit(X).inertia_
        for algorithm in ("auto", "lloyd")
    )
    assert searched < plain
