"""Which columns are clustered, and on what scale."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from centroidal.tables import values
from centroidal.tables.encoding import encode
from centroidal.tables.preparing import Wishes, prepare
from centroidal.tables.reading import open_columns

N = 200
_rng = np.random.default_rng(0)
MEASURES = {name: _rng.normal(50, 10, N) for name in ("height", "width", "depth")}


def prepared(columns, /, **wishes):
    with open_columns({name: np.asarray(cells) for name, cells in columns.items()}) as table:
        preparation = prepare(table, Wishes(**wishes))
        return preparation, encode(preparation.values, preparation.recipe).X


def words(*choices):
    return np.array(choices * (N // len(choices)), dtype=object)


@pytest.mark.parametrize(
    ("name", "cells", "reason", "describes"),
    [
        ("CustomerID", _rng.integers(10**6, size=N), "by its name", False),
        ("ref", words(*(f"{7 * i:05d}" for i in range(N))), "leading zeros", False),
        ("n", np.arange(N) % 50, "a counter", False),
        ("n", _rng.permutation(N), "out of order", False),
        ("region", _rng.integers(3, size=N), "a code", True),
        ("Year", _rng.integers(2000, 2020, N), "a year", True),
        ("Ticket #", _rng.choice(10**6, N, replace=False), "by its name", False),
        ("contact", _rng.integers(2 * 10**9, 9 * 10**9, N), "by its length", False),
        ("shipped", 20240100 + _rng.integers(1, 32, N), "dates", False),
        ("same", np.full(N, 2.5), "constant", False),
        ("blank", np.full(N, np.nan), "empty", False),
        ("rare", np.where(np.arange(N) < 5, _rng.random(N), np.nan), "mostly empty", False),
        ("kind", words("a", "b"), "text", True),
        ("since", words(*(f"{1800 + i}-01-02" for i in range(N))), "dates", False),
        ("age", words("31", "old", "young", "old"), "row 2 holds 'old'", True),
    ],
)
def test_what_is_not_a_measure_stays_out(name, cells, reason, describes):
    preparation, _ = prepared({name: cells, **MEASURES})
    (entry,) = preparation.left_out
    assert preparation.recipe.names == list(MEASURES)
    assert reason in entry.reason
    assert entry.describes == describes


@pytest.mark.parametrize("name", ["amount paid", "lines of code", "number of orders", "grid"])
def test_names_that_only_resemble_an_id_are_measures(name):
    assert name in prepared({name: _rng.integers(5000, size=N), **MEASURES})[0].recipe.names


def test_counts_and_large_amounts_are_measures():
    rng = np.random.default_rng(1)
    columns = {"phone": rng.poisson(30, N), "sales": rng.integers(10**9, 10**11, N)}
    columns["budget"] = rng.integers(19 * 10**6, 21 * 10**6, N)
    assert prepared(columns)[0].recipe.names == list(columns)


def test_ratings_are_the_measures_of_a_survey():
    ratings = {f"q{i}": _rng.integers(1, 6, N) for i in range(3)}
    assert len(prepared(ratings | MEASURES)[0].used) == 6


def test_a_long_tail_is_tamed_and_comes_back_in_its_units():
    money = np.random.default_rng(1).lognormal(8, 1.5, N)
    preparation, X = prepared({"money": money, **MEASURES})
    tamed = np.log1p(money / np.sort(money)[N // 2 - 1])
    np.testing.assert_allclose(X[:, 0], (tamed - tamed.mean()) / tamed.std(), atol=1e-12)
    np.testing.assert_allclose(preparation.recipe.unscale(X)[:, 0], money, rtol=1e-9)
    assert preparation.treatments["height"] == "standardised"


@pytest.mark.parametrize(("names", "ratio"), [(("x", "y"), 1), (("Latitude", "Longitude"), 0.5)])
def test_a_map_keeps_its_shape(names, ratio):
    north, east = np.linspace(59.5, 60.5, N), np.linspace(0, 10, N)
    _, X = prepared(dict(zip(names, (north, east), strict=True)))
    assert np.ptp(X[:, 1]) / np.ptp(X[:, 0]) == pytest.approx(10 * ratio)


def test_a_named_text_column_is_one_hot_in_any_letter_case():
    columns = {"kind": words("b", "A", " a", "NA"), **MEASURES}
    preparation, X = prepared(columns, columns=["kind,height"])
    assert preparation.recipe.names == ["kind = A", "kind = b", "height"]
    np.testing.assert_array_equal(X[:4, :2], [[0, 1], [1, 0], [1, 0], [np.nan, np.nan]])


def test_scales_by_column_override_the_general_one():
    columns = {"zone": np.arange(N) % 2 + 1, **MEASURES}
    scales = {"Width": "range", "zone": "categories"}
    preparation, X = prepared(columns, scale="none", scales=scales, exclude=["depth"])
    assert preparation.recipe.names == ["zone = 1", "zone = 2", "height", "width"]
    np.testing.assert_array_equal(X[:, 2], MEASURES["height"])
    assert (X[:, 3].min(), X[:, 3].max()) == (0, 1)


@settings(max_examples=25)
@given(
    arrays(float, 12, elements=st.integers(-50, 50).map(float) | st.just(np.nan), unique=True),
    arrays(int, 12, elements=st.integers(1, 4)),
    st.sampled_from([1e-200, 1.0, 1e200]),
)
def test_standardising_equals_the_naive_formula_on_repeated_rows(x, counts, unit):
    columns = {"x": x * unit, "y": np.arange(12.0) ** 2, "count": counts}
    _, X = prepared(columns, columns=["x,y"], scale="standard", weights="count")
    repeated = np.repeat(x, counts)
    expected = (x - np.nanmean(repeated)) / np.nanstd(repeated)
    np.testing.assert_allclose(X[:, 0], expected, atol=1e-12)


def test_blocks_merge_to_the_moments_of_the_whole(monkeypatch):
    monkeypatch.setattr(values, "_BLOCK_CELLS", 1)
    times = 1.7e9 + np.sort(_rng.random(7000))
    times[::5] = np.nan
    _, X = prepared({"time": times})
    known = times[~np.isnan(times)] - 1.7e9
    np.testing.assert_allclose(X[:, 0], (known - known.mean()) / known.std(), atol=1e-5)


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"columns": ["hieght"]}, "Did you mean 'height'"),
        ({"exclude": ["height,width,depth,w"]}, "No column is left"),
        ({"scale": "zscore"}, "The scales are standard"),
        ({"weights": "w"}, "row 3 of 'w' holds '-1'"),
    ],
)
def test_wrong_wishes_are_explained(wishes, message):
    with pytest.raises(ValueError, match=message):
        prepared({**MEASURES, "w": words("1", "2", "-1", "2")}, **wishes)
