"""A folder of Parquet or CSV files, as one table."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import duckdb

from centroidal.tables.table import Table, listing

PARQUET_FORMATS = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


def parts_of(folder: Path) -> list[Path]:
    """Its files of one kind, at any depth, with part-2 before part-10."""
    visible = [
        path
        for path in folder.rglob("*")
        # Writers mark their unfinished files and their bookkeeping so.
        if not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    parquet, delimited = (
        [path for path in visible if path.name.lower().endswith(endings)]
        for endings in (PARQUET_FORMATS, _DELIMITED)
    )
    if bool(parquet) == bool(delimited):
        found = "both Parquet and" if parquet else "neither Parquet nor"
        raise ValueError(f"The folder {folder} holds {found} CSV files. It needs one kind.")
    return sorted(parquet or delimited, key=_natural)


def _natural(path: Path) -> list[str | int]:
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"(\d+)", str(path)))]


def joined(
    db: duckdb.DuckDBPyConnection,
    parts: list[Path],
    opened: Callable[[Path], AbstractContextManager[Table]],
) -> Table:
    """The rows of each part in turn. An opened part is the view `cells`."""
    first: Table | None = None
    for part in parts:
        with opened(part) as table:
            if first is None:
                first = table
                db.sql("CREATE TABLE parts AS FROM cells")
            elif table.headers == first.headers:
                first.notes += [f"{part.name}: {note}" for note in table.notes]
                db.sql("INSERT INTO parts FROM cells")
            else:
                raise ValueError(
                    f"Its columns are {listing(table.headers)}, "
                    f"but those of {parts[0].name} are {listing(first.headers)}."
                )
            db.sql("DROP VIEW cells")
    assert first
    db.sql("CREATE VIEW cells AS FROM parts")
    return first
