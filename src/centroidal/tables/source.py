"""One input, whether a table or an array, as rows to cluster and as a table to give back."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from centroidal.tables.encoding import Encoded, encode, parse_for
from centroidal.tables.preparing import Preparation, Wishes, prepare
from centroidal.tables.reading import (
    ARRAY_FORMATS,
    STANDARD_INPUT,
    file_format,
    open_array,
    open_columns,
    open_table,
)
from centroidal.tables.recipe import Recipe
from centroidal.tables.table import ReadOptions, Table
from centroidal.tables.values import Column
from centroidal.tables.writing import write_labelled, write_labels


@dataclass
class Source:
    """An opened input. An array is used as it is, and becomes a table only when one is needed."""

    name: str
    _resources: contextlib.ExitStack
    array: Any = None
    _table: Table | None = None
    preparation: Preparation | None = None
    _parsed: list[Column] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return self._table.notes if self._table else []

    @property
    def is_sparse(self) -> bool:
        return self.array is not None and not isinstance(self.array, np.ndarray)

    @cached_property
    def names(self) -> list[str]:
        if self.array is None:
            return self.table.names
        return [f"x{index}" for index in range(self.array.shape[1])]

    @property
    def table(self) -> Table:
        if self._table is None:
            if self.is_sparse:  # Too wide to write out: its rows are known by their number.
                columns = {"row": np.arange(self.array.shape[0])}
            else:
                known = self.array.dtype.isnative and self.array.dtype != np.float16
                array = np.asarray(self.array, dtype=None if known else np.float64)
                columns = dict(zip(self.names, array.T, strict=True))
            self._table = self._resources.enter_context(open_columns(columns))
        return self._table

    def prepare(self, wishes: Wishes) -> Encoded:
        """Fit a recipe, unless this is an array and nothing is asked for, and apply it."""
        if self.array is not None and wishes == Wishes():
            return self._as_it_is()
        self.preparation = self.survey(wishes)
        self._parsed = self.preparation.values.columns
        return encode(self.preparation.values, self.preparation.recipe)

    def survey(self, wishes: Wishes) -> Preparation:
        if self.array is not None:
            self.need_dense("have its columns chosen, scaled or profiled")
            wishes = wishes.with_defaults(columns=self.names, scale="none")
        return prepare(self.table, wishes)

    @cached_property
    def recipe(self) -> Recipe:
        return self.preparation.recipe if self.preparation else Recipe.unchanged(self.names)

    def weights(self, rows: Encoded) -> np.ndarray | None:
        weights = self.preparation.weights() if self.preparation else None
        return None if weights is None else weights[rows.kept]

    def apply(self, recipe: Recipe | None) -> Encoded:
        """The rows as a fitted model sees them: without a recipe, every column as it is."""
        if recipe is None and self.array is not None:
            return self._as_it_is()
        self.need_dense("be read by a model that finds its columns by name")
        recipe = recipe or Recipe.unchanged(self.names)
        values = parse_for(self.table, recipe)
        self._parsed = values.columns
        return encode(values, recipe)

    def write(self, path: Path, labels: np.ndarray, distances: Callable[[], np.ndarray]) -> None:
        """`distances` is called only for a format that holds them."""
        if file_format(path) == ".npy":
            write_labels(path, labels)
        else:
            write_labelled(path, self.table, self._parsed, labels, distances())

    def _as_it_is(self) -> Encoded:
        return Encoded(self.array, np.broadcast_to(True, self.array.shape[0]))

    def need_dense(self, purpose: str) -> None:
        if self.is_sparse:
            raise ValueError(f"{self.name} is a sparse matrix, which cannot {purpose}.")


@contextlib.contextmanager
def open_source(path: Path, options: ReadOptions | None = None) -> Iterator[Source]:
    name = "standard input" if path == STANDARD_INPUT else path.name
    with contextlib.ExitStack() as resources:
        if file_format(path) in ARRAY_FORMATS:
            yield Source(name, resources, array=open_array(path))
        else:
            yield Source(name, resources, _table=resources.enter_context(open_table(path, options)))
