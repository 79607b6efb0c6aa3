import functools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from centroidal import KMeans
from centroidal.engine import one_column
from centroidal.engine.one_column import optimal_centers

S = np.array([0.0, 1, 2, 10, 11, 12])


def exact_sse(pairs):
    mean = sum(w * x for x, w in pairs) / sum(w for _, w in pairs)
    return sum(w * (x - mean) ** 2 for x, w in pairs)


def exact_optimum(values, weights, k):
    """Try every last cluster, in rational arithmetic."""
    pairs = [(Fraction(x), Fraction(w)) for x, w in zip(values, weights, strict=True)]
    cost = functools.cache(lambda i, j: exact_sse(pairs[i:j]))

    @functools.cache
    def best(j, k):
        return cost(0, j) if k == 1 else min(best(i, k - 1) + cost(i, j) for i in range(k - 1, j))

    return best(len(pairs), k), cost


def plain_optimum(values, k):
    """The textbook quadratic program, for well-scaled values."""
    sums, squares = (np.append(0, np.cumsum(np.sort(values) ** p)) for p in (1, 2))
    i, j = np.triu_indices(len(sums), 1)
    cost = np.full((len(sums), len(sums)), np.inf)
    cost[i, j] = squares[j] - squares[i] - (sums[j] - sums[i]) ** 2 / (j - i)
    best = cost[0]
    for _ in range(k - 1):
        best = (best[:, None] + cost).min(axis=0)
    return best[-1]


def sse(values, centers):
    return ((values[:, None] - centers) ** 2).min(axis=1).sum()


@settings(max_examples=200)
@given(
    st.dictionaries(
        st.builds(
            lambda offset, scale, x: offset + scale * x,
            st.sampled_from([0, 0, 1.7e9, -1.7e15, 1e40]),
            st.sampled_from([1.0, 1.0, 1e-30, 1e5]),
            st.integers(0, 30),
        ),
        st.sampled_from([1.0, 1.0, 3.0, 1e-17, 1e12]),
        min_size=2,
        max_size=20,
    ),
    st.data(),
)
def test_cuts_match_exact_arithmetic(rows, data):
    values, weights = np.array(sorted(rows.items())).T.copy()
    k = data.draw(st.integers(1, len(values)))
    least, cost = exact_optimum(values, weights, k)
    cuts = one_column._optimal_cuts(values, weights, k)
    assert len(cuts) == k + 1
    assert sum(map(cost, cuts[:-1], cuts[1:])) <= least * (1 + Fraction(1, 10**12))


@pytest.mark.parametrize("k", [1, 2, 7, 40, 150])
@pytest.mark.parametrize("shape", ["normal", "standard_cauchy", "lognormal", "grid"])
def test_matches_the_quadratic_program(shape, k, monkeypatch):
    monkeypatch.setattr(one_column, "_VALUES_PER_CALL", 64)
    rng = np.random.default_rng(k)
    values = np.arange(400.0) if shape == "grid" else getattr(rng, shape)(size=400)
    assert sse(values, optimal_centers(values, k)) == pytest.approx(plain_optimum(values, k))


def test_groups_far_apart():
    centers = optimal_centers(np.append(S, S + 1.7e9), 4)
    assert centers.tolist() == [1, 11, 1.7e9 + 1, 1.7e9 + 11]


@pytest.mark.parametrize("scale", [1e-310, 1e-25, 1e20, 1e307])
def test_units_do_not_matter(scale):
    assert optimal_centers(S * scale, 2) / scale == pytest.approx([1, 11])


def test_a_weight_is_a_repeat_count():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=300), rng.integers(0, 4, 300)
    repeated = optimal_centers(np.repeat(values, weights), 9)
    assert np.array_equal(optimal_centers(values, 9, weights.astype(float)), repeated)


def test_too_few_distinct_values_are_returned_as_they_are():
    assert optimal_centers(np.repeat([0.1, 0.7, 2.3], 3), 5).tolist() == [0.1, 0.7, 2.3]


@pytest.mark.parametrize("weighted", [False, True])
def test_memory_does_not_grow_with_k(weighted):
    values = np.random.default_rng(0).normal(size=100_000)
    weights = np.ones(len(values)) if weighted else None
    optimal_centers(S, 2)
    tracemalloc.start()
    optimal_centers(values, 1024, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 64 * len(values)


@pytest.mark.parametrize("wrap", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_the_default_fit_of_one_column_is_optimal(wrap):
    values = np.float32(np.random.default_rng(0).lognormal(size=300)).astype(float)
    model = KMeans(40).fit(wrap(values[:, None]))
    assert model.inertia_ == pytest.approx(plain_optimum(values, 40))
