"""What each cluster's rows hold, in the table's own terms. Each row counts once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from centroidal.tables.preparing import Preparation
from centroidal.tables.recipe import level_text
from centroidal.tables.table import Table
from centroidal.tables.values import Column

BLANK = "(blank)"

_CLUSTERED = "parsed POSITIONAL JOIN labels WHERE cluster >= 0"


@dataclass(frozen=True)
class Crosstab:
    column: str
    levels: list[str]
    counts: np.ndarray  # Levels by clusters

    @property
    def shares(self) -> np.ndarray:
        """The share of each cluster's rows that has each level."""
        return self.counts / np.maximum(self.counts.sum(axis=0), 1)

    @property
    def overall(self) -> np.ndarray:
        return self.counts.sum(axis=1) / self.counts.sum()


@dataclass(frozen=True)
class Measure:
    """A numeric column's statistics for each cluster, then for all of them."""

    column: str
    medians: np.ndarray
    means: np.ndarray
    total_shares: np.ndarray | None  # None where values of both signs make shares meaningless.


class Profiler:
    def __init__(self, preparation: Preparation, labels: np.ndarray, k: int) -> None:
        """`labels` has an entry for every row of the table."""
        self._preparation, self._k, self._db = preparation, k, preparation.values.db
        self._db.register("labels", {"cluster": labels})

    def crosstabs(self) -> list[Crosstab]:
        """The clusters against each column of categories or codes."""
        columns = [column for column in self._preparation.used if not column.is_numeric]
        columns += [entry.column for entry in self._preparation.left_out if entry.describes]
        return [self._crosstab(column) for column in columns]

    def measures(self) -> list[Measure]:
        """The statistics of each numeric column that was used, and of the weights."""
        columns = [*self._preparation.used, self._preparation.weight]
        return [self._measure(column) for column in columns if column and column.is_numeric]

    def _crosstab(self, column: Column) -> Crosstab:
        value = f"if(isinf({column.number}), NULL, {column.number})"
        value = value if column.is_numeric else column.text
        found = self._db.sql(
            f"SELECT {value} AS level, cluster, count(*) FROM {_CLUSTERED}"
            " GROUP BY ALL ORDER BY level NULLS LAST"
        ).fetchall()
        levels: dict[str, tuple[str, np.ndarray]] = {}  # Spellings that differ in case are one.
        for level, cluster, count in found:
            text = BLANK if level is None else level_text(level)
            levels.setdefault(text.lower(), (text, np.zeros(self._k, int)))[1][cluster] += count
        texts, counts = zip(*levels.values(), strict=True)
        return Crosstab(column.name, list(texts), np.array(counts))

    def _measure(self, column: Column) -> Measure:
        x = column.number
        found = self._db.sql(
            f"SELECT coalesce(cluster, {self._k}), median({x}), favg({x}), fsum({x})"
            f" FROM {_CLUSTERED} GROUP BY ROLLUP (cluster)"
        ).fetchall()
        medians, means, totals = statistics = np.full((3, self._k + 1), np.nan)
        for cluster, *row in found:
            statistics[:, cluster] = np.array(row, dtype=float)
        shares = totals / totals[-1] if column.low >= 0 and totals[-1] > 0 else None
        return Measure(column.name, medians, means, shares)


def profile_rows(
    sizes: np.ndarray, measures: Sequence[Measure], crosstabs: Sequence[Crosstab]
) -> list[list[Any]]:
    """The whole profile as one table, with a column for each cluster."""

    def row(column: str, statistic: str, figures: Any) -> list[Any]:
        cells = [None if np.isnan(figure) else float(f"{figure:.10g}") for figure in figures]
        return [column, statistic, *cells]

    rows: list[list[Any]] = [
        ["column", "statistic", *(f"cluster {number}" for number in range(len(sizes))), "all"],
        ["rows", "count", *sizes.tolist(), int(sizes.sum())],
        row("rows", "share", [*sizes / sizes.sum(), 1]),
    ]
    for measure in measures:
        rows.append(row(measure.column, "median", measure.medians))
        rows.append(row(measure.column, "mean", measure.means))
        if measure.total_shares is not None:
            rows.append(row(measure.column, "share of total", measure.total_shares))
    for tab in crosstabs:
        for level, shares, overall in zip(tab.levels, tab.shares, tab.overall, strict=True):
            rows.append(row(tab.column, f"share with {level}", [*shares, overall]))
    return rows


def fetch_rows(table: Table, positions: Sequence[int]) -> dict[int, tuple[str, ...]]:
    """The cells of a few rows, as written, by position."""
    found = table.db.sql(
        "SELECT position, coalesce(COLUMNS('^c[0-9]')::VARCHAR, '')"
        " FROM (SELECT row_number() OVER () - 1 AS position, * FROM cells)"
        f" WHERE position IN ({', '.join(map(str, positions))})"
    )
    return {row[0]: row[1:] for row in found.fetchall()}
