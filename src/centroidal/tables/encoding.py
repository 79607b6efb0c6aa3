"""Applying a recipe to a table. Fitting and predicting both get their matrix here."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from centroidal.executors import memory
from centroidal.tables.notation import gap_sql
from centroidal.tables.reading import open_columns
from centroidal.tables.recipe import Feature, Recipe
from centroidal.tables.table import Table, counted, find_column, literal
from centroidal.tables.values import Column, Values

UNLABELLED = -1


@dataclass(frozen=True)
class Encoded:
    """The rows that have a value in at least one feature, with NaN for their gaps."""

    X: Any
    kept: np.ndarray  # For each row of the table, whether it is in X.
    rows_with_gaps: int = 0

    def spread(self, results: np.ndarray) -> np.ndarray:
        """One result for each row of the table: -1 or NaN where the row is not in X."""
        if len(results) == len(self.kept):
            return results
        filler = np.nan if results.dtype.kind == "f" else UNLABELLED
        full, used = memory.empty((len(self.kept), *results.shape[1:]), results.dtype), 0
        for rows in memory.slabs(len(full)):
            count = int(np.count_nonzero(self.kept[rows]))
            full[rows] = filler
            full[rows][self.kept[rows]] = results[used : used + count]
            used += count
        return full


def feature_sql(values: Values, feature: Feature) -> str:
    """SQL for a feature's value before scaling."""
    column = values.columns[find_column(values.table.names, feature.column)]
    if feature.level is None:
        return column.number
    if isinstance(feature.level, str):
        return f"lower({category_sql(values, column)}) = lower({literal(feature.level)})"
    return f"{column.number} = '{feature.level!r}'::DOUBLE"


def category_sql(values: Values, column: Column) -> str:
    return f"if({gap_sql(column.text, values.table.options.missing)}, NULL, {column.text})"


def scaled_blocks(values: Values, recipe: Recipe) -> Iterator[np.ndarray]:
    """Every row of the table as features, a block at a time."""
    expressions = [feature_sql(values, feature) for feature in recipe.features]
    return map(recipe.scale, values.blocks(expressions))


def encode(values: Values, recipe: Recipe) -> Encoded:
    X = memory.empty((values.n_rows, len(recipe.features)), np.float64)
    kept = memory.empty((values.n_rows,), bool)
    seen = stored = rows_with_gaps = 0
    for block in scaled_blocks(values, recipe):
        gaps = np.isnan(block).sum(axis=1, dtype=np.int32)
        has_value = gaps < block.shape[1]
        rows = block if has_value.all() else block[has_value]
        kept[seen : seen + len(block)] = has_value
        X[stored : stored + len(rows)] = rows
        seen, stored = seen + len(block), stored + len(rows)
        rows_with_gaps += int(np.count_nonzero(gaps[has_value]))
        memory.release()
    if not stored:
        raise ValueError("No row has a value in any of the model's columns.")
    if rows_with_gaps:
        values.table.notes.append(
            f"Placed {counted(rows_with_gaps, 'row')} with gaps by the remaining columns."
        )
    if stored < seen:
        values.table.notes.append(
            f"Gave no cluster to {counted(seen - stored, 'row')} with no value in the columns "
            f"used, starting at row {np.argmin(kept) + 1}."
        )
    return Encoded(X[:stored], kept, rows_with_gaps)


def parse_for(table: Table, recipe: Recipe) -> Values:
    """Parse new rows, with the recipe's columns found by name and read as they were in the fit."""
    missing = (*recipe.missing, *table.options.missing)
    table.options = dataclasses.replace(table.options, missing=missing)
    numbers, texts = set[int](), set[int]()
    for feature in recipe.features:
        index = find_column(table.names, feature.column)
        (texts if isinstance(feature.level, str) else numbers).add(index)
    values = Values(table, numbers, texts, unused=set(range(len(table.names))) - numbers)
    for index in sorted(numbers):
        values.refuse_strays(values.columns[index])
    for name in dict.fromkeys(f.column for f in recipe.features if f.level is not None):
        known = " OR ".join(feature_sql(values, f) for f in recipe.features if f.column == name)
        unknown, first = values.one("count(*), min(rowid)", f"NOT ({known})")
        if unknown:
            table.notes.append(
                f"Column {name!r} has a value that the model never saw in "
                f"{counted(unknown, 'row')}, starting at row {first + 1}: it matches no category."
            )
    return values


def encode_frame(frame: Any, recipe: Recipe) -> Encoded:
    """Encode a pandas or polars frame, or a dict of columns."""
    if not hasattr(frame, "columns") and not isinstance(frame, dict):
        raise ValueError(
            "This model finds its columns by name, so it needs a data frame or a dict of columns, "
            f"not a {type(frame).__name__}."
        )
    keys = list(getattr(frame, "columns", frame))
    names = [str(key) for key in keys]
    wanted = dict.fromkeys(feature.column for feature in recipe.features)
    columns = {name: _cells(frame[keys[find_column(names, name)]], name) for name in wanted}
    with open_columns(columns) as table:
        return encode(parse_for(table, recipe), recipe)


def _cells(series: Any, name: str) -> np.ndarray:
    cells = np.asarray(series)
    if cells.ndim != 1:
        raise ValueError(f"The name {name!r} must belong to exactly one column.")
    if cells.dtype.kind in "iuf":
        return cells.astype(np.float64 if cells.dtype.kind == "f" else np.int64)
    return np.array(["" if cell is None else str(cell) for cell in cells], dtype=object)
