"""Writing a table back with each row's cluster and distance, and writing small tables."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from centroidal.executors import memory
from centroidal.files import atomic_path
from centroidal.tables.encoding import UNLABELLED
from centroidal.tables.notation import gap_sql, lossless_sql
from centroidal.tables.reading import file_format
from centroidal.tables.table import Table, literal
from centroidal.tables.values import Column

LABELLED_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx", ".npy")
SUMMARY_FORMATS = (".csv", ".tsv", ".xlsx")

_SHEET_ROWS = 1_048_575
_LABELLED = "cells POSITIONAL JOIN results"
_CLUSTER = f"nullif(cluster, {UNLABELLED})"


def check_room(path: Path, n_rows: int) -> None:
    if file_format(path) == ".xlsx" and n_rows > _SHEET_ROWS:
        raise ValueError(f"{n_rows:,} rows do not fit in a sheet. Write CSV or Parquet instead.")


def write_labelled(
    path: Path, table: Table, columns: Sequence[Column], labels: np.ndarray, distances: np.ndarray
) -> None:
    """Write every row, in order and unchanged, with its results.

    `columns` tells which text is numbers, for the formats that store numbers as such.
    """
    check_room(path, len(labels))
    written = [c for c in columns if table.hand_made and c.is_numeric and c.filled]
    table.db.register("results", {"cluster": labels, "distance": distances})
    added = _free_names(table)
    with atomic_path(path) as draft:
        if file_format(path) == ".xlsx":
            from centroidal.tables.workbook import write_workbook  # openpyxl is slow to import.

            rows = itertools.chain([_headers(table) + added], _sheet_rows(table, written))
            write_workbook(draft, "clusters", rows)
        elif file_format(path) == ".parquet":
            _write_parquet(draft, table, written, added)
        else:
            _write_delimited(draft, path, table, written, added)


def write_labels(path: Path, labels: np.ndarray) -> None:
    with atomic_path(path) as draft:
        memory.save(draft, labels)


def write_summary(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """Write a small table, header first."""
    with atomic_path(path) as draft:
        if file_format(path) == ".xlsx":
            from centroidal.tables.workbook import write_workbook

            write_workbook(draft, "profile", rows)
            return
        with draft.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, delimiter="\t" if file_format(path) == ".tsv" else ",")
            writer.writerows([_inert(cell) for cell in row] for row in rows)


def _inert(cell: Any) -> Any:
    """A cell that a spreadsheet will not take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _headers(table: Table) -> list[str]:
    return table.headers if any(table.headers) else table.names


def _free_names(table: Table) -> list[str]:
    """`cluster` and `distance`, numbered if the table has either already."""
    taken = {name.lower() for name in table.names}
    endings = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    ending = next(e for e in endings if not {f"cluster{e}", f"distance{e}"} & taken)
    if ending:
        table.notes.append(f"The new columns are named cluster{ending} and distance{ending}.")
    return [f"cluster{ending}", f"distance{ending}"]


def _write_delimited(
    draft: Path, path: Path, table: Table, written: list[Column], added: list[str]
) -> None:
    # A file with semicolons goes back to a spreadsheet that expects them.
    separator = "\t" if file_format(path) == ".tsv" else ";" if table.separator == ";" else ","
    distance = "distance"
    if separator != "," and any(column.decimal == "," for column in written):
        distance = "replace(distance::VARCHAR, '.', ',')"
    # The header goes in as a prefix, since DuckDB would rename blank and repeated names.
    special = {separator, '"', "\r", "\n"}
    names = _headers(table) + added
    header = separator.join(_quoted(name) if special & {*name} else name for name in names)
    selection = ", ".join([*(f"c{i}" for i in range(len(table.names))), _CLUSTER, distance])
    prefix = "\ufeff" * table.byte_order_mark + header + "\n"
    table.db.sql(
        f"""COPY (SELECT {selection} FROM {_LABELLED}) TO {literal(str(draft))} (FORMAT csv,
            HEADER false, DELIMITER '{separator}', PREFIX {literal(prefix)}, SUFFIX '\n',
            COMPRESSION {"gzip" if path.suffix.lower() == ".gz" else "none"}, USE_TMP_FILE false)"""
    )


def _write_parquet(draft: Path, table: Table, written: list[Column], added: list[str]) -> None:
    """Text that is all plain numbers and gaps becomes a numeric column. All else keeps its type."""
    cells = [f"c{index}" for index in range(len(table.names))]
    if written:
        numbers = [lossless_sql(f"c{c.index}", c.decimal or ".") for c in written]
        checks = ", ".join(
            f"bool_and({number} IS NOT NULL OR {gap_sql(f'c{column.index}', ())})"
            for column, number in zip(written, numbers, strict=True)
        )
        lossless = table.db.sql(f"SELECT {checks} FROM cells").fetchall()[0]
        for column, number, is_lossless in zip(written, numbers, lossless, strict=True):
            if is_lossless:
                is_integer = column.whole and max(-column.low, column.high) < 2**53
                cells[column.index] = f"({number})::{'BIGINT' if is_integer else 'DOUBLE'}"
    names = (table.names if table.hand_made else table.headers) + added
    selection = ", ".join(
        f"{value} AS {_quoted(name)}"
        for value, name in zip([*cells, _CLUSTER, "distance"], names, strict=True)
    )
    table.db.sql(
        f"COPY (SELECT {selection} FROM {_LABELLED}) TO {literal(str(draft))}"
        " (FORMAT parquet, USE_TMP_FILE false)"
    )


def _sheet_rows(table: Table, written: list[Column]) -> Iterator[Sequence[Any]]:
    """Each cell as a number or a date where a sheet can hold it exactly, and else as text."""
    if table.sheet_rows is not None:
        results = table.db.sql(f"SELECT {_CLUSTER}, distance FROM results").fetchall()
        yield from ([*row, *result] for row, result in zip(table.sheet_rows, results, strict=True))
        return

    decimals = {column.index: column.decimal or "." for column in written}

    def forms(index: int) -> str:
        if table.types[index] in ("DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP"):
            return f"c{index}, NULL"
        text = f"c{index}::VARCHAR"
        if index in decimals or table.stores_numbers(index):
            return f"{lossless_sql(text, decimals.get(index, '.'))}, {text}"
        return f"NULL, {text}"

    selection = ", ".join([*map(forms, range(len(table.names))), _CLUSTER, "distance"])
    rows = table.db.execute(f"SELECT {selection} FROM {_LABELLED}")
    while batch := rows.fetchmany(4096):
        for *pairs, cluster, distance in batch:
            both = zip(pairs[::2], pairs[1::2], strict=True)
            yield [*(text if typed is None else typed for typed, text in both), cluster, distance]


def _quoted(name: str) -> str:
    """A name in double quotes, as both SQL and CSV write it."""
    return '"' + name.replace('"', '""') + '"'
