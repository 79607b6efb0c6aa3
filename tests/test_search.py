"""The default fit finds the clusters that are there, at every effort."""

import itertools

import numpy as np
import oracle
import pytest
import scipy.sparse

from centroidal import KMeans

EFFORTS = ["fast", "balanced", "thorough"]


def each_has_one_centre(middles, centers):
    """Fränti's centroid index is zero."""
    return all(
        len(set(oracle.nearest(a, b))) == len(b)
        for a, b in [(middles, centers), (centers, middles)]
    )


def test_obvious_clusters_are_found_on_every_seed():
    X, middles = oracle.grid_of_blobs(7)
    for seed in range(20):
        assert each_has_one_centre(middles, KMeans(49, random_state=seed).fit(X).cluster_centers_)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_clusters_are_found(form, metric):
    X = oracle.blobs(9000, 60, 40, spread=2)
    for seed in range(3):
        labels = KMeans(40, metric=metric, init="random", random_state=seed).fit_predict(form(X))
        assert max(X[labels == j].var(axis=0).mean() for j in range(40)) < 4.3


@pytest.mark.parametrize("seed", range(10))
def test_tiny_problems_reach_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(8, 2)), rng.integers(1, 4, 8)
    splits = np.array(list(itertools.product(range(3), repeat=8)))[:, :, None] == np.arange(3)
    sums, masses = (
        np.einsum("sij,i,id->sjd", splits, weights, X),
        np.einsum("sij,i->sj", splits, weights),
    )
    optimum = weights @ (X**2).sum(1) - ((sums**2).sum(2) / np.maximum(masses, 1)).sum(1).max()
    model = KMeans(3, random_state=seed).fit(X, sample_weight=weights)
    assert model.inertia_ == pytest.approx(optimum)


@pytest.mark.parametrize("options", [*({"effort": e} for e in EFFORTS), {"algorithm": "lloyd"}])
@pytest.mark.parametrize("d", [2, 40])
def test_a_small_far_cluster_survives_sampling(options, d):
    X = np.random.default_rng(0).standard_normal((150_000, d), np.float32)
    X[70_000:70_003] += 1000
    model = KMeans(4, random_state=0, max_iter=5, **options).fit(X)
    assert np.bincount(model.labels_)[model.labels_[70_000]] == 3
    oracle.assert_exact(model, X)


@pytest.mark.parametrize("effort", EFFORTS[:2])
def test_many_centres_start_from_groups(effort):
    X = oracle.blobs(12_000, 24, 300)
    model = KMeans(2100, effort=effort, random_state=0).fit(X)
    assert len(set(model.labels_)) == 2100
    np.testing.assert_array_equal(
        model.labels_[:300], oracle.nearest(X[:300], model.cluster_centers_)
    )
    assert model.inertia_ < KMeans(2100, init=X[:2100]).fit(X).inertia_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_many_centres_with_weights_in_every_form(form, metric):
    X, weights = oracle.blobs(20_000, 12, 300), 1 + np.arange(20_000) % 5
    searched, plain = (
        KMeans(8200, metric=metric, random_state=0, **options).fit(form(X), sample_weight=weights)
        for options in ({"effort": "fast"}, {"init": X[:8200], "max_iter": 3})
    )
    assert len(set(searched.labels_)) == 8200
    assert searched.inertia_ < plain.inertia_


def test_many_centres_are_shared_out_fairly_beside_far_rows():
    X = np.random.default_rng(0).standard_normal((30_000, 4))
    plain = KMeans(2100, effort="fast", random_state=0).fit(X)
    X[:3] *= 1e6
    assert KMeans(2100, effort="fast", random_state=0).fit(X).inertia_ < 1.05 * plain.inertia_


def test_many_centres_do_not_depend_on_units():
    X = np.random.default_rng(0).lognormal(size=(12_000, 2))
    plain, tiny = (KMeans(2100, effort="fast", random_state=0).fit(X * u) for u in (1, 2.0**-400))
    np.testing.assert_array_equal(tiny.labels_, plain.labels_)


def test_seeding_on_a_sample_keeps_every_far_row():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 8))
    X[:200] = rng.normal(1e4, 300, (200, 8))
    model = KMeans(1000, algorithm="lloyd", max_iter=1, random_state=0).fit(X)
    assert len(set(model.labels_[:200])) == 200


@pytest.mark.parametrize(
    "name", ["s1", "s2", "s4", "a1", "a3", "unbalance", "birch1", "r15", "dim032"]
)
def test_public_sets_get_one_centre_in_each_true_cluster(data_folder, name):
    table = np.loadtxt(data_folder / f"sets/{name}.csv.gz", delimiter=",", skiprows=1)
    X, labels = table[:, :-1], table[:, -1]
    middles = np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])
    for seed in range(20):
        model = KMeans(len(middles), random_state=seed).fit(X)
        assert each_has_one_centre(middles, model.cluster_centers_)
