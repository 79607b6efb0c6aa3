"""Fitting a recipe: taming long tails, then giving the columns a common scale."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from centroidal.tables.encoding import category_sql
from centroidal.tables.recipe import Feature
from centroidal.tables.roles import name_words
from centroidal.tables.values import Column, Values

SCALES = {
    "standard": "standardised",
    "log": "log of a long tail, then standardised",
    "range": "scaled from 0 to 1",
    "none": "as they are",
    "categories": "one 0/1 column for each value",
}
_COORDINATES = "coordinates, on one common scale"
_MAX_CATEGORIES = 500
_DEGREES = [{"lat", "lon"}, {"lat", "lng"}, {"lat", "long"}, {"latitude", "longitude"}]
_PLANAR = [{"x", "y"}, {"x0", "x1"}, {"x1", "x2"}, {"easting", "northing"}]


def fit_features(
    values: Values, columns: Sequence[Column], scales: Mapping[int, str], weight: str
) -> tuple[list[Feature], dict[str, str]]:
    """The features of `columns`, and each column's treatment in words.

    `scales` holds the user's choices by column index. `weight` is SQL for a row's weight.
    """
    numeric = [c for c in columns if c.is_numeric and scales.get(c.index) != "categories"]
    names = {name_words(column.name) for column in columns}
    if len(numeric) == len(columns) == 2 and not scales and names in _DEGREES + _PLANAR:
        untamed = [Feature(column.name) for column in columns]
        pair = _coordinates(columns, _moments(values, columns, untamed, weight), names in _DEGREES)
        return pair, {column.name: _COORDINATES for column in columns}

    *samples, weights = values.sample([*(column.number for column in numeric), weight]).T
    tamed, chosen = [], {}
    for column, sample in zip(numeric, samples, strict=True):
        median, long_tail = _tail(sample, weights)
        automatic = "log" if long_tail and column.low >= 0 else "standard"
        if column.whole and (column.low, column.high) == (0, 1):
            automatic = "none"  # Already one-hot.
        chosen[column.name] = scale = scales.get(column.index, automatic)
        tamed.append(Feature(column.name, log_unit=median if scale == "log" else None))

    scaled = {}
    moments = _moments(values, numeric, tamed, weight)
    for column, feature, (mean, deviation) in zip(numeric, tamed, moments, strict=True):
        offset, divisor = {
            "none": (0.0, 1.0),
            "range": (column.low, column.high - column.low),
        }.get(chosen[column.name], (mean, deviation))
        scaled[column.name] = dataclasses.replace(feature, offset=offset, divisor=divisor or 1.0)
    treatments = {c.name: SCALES[chosen.get(c.name, "categories")] for c in columns}
    features = [
        feature
        for column in columns
        for feature in ([scaled[column.name]] if column in numeric else _one_hot(values, column))
    ]
    return features, treatments


def _tail(sample: np.ndarray, weights: np.ndarray) -> tuple[float, bool]:
    """The median size of the non-zero values, and whether a few of them dwarf the rest."""
    present = (np.abs(sample) > 0) & (weights > 0)
    sizes, weights = np.abs(sample[present]), weights[present]
    if not len(sizes):
        return 1.0, False
    median, top = np.quantile(sizes, [0.5, 0.99], weights=weights, method="inverted_cdf")
    if top <= 5 * median:
        return float(median), False
    relative = sizes / sizes.max()
    centred = relative - np.average(relative, weights=weights)
    second, third = (np.average(centred**power, weights=weights) for power in (2, 3))
    return float(median), bool(third > 2 * second**1.5)


def _moments(
    values: Values, columns: Sequence[Column], features: Sequence[Feature], weight: str
) -> list[tuple[float, float]]:
    """Each tamed column's weighted mean and standard deviation, over its observed values.

    Blocks are merged in order (Chan, Golub and LeVeque). DuckDB's own sums vary in their last
    bits with the timing of its threads, and so would the clusters.
    """
    # Squares of values near 1 neither overflow nor vanish.
    bounds = [f.tame(np.array([c.low, c.high])) for c, f in zip(columns, features, strict=True)]
    units = [2.0 ** (math.frexp(np.abs(bound).max())[1] - 1) for bound in bounds]
    totals, means, squares = np.zeros((3, len(columns)))
    for block in values.blocks([*(column.number for column in columns), weight]):
        weights = block[:, -1]
        for j, feature in enumerate(features):
            x = feature.tame(block[:, j]) / units[j]
            observed = ~np.isnan(x) & (weights > 0)
            x, w = (x, weights) if observed.all() else (x[observed], weights[observed])
            if total := w.sum():
                mean = (w * x).sum() / total
                shift, share = mean - means[j], total / (totals[j] + total)
                squares[j] += (w * (x - mean) ** 2).sum() + shift**2 * totals[j] * share
                means[j] += shift * share
                totals[j] += total
    deviations = np.sqrt(squares / np.where(totals > 0, totals, 1)) * units
    varies = [column.low < column.high for column in columns]
    return list(zip((means * units).tolist(), (deviations * varies).tolist(), strict=True))


def _coordinates(
    columns: Sequence[Column], moments: list[tuple[float, float]], in_degrees: bool
) -> list[Feature]:
    """One scale for both axes, so that the map keeps its shape."""
    lengths = [1.0, 1.0]
    if in_degrees:  # A degree of longitude shrinks towards the poles.
        latitude = 0 if name_words(columns[0].name).startswith("lat") else 1
        lengths[1 - latitude] = max(math.cos(math.radians(moments[latitude][0])), 0.01)
    spreads = [deviation * length for (_, deviation), length in zip(moments, lengths, strict=True)]
    common = math.hypot(*spreads) / math.sqrt(2) or 1.0
    return [
        Feature(column.name, mean, common / length)
        for column, (mean, _), length in zip(columns, moments, lengths, strict=True)
    ]


def _one_hot(values: Values, column: Column) -> list[Feature]:
    """A feature for each value. They stay at 0 and 1: standardised, a rare one would take over."""
    value = column.number if column.is_numeric else category_sql(values, column)
    key = value if column.is_numeric else f"lower({value})"
    levels = values.db.sql(
        f"SELECT min({value}) FROM parsed WHERE {value} IS NOT NULL"
        f" GROUP BY {key} ORDER BY {key} LIMIT {_MAX_CATEGORIES + 1}"
    ).fetchall()
    if len(levels) > _MAX_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has over {_MAX_CATEGORIES} different values, too many to "
            "treat as categories. Leave it out."
        )
    return [Feature(column.name, level=level) for (level,) in levels]
