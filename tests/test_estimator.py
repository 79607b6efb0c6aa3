"""`KMeans` as a scikit-learn estimator, and its model file."""

import json
import pickle

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from centroidal import KMeans, load, steps

X = oracle.blobs(600, 3, 5, spread=2)
SEEDED = "a seed draws differently from repeated rows, as in scikit-learn's KMeans"


@estimator_checks.parametrize_with_checks(
    [KMeans(2, n_init=2), KMeans(2, algorithm="lloyd")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": SEEDED for kind in ("dense", "sparse")
    },
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_feature_names_and_frames_out(check):
    check("KMeans", KMeans(2))


@pytest.mark.parametrize("max_iter", [3, 300])
def test_same_result_as_scikit_learn_from_the_same_start(max_iter):
    ours, theirs = (
        kind(7, init=X[:7], tol=0, max_iter=max_iter).fit(X)
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(X, sample_weight=X[:, 0] ** 2) == pytest.approx(
        theirs.score(X, sample_weight=X[:, 0] ** 2)
    )


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).astype("Int64"),
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        *[
            lambda rows, kind=kind: rows.astype(kind)
            for kind in ("i1", "i4", "f2", ">f8", "g", "O")
        ],
    ],
)
def test_every_form_of_the_same_numbers(form):
    whole = np.round(X).astype(np.int64)
    model = KMeans(5, random_state=0).fit(form(whole))
    assert_array_equal(
        model.cluster_centers_, KMeans(5, random_state=0).fit(whole / 1).cluster_centers_
    )


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}, cv=2).fit(X)
    assert search.best_params_ == {"kmeans__n_clusters": 5}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tol": 0}, "labels_unchanged"),
        ({"tol": 0.1}, "centers_unchanged"),
        ({"max_iter": 2}, "max_iter"),
    ],
)
def test_stop_reasons(options, reason):
    model = KMeans(9, init=X[:9], **options).fit(X)
    last = list(steps(X, 9, init=X[:9], **options))[-1]
    assert model.stop_reason_ == last.stop_reason == reason
    assert (model.n_iter_, model.inertia_) == (last.iteration, pytest.approx(last.inertia))
    oracle.assert_exact(model, X)


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3, 1e-4])
def test_tol_stops_at_the_first_move_that_is_small_for_every_cluster(tol):
    rows = oracle.blobs(20_000, 2, 4, spread=3)
    small = []
    for step in steps(rows, 6, init=rows[:6], tol=tol):
        if step.phase == "assign":
            before = step.centers
        elif step.phase == "move":
            variances = [rows[step.labels == j].var(axis=0).mean() for j in range(6)]
            small.append(
                all(((step.centers - before) ** 2).sum(axis=1) <= tol * np.array(variances))
            )
    assert small == [False] * (len(small) - 1) + [True]


def test_clusters_are_numbered_by_falling_weight():
    assert (np.diff(np.bincount(KMeans(5, tol=0, random_state=0).fit_predict(X))) <= 0).all()


def test_restarts_keep_the_best():
    starts = iter([X[:5] + 100, KMeans(5, random_state=0).fit(X).cluster_centers_, X[:5] + 100])
    model = KMeans(5, init=lambda *_, **__: next(starts), n_init=3, algorithm="lloyd", empty="drop")
    assert model.fit(X).n_clusters_ == 5
    oracle.assert_exact(model, X)


def test_verbose_shows_progress(capsys):
    KMeans(3, verbose=1).fit(X)
    assert "pass" in capsys.readouterr().err


def spoiled(value):
    rows = X.astype(type(value) if isinstance(value, float) else object)
    rows[417, 2] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (spoiled(np.nan), "NaN at row 417, column 2"),
        (spoiled(-np.inf), r"infinity \(-inf\) at row 417, column 2"),
        (spoiled("n/a"), "'n/a' at row 417, column 2"),
        (pd.DataFrame(spoiled(pd.NA)), "<NA> at row 417, column 2"),
        (np.ma.masked_invalid(spoiled(np.nan)), "masked value at row 417, column 2"),
        (X[:0], "no rows"),
        (X[:, 0], "2 dimensions"),
        ([[1, 2, 3], [4]], "same number of values"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
@pytest.mark.parametrize("k", [1, 40])
def test_bad_rows(rows, message, method, k):
    with pytest.raises(ValueError, match=message):
        getattr(KMeans.from_centers(X[:k]), method)(rows)


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"n_clusters": 601}, None, "fewer rows than clusters"),
        ({"n_clusters": 2.5}, None, "n_clusters must be a whole number.*2.5"),
        ({"init": "best"}, None, "init must be.*'best'"),
        ({"init": X[:3]}, None, "init has 3 centres, but n_clusters is 8"),
        ({"init": X[:8, :2]}, None, "init has 2 features"),
        ({"init": X[:8] * np.nan}, None, "init contains nan at row 0"),
        ({"tol": -1}, None, "tol must be"),
        ({"effort": "hard"}, None, "effort must be one of"),
        ({"random_state": "x"}, None, "random_state must be"),
        ({}, np.r_[np.ones(599), -2], "-2.0 at row 599"),
        ({}, np.ones(5), "each of the 600 rows"),
        ({}, np.zeros(600), "zero for every row"),
    ],
)
def test_bad_arguments(options, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).fit(X, sample_weight=weights)


def test_save_and_load(tmp_path):
    frame = pd.DataFrame(np.float32(X), columns=["a", "b", "ç"])
    model = KMeans(4, metric="cosine", random_state=0).fit(frame)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.cluster_centers_, model.cluster_centers_, strict=True)
    assert_array_equal(loaded.predict(frame), model.labels_)
    assert list(loaded.feature_names_in_) == ["a", "b", "ç"]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    KMeans.from_centers(X[:2]).save(path := tmp_path / "model.npz")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        KMeans.from_centers(X[:3]).save(path)
    assert load(path).n_clusters_ == 2
    assert list(tmp_path.iterdir()) == [path]


def test_damage_anywhere_in_a_file_is_noticed_or_harmless(tmp_path):
    KMeans.from_centers(X[:2]).save(path := tmp_path / "model.npz")
    good = path.read_bytes()
    for at in range(0, len(good), 3):
        for damaged in good[:at], good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :]:
            path.write_bytes(damaged)
            try:
                assert_array_equal(load(path).cluster_centers_, X[:2])
            except ValueError as error:
                assert "is damaged" in str(error)


def test_a_newer_file_is_refused(tmp_path):
    np.savez(path := tmp_path / "model.npz", centroidal=json.dumps({"format": 2}))
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        load(path)
