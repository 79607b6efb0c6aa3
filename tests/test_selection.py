import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from centroidal import KMeans, choose_k, metrics
from centroidal.engine.options import Options
from centroidal.selection import choose
from centroidal.selection.panel import adjusted_rand

TRUE_K = {
    "s1": 15,
    "s2": 15,
    "s4": 15,
    "a1": 20,
    "a3": 50,
    "unbalance": 8,
    "birch1": 100,
    "r15": 15,
    "dim032": 16,
}


def around(centers, sizes, spreads=1.0):
    labels = np.repeat(np.arange(len(centers)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(labels), len(centers[0])))
    return (
        np.asarray(centers)[labels] + noise * np.broadcast_to(spreads, len(centers))[labels, None]
    )


def grid(side, rows=20):
    return around(np.indices((side, side)).reshape(2, -1).T * 10.0, rows)


def noise(kind, n, d, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "uniform":
        return rng.random((n, d))
    stretch = np.geomspace(10 if kind == "stretched" else 1, 1, d)
    return rng.normal(size=(n, d)) * stretch @ np.linalg.qr(rng.normal(size=(d, d))).Q


@pytest.mark.parametrize("name", TRUE_K)
def test_public_sets(data_folder, name):
    X = np.loadtxt(data_folder / "sets" / f"{name}.csv.gz", delimiter=",", skiprows=1)[:, :-1]
    assert [choose_k(X, random_state=seed).k for seed in range(5)] == [TRUE_K[name]] * 5


@pytest.mark.parametrize("k_max", [None, 9, 12, 20, 30])
def test_k_does_not_depend_on_the_range(k_max):
    choice = choose_k(grid(3), k_max, random_state=0)
    assert choice.k == 9
    assert k_max is None or max(choice.scores["silhouette"]) == k_max
    assert choose_k(noise("uniform", 180, 2), k_max, random_state=0).k == 1


def test_the_range_grows_only_as_far_as_needed():
    many, few = (choose_k(grid(side, 1000 // side**2), random_state=0) for side in (7, 2))
    assert (many.k, few.k) == (49, 4)
    assert max(few.scores["inertia"]) == 12


@pytest.mark.parametrize("kind", ["uniform", "round", "stretched"])
@pytest.mark.parametrize("d", [2, 10, 50])
def test_noise_is_one_cluster_and_splits_are_still_offered(kind, d):
    X = noise(kind, 500, d)
    choice = choose_k(X, random_state=0)
    assert choice.k == choice.model.n_clusters_ == 1
    assert len(choice.alternatives) == 3
    assert list(choice.stability) == choice.alternatives
    np.testing.assert_allclose(choice.model.cluster_centers_[0], X.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 30])
def test_two_clusters_are_not_split_further(d):
    assert choose_k(around(np.eye(2, d) * 7, 200), random_state=0).k == 2


@pytest.mark.parametrize("d", [5, 40])
def test_unequal_sizes_and_spreads(d):
    X = around(np.eye(5, d) * 14, [900, 300, 100, 50, 30], [1, 1.5, 0.5, 1, 2])
    assert choose_k(X, random_state=0).k == 5


def test_a_small_far_cluster_survives_the_sampling():
    X = around([[0, 0], [12, 0], [0, 12], [3000, 3000]], [40_000, 40_000, 40_000, 5])
    choice = choose_k(X, random_state=0)
    assert sorted(choice.fit.sizes) == [5, 40_000, 40_000, 40_000]
    assert choice.scores["inertia"][4] == pytest.approx(choice.model.inertia_, rel=0.1)


def test_a_score_that_keeps_climbing_is_reported():
    choice = choose_k(noise("uniform", 400, 1), criterion="calinski_harabasz", random_state=0)
    assert max(choice.scores["inertia"]) == 40
    assert "climbing" in choice.reason
    assert "climbing" in choose_k(grid(7), 30, random_state=0).reason


@pytest.mark.parametrize("criterion", ["elbow", "silhouette", "calinski_harabasz", "bic", "gap"])
def test_every_criterion_finds_plain_clusters(criterion):
    choice = choose_k(grid(3), criterion=criterion, random_state=0)
    assert (choice.k, choice.criterion) == (9, criterion)
    assert max(choice.scores[criterion], key=choice.scores[criterion].get) == 9


@pytest.mark.parametrize("criterion", ["bic", "gap"])
def test_criteria_that_score_one_cluster_choose_it(criterion):
    assert choose_k(noise("round", 300, 3), criterion=criterion, random_state=0).k == 1


def test_scores_are_those_of_the_sweeps_centres():
    X = grid(2, 50)
    choice = choose_k(X, random_state=0)

    def bic(k):
        model = KMeans.from_centers(choice.centers[k])
        variance, shares = -model.score(X) / X.size, np.bincount(model.predict(X)) / len(X)
        densities = [
            multivariate_normal(center, variance).logpdf(X) for center in choice.centers[k]
        ]
        likelihood = logsumexp(densities, axis=0, b=shares[:, None]).sum()
        return likelihood - 3 * k / 2 * np.log(len(X))

    for k in range(2, 13):
        model = KMeans.from_centers(choice.centers[k])
        labels, found = model.predict(X), {name: c[k] for name, c in choice.scores.items()}
        assert found["inertia"] == pytest.approx(-model.score(X))
        assert found["silhouette"] == pytest.approx(metrics.silhouette(X, labels), abs=1e-5)
        assert found["calinski_harabasz"] == pytest.approx(
            metrics.calinski_harabasz(X, labels), rel=0.01
        )
    assert choice.scores["bic"][4] == pytest.approx(bic(4) - bic(1), rel=1e-4)


def test_stability_tells_a_real_split_from_an_arbitrary_one():
    assert choose_k(grid(2), random_state=0).stability[4] > 0.95
    assert max(choose_k(noise("round", 500, 10), random_state=0).stability.values()) < 0.5


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=30))
def test_agreement_is_the_adjusted_rand_index(pairs):
    first, second = np.array(pairs).T
    found = adjusted_rand(first, second, np.ones(len(pairs)))
    assert found == pytest.approx(adjusted_rand_score(first, second), abs=1e-12)


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(1, 60), st.integers(1, 4)),
    levels=st.sampled_from([1, 2, 5, 1000]),
    kind=st.sampled_from(["plain", "float32", "weights", "sparse", "cosine", "gaps"]),
    criterion=st.sampled_from(["auto", "auto", "gap", "bic", "elbow"]),
    k_max=st.sampled_from([None, 1, 2, 100]),
    seed=st.integers(0, 2**32),
)
@pytest.mark.filterwarnings("error")
def test_any_small_input_gives_a_consistent_choice(shape, levels, kind, criterion, k_max, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(levels, size=shape) + 1) / 10
    weights = np.r_[1, rng.choice([0, 1e-9, 1, 50], len(X) - 1)] if kind == "weights" else None
    if kind == "gaps":
        X[1::3, 1:] = np.nan
    X = {"float32": np.float32, "sparse": sparse.csr_array}.get(kind, np.asarray)(X)
    options = Options(metric="cosine" if kind == "cosine" else "euclidean")
    choice = choose(
        X,
        options,
        k_max=k_max,
        criterion=criterion,
        weights=weights,
        seed=seed,
        gaps=kind == "gaps",
    )
    inertias = list(choice.scores["inertia"].values())
    assert list(choice.scores["inertia"]) == list(range(1, len(inertias) + 1))
    assert (np.diff(inertias) <= 0).all()
    assert all(np.isfinite(list(curve.values())).all() for curve in choice.scores.values())
    assert choice.k == len(choice.model.centers) <= (k_max or 12)
    assert choice.k not in choice.alternatives
    assert all(len(choice.centers[k]) == k for k in choice.alternatives)
    assert all(0 <= value <= 1 for value in choice.stability.values())


