"""What holds for every fit. Exact labels have their own file, test_oracle.py."""

import hashlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import centroidal
from centroidal import KMeans
from centroidal.blocks import threads
from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block

SOURCE = Path(centroidal.__file__).parents[1]


def digest(model):
    parts = model.cluster_centers_, model.labels_, np.float64(model.inertia_)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def python(code, **env):
    env = os.environ | {"PYTHONPATH": str(SOURCE)} | env
    return subprocess.Popen(
        [sys.executable, "-c", code], env=env, stdout=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("algorithm", ["lloyd", "auto"])
@pytest.mark.parametrize(("n", "d", "k"), [(3000, 4, 20), (120_000, 3, 30), (20_000, 70, 40)])
def test_one_seed_gives_one_result_at_any_thread_count(n, d, k, algorithm):
    X = np.random.default_rng(0).standard_normal((n, d), np.float32)
    models = [KMeans(k, algorithm=algorithm, random_state=1, n_threads=t).fit(X) for t in (1, 2, 5)]
    assert len({digest(model) for model in models}) == 1
    oracle.assert_exact(models[0], X)


@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**-70, 2.0**70, 2.0**1000])
def test_units_do_not_matter(unit):
    X = oracle.blobs(2000, 3, 12)
    plain, scaled = (KMeans(9, random_state=0).fit(rows) for rows in (X, X * unit))
    assert_array_equal(scaled.labels_, plain.labels_)
    assert_array_equal(scaled.predict(X * unit), plain.labels_)
    assert_allclose(scaled.cluster_centers_ / unit, plain.cluster_centers_, rtol=1e-15)
    assert_allclose(scaled.transform(X * unit) / unit, plain.transform(X), rtol=1e-12)


def test_a_weight_is_a_repeat_count():
    X = oracle.blobs(3000, 5, 6, spread=3)
    counts = np.random.default_rng(0).integers(0, 5, len(X))
    start = np.vstack([X[:9], X[:1] + 1000])  # The last is empty at first.
    weighted = KMeans(10, init=start).fit(X, sample_weight=counts)
    repeated = KMeans(10, init=start).fit(np.repeat(X, counts, axis=0))
    assert_array_equal(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_array_equal(np.repeat(weighted.labels_, counts), repeated.labels_)
    assert weighted.n_iter_ == repeated.n_iter_
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, rel=1e-13)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_row_of_weight_zero_changes_nothing(init):
    X = oracle.blobs(500, 2, 9)
    padded, weights = np.vstack([[[1e300, -1e300]], X]), np.r_[0, np.ones(len(X))]
    plain = KMeans(7, init=init, random_state=0).fit(X)
    weighted = KMeans(7, init=init, random_state=0).fit(padded, sample_weight=weights)
    assert_array_equal(weighted.cluster_centers_, plain.cluster_centers_)
    assert_array_equal(weighted.labels_, weighted.predict(padded))
    assert weighted.inertia_ == plain.inertia_


@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("empty", ["farthest", "random"])
def test_k_clusters_asked_k_returned(empty, max_iter):
    X = np.random.default_rng(0).integers(0, 6, (3000, 2))
    model = KMeans(36, init=np.zeros((36, 2)), empty=empty, max_iter=max_iter).fit(X)
    assert len(set(model.labels_)) == model.n_clusters_ == 36


def test_input_is_never_changed():
    X, weights = oracle.blobs(5000, 30, 9), np.arange(5000.0)
    start = X[:9].copy()
    kept = [array.copy() for array in (X, weights, start)]
    for metric in "euclidean", "cosine":
        KMeans(9, init=start, copy_x=False, metric=metric).fit_transform(X, sample_weight=weights)
    for array, before in zip((X, weights, start), kept, strict=True):
        assert_array_equal(array, before)
        assert array.flags.writeable


@pytest.mark.parametrize("algorithm", ["lloyd", "auto"])
@pytest.mark.parametrize(
    ("n", "d", "k", "order"),
    [(400_000, 2, 2000, "C"), (100_000, 64, 300, "C"), (100_000, 64, 50, "F")],
)
def test_extra_memory_is_bounded(n, d, k, order, algorithm):
    X = np.asarray(oracle.blobs(n, d, 50), np.float32, order=order)
    model = KMeans(k, max_iter=4, algorithm=algorithm, random_state=0).fit(X)  # Compiles.
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - model.labels_.nbytes <= X.nbytes + 64 * n + 8 * 8 * k * d


def test_offsets_hold_past_two_to_the_31(tmp_path):
    X = np.memmap(tmp_path / "holes", np.float32, "w+", shape=(2**21 + 1, 2**10))
    X[-1] = 1
    block = as_block(X.view(np.ndarray), Reading())
    assert_array_equal(block.take(np.array([0, 2**21])), X[[0, -1]])


def _fit_large(_=None):
    return digest(KMeans(10, random_state=0, n_threads=2).fit(oracle.blobs(200_000, 2, 10)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_after_fork():
    in_parent = _fit_large()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_fit_large).get(timeout=120) == in_parent


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(_fit_large, range(4))) == {_fit_large()}


def test_fit_with_nowhere_to_cache(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in place of each folder stops even a user who may write anywhere.
    for blocked in tmp_path / "src/centroidal/kernels/__pycache__", tmp_path / "home":
        blocked.touch()
    code = "import centroidal; print(centroidal.KMeans.from_centers([[0], [9]]).predict([[8]]))"
    home = str(tmp_path / "home")
    process = python(
        code, PYTHONPATH=str(tmp_path / "src"), HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=""
    )
    assert process.communicate()[0] == "[1]\n"


def test_an_interrupt_stops_work_between_short_calls():
    calls = []

    def kernel(start, stop):
        calls.append(stop - start)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threads.run(1, 10_000, 60e9, kernel)  # A minute of work
    assert len(calls) == 3
    assert max(calls) * 60 / 10_000 < 0.1


def test_importing_compiles_nothing_and_changes_no_global_state():
    code = """
import os, threading, numpy, numba, sklearn.base, warnings
from numba.core import event
def state():
    return dict(os.environ), numpy.geterr(), threading.active_count(), numpy.random.get_state()[2]
before = state()
with event.install_recorder("numba:compile") as compiled:
    from centroidal import *
print(state() == before, len(compiled.buffer))
"""
    assert python(code).communicate()[0] == "True 0\n"


def test_thread_count_follows_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.default_threads() == 1
