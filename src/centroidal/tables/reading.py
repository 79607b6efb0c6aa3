"""Opening any supported source as a `Table`."""

import contextlib
import gzip
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from centroidal.executors import memory
from centroidal.tables.delimited import path_sql, read_delimited
from centroidal.tables.folders import PARQUET_FORMATS, joined, parts_of
from centroidal.tables.table import ReadOptions, Table, literal

STANDARD_INPUT = Path("-")
ARRAY_FORMATS = (".npy", ".npz")

_LEAST_MEMORY = 2**28  # For DuckDB's buffers
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".pdf", ".feather", ".sav", ".dta")


def file_format(path: Path) -> str:
    """The suffix that gives a file's format, in lower case and without any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_table(path: Path, options: ReadOptions | None = None) -> Iterator[Table]:
    """Open a file, or standard input for "-". A fault in it is raised as a ValueError."""
    options = options or ReadOptions()
    with _workspace() as (db, scratch), _explaining(path):
        yield _read(db, path, options, scratch)


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(_wrong_encoding(path, error.encoding)) from None
    except (zlib.error, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Copy it again.") from None
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        raise ValueError(_explain(path, str(error))) from None


@contextlib.contextmanager
def open_columns(
    columns: Mapping[str, np.ndarray],
) -> Iterator[Table]:
    """Open arrays of numbers or of strings as a table, without copying them."""
    with _workspace() as (db, _):
        db.register("cells", {f"c{index}": cells for index, cells in enumerate(columns.values())})
        yield Table(db, list(columns))


def open_array(path: Path) -> Any:
    """A matrix from a .npy file, mapped into memory, or a SciPy sparse one from a .npz file."""
    if file_format(path) == ".npz":
        from scipy import sparse

        try:
            return sparse.csr_array(sparse.load_npz(path))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise ValueError(
                f"{path} is not a sparse matrix. Write one with scipy.sparse.save_npz, "
                "or a dense array with numpy.save."
            ) from None
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers ({error}).") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {array.dtype} values in the shape {array.shape}. "
            "Save numbers, with a row for each item."
        )
    return array[:, np.newaxis] if array.ndim == 1 else array


@contextlib.contextmanager
def _workspace() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A database that spills into a folder of its own and never downloads anything."""
    with tempfile.TemporaryDirectory(prefix="centroidal-", dir=memory.scratch_folder()) as folder:
        settings = {"temp_directory": folder, "autoinstall_known_extensions": "false"}
        with duckdb.connect(config={**settings}) as db:
            db.sql("SET enable_progress_bar = false")
            # This one optimiser takes time quadratic in the number of columns.
            db.sql("SET disabled_optimizers = 'common_subexpressions'")
            db.sql(f"SET memory_limit = '{max(memory.budget() // 3, _LEAST_MEMORY)}B'")
            try:
                yield db, Path(folder)
            except duckdb.OutOfMemoryException as error:
                raise ValueError(f"{_first_line(error)}. Raise --memory, or free disk.") from None
            except duckdb.IOException as error:  # Such as a full disk
                raise OSError(_first_line(error)) from None


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0].partition("Error: ")[2]


def _read(db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions, scratch: Path) -> Table:
    if path.is_dir():
        return _read_folder(db, parts_of(path), options, scratch)
    suffix = file_format(path)
    if suffix in _UNREADABLE:
        raise ValueError(f"Cannot read {suffix} files. Save {path} as CSV, xlsx or Parquet.")
    if path == STANDARD_INPUT or not path.is_file():  # A pipe can be read only once.
        copy = scratch / f"piped{''.join(path.suffixes)}"
        source = contextlib.nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else None
        with source or path.open("rb") as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        path = copy
    if suffix in (".xlsx", ".xlsm"):
        from centroidal.tables.workbook import read_workbook  # openpyxl is slow to import.

        return read_workbook(db, path, options, scratch)
    if suffix in PARQUET_FORMATS:
        return _typed(db, f"read_parquet({path_sql(path)}, hive_partitioning = false)", options)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _typed(db, _json_sql(db, path), options)
    return read_delimited(db, path, options, scratch)


def _read_folder(
    db: duckdb.DuckDBPyConnection, parts: list[Path], options: ReadOptions, scratch: Path
) -> Table:
    if file_format(parts[0]) in PARQUET_FORMATS:
        # Without union_by_name, the first file's integer column would round the others' values.
        files = ", ".join(map(path_sql, parts))
        return _typed(db, f"read_parquet([{files}], union_by_name = true)", options)

    @contextlib.contextmanager
    def opened(part: Path) -> Iterator[Table]:
        try:
            with _explaining(part):
                yield read_delimited(db, part, options, scratch)
        except ValueError as error:
            raise ValueError(f"{part}: {error}") from None

    return joined(db, parts, opened)


def _typed(db: duckdb.DuckDBPyConnection, source: str, options: ReadOptions) -> Table:
    headers = db.sql(f"FROM {source}").columns
    aliases = ", ".join(f"c{index}" for index in range(len(headers)))
    db.sql(f"CREATE VIEW cells ({aliases}) AS FROM {source}")
    return Table(db, headers, options)


def _json_sql(db: duckdb.DuckDBPyConnection, path: Path) -> str:
    """Read numbers and booleans as such, and all else as written: dates are not reformatted."""
    source = f"{path_sql(path)}, records = true, hive_partitioning = false"
    try:
        found = db.sql(f"FROM read_json({source}, sample_size = -1, map_inference_threshold = -1)")
    except duckdb.BinderException:
        raise ValueError(f"{path.name} must hold one JSON object for each row.") from None
    # DuckDB renames the second of "t" and "T" to "T_1", and would find no such key below.
    folded = {name.lower() for name in found.columns}
    for name in found.columns:
        key = re.sub(r"_\d+$", "", name)
        if key.lower() in folded and key not in found.columns:
            count = f"SELECT count(*) FROM read_json_objects({path_sql(path)})"
            if db.sql(f"{count} WHERE {literal(key)} IN json_keys(json)").fetchall()[0][0]:
                raise ValueError(f"The key {key!r} differs from another only in case. Rename one.")
    columns = ", ".join(
        f"{literal(name)}: '{kind if kind.id in ('bigint', 'double', 'boolean') else 'VARCHAR'}'"
        for name, kind in zip(found.columns, found.types, strict=True)
    )
    return f"read_json({source}, columns = {{{columns}}})"


def _wrong_encoding(path: Path, encoding: str) -> str:
    return f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252."


def _explain(path: Path, message: str) -> str:
    """The line or two that matter in DuckDB's page-long account of a bad file."""
    if "Invalid unicode" in message:
        return _wrong_encoding(path, "utf-8")
    line = re.search(r"CSV Error on Line: (\d+)", message)
    widths = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message)
    if line and widths:
        return f"Line {line[1]} has {widths[2]} cells, but the header has {widths[1]}. Mend it."
    if line:
        return f"Line {line[1]} is not valid CSV. Check its quotation marks and its line end."
    return f"Cannot read {path}: {message.splitlines()[0].partition('Error: ')[2]}"