@pytest.mark.parametrize(
    ("column", "k"), [([0, 1, 2, 10, 11, 12], 2), ([0.1, 0.7, 2.3] * 3, 3), ([5] * 9, 1), ([1], 1)]
)
def test_tiny_inputs(column, k):
    assert choose_k(np.array(column)[:, None], random_state=0).k == k


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1.7e9,
        lambda X: X * 1e150,
        lambda X: X * 1e-150,
        lambda X: np.float32(X * 1e25),
        sparse.csr_matrix,
    ],
)
def test_units_and_containers_do_not_matter(change):
    assert choose_k(change(grid(3)), random_state=0).k == 9
    assert choose_k(change(noise("stretched", 200, 3)), random_state=0).k == 1


def test_weights_decide_which_rows_count():
    X, weights = grid(3), np.repeat([1, 2, 3, 1, 2, 0, 0, 0, 0], 20)
    choice = choose_k(X, sample_weight=weights, random_state=0)
    assert choice.k == 5
    assert choice.scores == choose_k(X[:100], sample_weight=weights[:100], random_state=0).scores
    assert choose_k(X, sample_weight=weights + 1e-9, random_state=0).k == 5


@pytest.mark.parametrize("d", [2, 3, 20])
def test_cosine_finds_directions(d):
    angles = np.arange(3) * 2.0
    X = around(np.pad(np.c_[np.cos(angles), np.sin(angles)], [(0, 0), (0, d - 2)]) * 12, 80)
    X *= np.random.default_rng(0).lognormal(size=(len(X), 1))
    assert choose_k(X, metric="cosine", random_state=0).k == 3
    for shift in 0, 3:
        assert choose_k(noise("round", 400, d) + shift, metric="cosine", random_state=0).k == 1


