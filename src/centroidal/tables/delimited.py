"""CSV and its kin, as a view of text cells."""

import codecs
import csv
import glob
import gzip
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import chardet
import duckdb

from centroidal.tables.layout import Layout, Row, find_layout
from centroidal.tables.notation import is_gap, is_number
from centroidal.tables.table import ReadOptions, Table, counted, literal

_HEAD_BYTES = 1 << 21
_LINE_BYTES = 1 << 23
# A few accents cannot tell the other legacy encodings apart: those are named by the user.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = "\t;|,"  # On a tie the first wins: a comma may be a decimal mark.


def read_delimited(
    db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions, scratch: Path
) -> Table:
    """DuckDB reads a regular UTF-8 file in place, and any other from a tidied copy."""
    with path.open("rb") as raw:
        compressed = raw.read(2) == b"\x1f\x8b"  # Standard input has no suffix to go by.
    opener: Any = gzip.open if compressed else open
    with opener(path, "rb") as stream:
        start = stream.read(_HEAD_BYTES)
    guess = chardet.detect(start, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)
    encoding = codecs.lookup(options.encoding or guess["encoding"] or "utf-8").name
    encoding = "utf-8" if encoding == "ascii" else encoding

    with opener(path, "rt", encoding=encoding, newline="") as stream:
        head = stream.readlines(_HEAD_BYTES)
        separator = options.separator or _separator(head[:200])
        rows = list(_split(head, separator, strict=False))
        layout = find_layout(rows, options.header_row)
        regular = (
            encoding in ("utf-8", "utf-8-sig")
            and separator != " "
            and not isinstance(stream.newlines, tuple)
            and layout.start <= 1
            and all(len(row) == len(layout.headers) for row in rows)
        )
        if regular:
            dialect = f"delim = {literal(separator)}, header = {layout.start > 0}"
            dialect += f", compression = '{'gzip' if compressed else 'none'}'"
            _create_view(db, path, len(layout.headers), dialect)
        else:
            load_rows(db, _split(itertools.chain(head, stream), separator), layout, scratch)
    if encoding == "cp1252" and not options.encoding:
        layout.notes.append("Read the text as Windows-1252. --encoding overrides that.")
    return Table(
        db,
        layout.headers,
        options,
        layout.notes,
        separator=separator,
        byte_order_mark=encoding != "utf-8",
        hand_made=True,
    )


def load_rows(
    db: duckdb.DuckDBPyConnection, rows: Iterable[Row], layout: Layout, scratch: Path
) -> None:
    """Make the rows under the header the view `cells`, each as wide as the header."""
    width, short = len(layout.headers), []
    copy = scratch / "tidy.csv"
    with copy.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
        for line, row in itertools.islice(enumerate(rows, 1), layout.start, None):
            if any(cell.strip() for cell in row[width:]):
                raise ValueError(
                    f"Line {line} has {len(row)} cells, but the header has {width}. "
                    "Quote any cell that holds the separator, or name the extra column."
                )
            if len(row) < width:
                if not "".join(row).strip():
                    continue  # An empty line is not a row.
                short.append(line)
            writer.writerow([*row[:width], *[""] * (width - len(row))])
    if short:
        layout.notes.append(
            f"Filled out {counted(len(short), 'short row')} with blanks, from line {short[0]}."
        )
    _create_view(db, copy, width, r"delim = ',', header = false, new_line = '\r\n'")


def _create_view(db: duckdb.DuckDBPyConnection, path: Path, width: int, dialect: str) -> None:
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    db.sql(
        f"""CREATE VIEW cells AS FROM read_csv({path_sql(path)}, columns = {{{columns}}},
            {dialect}, auto_detect = false, quote = '"', escape = '"', hive_partitioning = false,
            max_line_size = {_LINE_BYTES}, buffer_size = {_LINE_BYTES})"""
    )


def path_sql(path: Path) -> str:
    """A path that DuckDB takes for one local file, never for a pattern or an address."""
    return literal(glob.escape(str(path.absolute())))


def _split(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(_LINE_BYTES)
    aligned = separator == " "  # Columns of text lined up with runs of spaces.
    lines = map(str.strip, lines) if aligned else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=aligned, strict=strict)
    complete = 0
    try:
        for row in reader:
            complete = reader.line_num
            yield row
    except csv.Error as error:
        raise ValueError(
            f"Line {complete + 1} is not valid CSV ({error}). Check its quotation marks."
        ) from None


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in _split(lines, separator, strict=False) if row)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return count if width > 1 else 0

    name, *cells = [line for line in lines if not is_gap(line)] or [""]
    if "," not in name and "," in "".join(cells) and all(map(is_number, cells)):
        return ";"  # One column under one name: its commas are within its numbers.
    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","
