"""Rows on disk and in Dask give what the same rows give in memory."""

import errno
import os
import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from centroidal import KMeans, choose_k, memory_limit
from centroidal.engine.options import Options
from centroidal.executors import chunked, memory
from centroidal.fitting import fit, pose

SMALL = 200_000  # A budget that cuts a few thousand rows into several blocks


def blobs(n=4000, d=5, k=20, spread=2.0, dtype=np.float64):
    rng = np.random.default_rng(0)
    middles = rng.uniform(-10, 10, (k, d))
    return (middles[rng.integers(k, size=n)] + rng.normal(0, spread, (n, d))).astype(dtype)


def mapped(X, folder, mode="r"):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode=mode)


def uneven(X):
    return da.from_array(X, ((0, 1, len(X) // 3, 0, len(X) - len(X) // 3 - 8, 7), -1))


def unknown(X):
    rows = uneven(X)
    return rows[da.ones(len(X), dtype=bool, chunks=rows.chunks[:1])]


def frame(X):
    return dd.from_pandas(pd.DataFrame(X).add_prefix("x"), npartitions=3)


@pytest.fixture(params=["disk", "uneven", "unknown", "frame"])
def place(request, tmp_path):
    """Puts an array's rows somewhere else than in one block."""
    with memory_limit(SMALL):
        yield globals().get(request.param, lambda X: mapped(X, tmp_path))


def assert_same(found, expected):
    np.testing.assert_array_equal(found.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(np.asarray(found.labels_), expected.labels_)
    assert (found.n_iter_, found.stop_reason_) == (expected.n_iter_, expected.stop_reason_)
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)


CASES = {
    "float64": (blobs(), {}),
    "float32, wide": (blobs(d=40, spread=9, dtype=np.float32), {}),
    "integers": (blobs(dtype=np.int16), {}),
    "column order": (np.asfortranarray(blobs()), {"tol": 0}),
    "far from zero": (blobs() + 1.7e9, {}),
    "huge": (blobs() * 1e120, {}),
    "cosine": (blobs(), {"metric": "cosine"}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_same_start_gives_the_same_bits(place, case):
    X, options = CASES[case]
    model = KMeans(20, init=X[:20], **options)
    assert_same(KMeans(**model.get_params()).fit(place(X)), model.fit(X))


@pytest.mark.parametrize("empty", ["farthest", "drop"])
def test_empty_clusters_are_treated_alike(place, empty):
    X = blobs()
    options = {"init": np.concatenate([X[:5], X[:3] + 1000]), "empty": empty}
    assert_same(KMeans(8, **options).fit(place(X)), KMeans(8, **options).fit(X))


def test_weights_count_alike_and_whole_chunks_may_weigh_nothing(place):
    X, weights = blobs(), np.random.default_rng(1).integers(4, size=4000)
    weights[:1500] = 0
    found = KMeans(20, init=X[:20]).fit(place(X), sample_weight=weights)
    assert_same(found, KMeans(20, init=X[:20]).fit(X, sample_weight=weights))
    assert found.score(place(X), sample_weight=weights) == pytest.approx(-found.inertia_)


@pytest.mark.filterwarnings("error")
def test_gaps_are_treated_alike(place):
    X = blobs()
    options = Options(6, init=X[:6].copy())
    X[::7, 2] = np.nan
    found, expected = fit(place(X), options, gaps=True), fit(X, options, gaps=True)
    np.testing.assert_array_equal(found.model.centers, expected.model.centers)
    np.testing.assert_array_equal(np.asarray(found.labels), expected.labels)
    assert fit(place(X), Options(6), seed=0, gaps=True).inertia < 1.1 * expected.inertia


@settings(max_examples=15)
@given(st.lists(st.integers(0, 60), min_size=1, max_size=5), st.integers(1, 6), st.integers(0, 99))
def test_any_chunks_of_tied_rows_agree_with_memory(lengths, k, seed):
    lengths = (*lengths, 30)
    X = np.random.default_rng(seed).integers(5, size=(sum(lengths), 2)) / 10
    found = KMeans(k, init=X[:k]).fit(da.from_array(X, (lengths, 1)))
    assert_same(found, KMeans(k, init=X[:k]).fit(X))


@pytest.mark.parametrize("options", [{}, {"algorithm": "lloyd", "n_init": 10}])
def test_seeding_finds_obvious_clusters_and_a_small_far_one(place, options):
    X = blobs(20_000, k=6, spread=0.3)
    X[12_345:12_348] += 500
    found = KMeans(7, random_state=0, **options).fit(place(X))
    assert found.inertia_ == pytest.approx(KMeans(7, random_state=0).fit(X).inertia_)


def test_k_is_chosen(place):
    assert choose_k(place(blobs(k=4, spread=0.5)), k_max=6, random_state=0).k == 4


def test_a_model_answers_for_each_row(place):
    X = blobs(dtype=np.float32)
    rows, model = place(X), KMeans.from_centers(X[:9])
    if hasattr(rows, "columns"):
        model.feature_names_in_ = np.array(rows.columns, object)
        X = rows.compute()
    for method in model.predict, model.transform:
        found, expected = method(rows), method(X)
        assert isinstance(found, np.ndarray if isinstance(rows, np.ndarray) else da.Array)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-6)
    assert model.score(rows) == pytest.approx(model.score(X))


def test_a_frame_gives_its_names_and_takes_its_labels():
    rows = frame(blobs())
    model = KMeans(3, random_state=0).fit(rows)
    assert list(model.feature_names_in_) == list(rows.columns)
    labelled = rows.assign(cluster=model.labels_).compute()
    np.testing.assert_array_equal(labelled.pop("cluster"), model.predict(labelled))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(rows[rows.columns[::-1]])


@pytest.mark.parametrize("weights", [None, np.arange(4000) % 2])
def test_a_nan_is_refused_with_its_row(place, weights):
    X = blobs()
    X[3456, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3456, column 2"):
        KMeans(3).fit(place(X), sample_weight=weights)


def test_predict_places_a_nan_as_well_as_it_can(tmp_path):
    X = blobs()
    model, X[3456, 2] = KMeans.from_centers(X[:3]), np.nan
    for rows in mapped(X, tmp_path), uneven(X):
        with memory_limit(SMALL), pytest.raises(ValueError, match="NaN at row 3456, column 2"):
            np.asarray(model.predict(rows))
    with pytest.raises(ValueError, match=r"NaN at row 2122, column 2 .* of chunk 4"):
        model.predict(unknown(X)).compute()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (da.ones(10), {}, "known number of columns"),
        (da.ones((0, 2)), {}, "no rows"),
        (da.ones((2, 2), chunks=1), {}, "fewer rows than clusters"),
        (da.from_array(np.array([["1"], ["2"], ["x"]]), 2), {}, "'x' at row 0.* of chunk 1"),
        (da.eye(4, chunks=4).map_blocks(sparse.csr_array), {}, "sparse chunks"),
        (da.from_array(blobs(), -1), {"max_size": 2000}, "all the rows in memory"),
        (uneven(blobs()), {"max_size": 2000}, "all the rows in memory"),
    ],
)
def test_what_cannot_be_fitted_is_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3, **options).fit(rows)


def test_a_wrong_width_is_refused_at_once():
    with pytest.raises(ValueError, match="has 3 features"):
        KMeans.from_centers([[0, 1]]).predict(da.ones((5, 3)))


def test_only_a_mapped_array_over_the_budget_is_streamed(tmp_path):
    X = blobs()
    rows = mapped(X, tmp_path)
    assert pose(rows, Options()).data.whole
    with memory_limit(SMALL):
        assert pose(X, Options()).data.whole
        assert not pose(np.asarray(rows)[100:, :3], Options()).data.whole


def test_an_array_too_long_for_one_block_is_cut(monkeypatch):
    X = blobs()
    expected = KMeans(20, init=X[:20]).fit(X)
    monkeypatch.setattr(chunked, "MOST_ROWS", 1000)
    with memory_limit(SMALL):
        assert not pose(X, Options()).data.whole
        assert_same(KMeans(20, init=X[:20]).fit(X), expected)


def test_nothing_that_grows_with_the_rows_is_on_the_heap(tmp_path):
    rows = mapped(blobs(1_000_000, 2, dtype=np.float32), tmp_path)
    model = KMeans(20, init=rows[:20], max_iter=3)
    with memory_limit(8e6):
        model.fit(rows[:200_000])  # Loads the kernels.
        tracemalloc.start()
        model.fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 * len(rows)


def test_edits_to_a_copy_on_write_map_survive(tmp_path):
    rows = mapped(blobs(), tmp_path, mode="c")
    rows += 100
    with memory_limit(SMALL):
        KMeans(3, random_state=0).fit(rows)
    np.testing.assert_array_equal(rows, blobs() + 100)


def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rows, model = mapped(blobs(), tmp_path), KMeans(3)
    monkeypatch.setattr(memory, "scratch_folder", lambda: str(tmp_path))
    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with memory_limit(SMALL), pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        model.fit(rows)
    assert not hasattr(model, "labels_")
    assert [path.name for path in tmp_path.iterdir()] == ["rows.npy"]


def test_a_shard_travels_without_its_cache():
    X = blobs()
    shard, ranks = pose(X, Options()).data.whole, np.arange(20)
    shard.tally(X[20:40], ranks, False)
    pickled = pickle.dumps(shard)
    assert len(pickled) < X.nbytes + 2000
    np.testing.assert_array_equal(
        pickle.loads(pickled).tally(X[:20], ranks, False).books.sum(axis=0),
        shard.tally(X[:20], ranks, False).books.sum(axis=0),
    )


@pytest.mark.parametrize("size", [0, -1, "2GB", float("nan")])
def test_a_wrong_memory_limit_is_refused(size):
    with pytest.raises(ValueError, match="number of bytes"), memory_limit(size):
        pass