def test_gaps_neither_hide_nor_invent_clusters():
    for X, k in (around(np.kron(np.eye(3), [8, 8]), 100), 3), (noise("uniform", 600, 2), 1):
        rng = np.random.default_rng(0)
        X[np.arange(len(X))[::2], rng.integers(X.shape[1], size=len(X) // 2)] = np.nan
        assert choose(X, Options(), seed=0, gaps=True).k == k


def test_one_seed_gives_one_result_at_any_thread_count():
    X = grid(3, 2000)
    one, three = (choose_k(X, random_state=5, n_threads=threads) for threads in (1, 3))
    assert (one.scores, one.stability) == (three.scores, three.stability)
    np.testing.assert_array_equal(one.model.cluster_centers_, three.model.cluster_centers_)


def test_auto_is_choose_k_and_the_model_is_a_fitted_estimator():
    X = pd.DataFrame(around(np.eye(3, 2) * 10, [20, 60, 40]), columns=["a", "b"])
    model, auto = choose_k(X, random_state=0).model, KMeans("auto", random_state=0).fit(X)
    assert (auto.n_clusters, auto.n_clusters_, clone(model).n_clusters) == ("auto", 3, 3)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert list(np.bincount(model.labels_)) == [60, 40, 20]
    np.testing.assert_array_equal(model.cluster_centers_, auto.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k_max": 0}, "k_max must be a whole number"),
        ({"criterion": "aic"}, "criterion must be one of"),
        ({"init": np.eye(2)}, "fixes the number of clusters"),
        ({"min_size": 3}, "need a number of clusters"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        choose_k(grid(2), **arguments)


def test_many_clusters_that_partly_overlap_are_not_taken_for_a_few():
    X = around(np.random.default_rng(1).uniform(0, 100, (100, 2)), 100)
    assert 60 <= choose_k(X, random_state=0).k <= 100


def test_a_convenient_split_has_few_groups():
    answers = np.random.default_rng(0).integers(1, 6, (120, 6))
    choice = choose_k(answers, random_state=0)
    assert choice.k == 1
    assert choice.alternatives[0] <= 6
