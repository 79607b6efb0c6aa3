"""From a table and the user's wishes to a recipe."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from centroidal.tables.recipe import Recipe
from centroidal.tables.roles import LeftOut, default_measures, passed_over
from centroidal.tables.scaling import SCALES, fit_features
from centroidal.tables.table import Table, find_column, listing
from centroidal.tables.values import Column, Values


@dataclass(frozen=True)
class Wishes:
    """The user's overrides of the defaults, by column name."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    weights: str | None = None
    scale: str | None = None  # For every numeric column that `scales` does not name.
    scales: Mapping[str, str] = field(default_factory=dict)

    def with_defaults(self, columns: Sequence[str], scale: str) -> "Wishes":
        return replace(self, columns=self.columns or columns, scale=self.scale or scale)


@dataclass(frozen=True)
class Preparation:
    values: Values
    recipe: Recipe
    used: list[Column]
    treatments: dict[str, str]  # What was done to each used column, in words.
    left_out: list[LeftOut]
    weight: Column | None

    def weights(self) -> np.ndarray | None:
        """The weight of every row of the table."""
        if self.weight is None:
            return None
        return np.concatenate([block[:, 0] for block in self.values.blocks([self.weight.number])])


def prepare(table: Table, wishes: Wishes | None = None) -> Preparation:
    wishes = wishes or Wishes()
    named, excluded = _indices(table, wishes.columns), _indices(table, wishes.exclude)
    scales = {find_column(table.names, name): scale for name, scale in wishes.scales.items()}
    weighting = [find_column(table.names, wishes.weights)] if wishes.weights else []
    for scale in (wishes.scale, *scales.values()):
        if scale is not None and scale not in SCALES:
            raise ValueError(f"There is no scale {scale!r}. The scales are {listing([*SCALES])}.")

    as_numbers = [index for index, scale in scales.items() if scale != "categories"]
    unasked = set(range(len(table.names))) - {*named, *scales} if named else set()
    unused = {*unasked, *excluded} - {*weighting}
    values = Values(table, numbers=weighting + as_numbers, unused=unused)
    barred = dict.fromkeys(excluded, "excluded") | dict.fromkeys(weighting, "the weights")
    barred |= dict.fromkeys(_earlier_results(table) - {*named}, "from an earlier clustering")
    # Giving a column a scale asks for it, as naming it does.
    asked = [values.columns[i] for i in dict.fromkeys([*named, *scales]) if i not in barred]
    rest = [c for c in values.columns if c.index not in barred and c not in asked]
    if named:
        used, left_out = asked, [passed_over(values, column, "not asked for") for column in rest]
    else:
        measures, left_out = default_measures(values, rest)
        used = sorted(asked + measures, key=lambda column: column.index)
    left_out += [passed_over(values, values.columns[i], why) for i, why in barred.items()]
    left_out.sort(key=lambda entry: entry.column.index)
    _check_usable(values, used, left_out)

    weight = values.columns[weighting[0]] if weighting else None
    if weight:
        _check_weights(values, weight, used)
    if wishes.scale:
        scales = {column.index: wishes.scale for column in used} | scales
    features, treatments = fit_features(values, used, scales, weight.number if weight else "1")
    recipe = Recipe(tuple(features), table.options.missing)
    return Preparation(values, recipe, used, treatments, left_out, weight)


def _indices(table: Table, lists: Sequence[str]) -> list[int]:
    """The columns in lists such as "age,income". A name may itself hold a comma."""
    names = [
        name for item in lists for name in ([item] if item in table.names else item.split(","))
    ]
    return [find_column(table.names, name.strip()) for name in names]


def _earlier_results(table: Table) -> set[int]:
    width = len(table.names)
    found = re.fullmatch(r"cluster(_\d+)?,distance\1?", ",".join(table.names[-2:]))
    return {width - 2, width - 1} if found else set()


def _check_usable(values: Values, used: list[Column], left_out: list[LeftOut]) -> None:
    if not used:
        reasons = listing([f"{entry.column.name!r} ({entry.reason})" for entry in left_out], 6)
        raise ValueError(f"No column is left to cluster on: {reasons}. Name some with --columns.")
    for column in used:
        if not column.filled:
            raise ValueError(f"Column {column.name!r} is empty. Leave it out.")
        if column.is_numeric:
            values.refuse_strays(column, ", or leave the column out with --exclude")


def _check_weights(values: Values, weight: Column, used: list[Column]) -> None:
    values.refuse_strays(weight)
    in_use = " OR ".join(f"{c.number if c.is_numeric else c.text} IS NOT NULL" for c in used)
    (position,) = values.one("min(rowid)", f"({in_use}) AND coalesce({weight.number}, -1) < 0")
    if position is not None:
        raise ValueError(
            f"A weight must be a number, 0 or more, but row {position + 1} of {weight.name!r} "
            f"holds {values.table.row(position)[weight.index]!r}."
        )
