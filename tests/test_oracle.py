"""Every assignment and every move, on every route, against the oracle."""

import os
import platform
import subprocess
import sys

import numpy as np
import oracle
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from centroidal import KMeans, steps

KINDS = {
    "noise": lambda rng, shape: rng.normal(size=shape),
    "blobs": lambda rng, shape: oracle.blobs(*shape, 7, rng.integers(99), 0.3),
    "ties": lambda rng, shape: rng.integers(0, 3, shape) / 1,
    "tenths": lambda rng, shape: rng.integers(0, 9, shape) / 10,
    "duplicates": lambda rng, shape: rng.normal(size=shape)[
        rng.integers(0, 9, shape[0]) % shape[0]
    ],
    "offset": lambda rng, shape: rng.normal(size=shape) + 1.7e6,
    "far apart": lambda rng, shape: (
        rng.normal(size=shape) + 1e9 * rng.integers(0, 2, (shape[0], 1))
    ),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "sentinel": lambda rng, shape: np.where(rng.random(shape) < 0.002, 1e30, rng.random(shape)),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-25,
    "mostly zero": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.1),
    "mixed units": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape[1])
    ),
}


@st.composite
def problems(draw, most_rows=700):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([1, 2, 9, 63, 64, 65, 200, 333, most_rows]))
    d = draw(st.sampled_from([1, 2, 3, 5, 16, 17, 24, 33, 70]))
    X = KINDS[draw(st.sampled_from(list(KINDS)))](rng, (n, d))
    k = min(n, draw(st.sampled_from([1, 2, 3, 8, 17, 40, 70])))
    return X.astype(draw(st.sampled_from([np.float32, np.float64]))), k, rng


def check_steps(X, run, weights=None, columns=3):
    weights = np.ones(len(X)) if weights is None else weights
    for step in run:
        if step.phase == "assign":
            np.testing.assert_array_equal(step.labels, oracle.nearest(X, step.centers))
        elif step.phase == "move":
            for j in np.unique(step.labels):
                mine = step.labels == j
                mean = oracle.exact_mean(X[mine, -columns:], weights[mine]).astype(X.dtype)
                seen = ~np.isnan(mean)
                np.testing.assert_array_equal(step.centers[j, -columns:][seen], mean[seen])
        if step.labels is not None:
            truth = oracle.sse(X, step.centers, step.labels, weights)
            np.testing.assert_allclose(step.inertia, truth, rtol=1e-11)
    assert step.stop_reason
    assert len(np.unique(step.labels)) == len(step.centers)


@given(problems(), st.sampled_from(["farthest", "random", "drop"]))
@settings(max_examples=150)
def test_dense_steps(problem, empty):
    X, k, rng = problem
    start = X[rng.integers(len(X), size=k)]  # Repeated rows leave clusters empty.
    check_steps(X, steps(X, k, init=start, max_iter=6, tol=0, empty=empty, random_state=0))


@given(problems(4500))
@settings(max_examples=60)
def test_long_runs_keep_their_bounds(problem):
    X, k, _ = problem
    for step in steps(X[:, :33], k, init="random", max_iter=25, tol=0, random_state=0):
        if step.phase == "assign" and (step.iteration % 6 == 0 or step.stop_reason):
            np.testing.assert_array_equal(step.labels, oracle.nearest(X[:, :33], step.centers))


@given(problems())
@settings(max_examples=40)
def test_weighted_steps(problem):
    X, k, rng = problem
    weights = rng.random(len(X)) ** rng.choice([1, 20])
    check_steps(X, steps(X, k, sample_weight=weights, max_iter=3, random_state=0), weights)


@given(problems())
@settings(max_examples=40)
def test_steps_with_gaps(problem):
    X, k, rng = problem
    X[:, 1:][rng.random(X[:, 1:].shape) < 0.1] = np.nan
    check_steps(X, steps(X, k, gaps=True, max_iter=4, random_state=0))


@given(problems())
@settings(max_examples=60)
def test_sparse_steps(problem):
    X, k, _ = problem
    check_steps(X, steps(scipy.sparse.csr_array(X), k, init="random", max_iter=4, random_state=0))


@given(problems(), st.booleans())
@settings(max_examples=80)
def test_predict_and_transform(problem, sparse):
    X, k, rng = problem
    centers = X[rng.integers(len(X), size=k)]
    model, rows = KMeans.from_centers(centers), scipy.sparse.csr_array(X) if sparse else X
    squares, exponent = oracle.reference_distances(X, centers)
    np.testing.assert_array_equal(model.predict(rows), squares.argmin(axis=1))
    tolerance = 1e-6 if X.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(model.transform(rows), np.ldexp(squares**0.5, exponent), tolerance)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("name", "features"), [("haswell", "+avx,+avx2,+fma,+bmi,+bmi2"), ("generic", "")]
)
def test_other_processors(name, features):
    tests = [f"{__file__}::{test}" for test in ("test_dense_steps", "test_predict_and_transform")]
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    run = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
