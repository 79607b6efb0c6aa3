"""A table's cells, parsed once into numbers and trimmed text that later passes read."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from centroidal.tables import notation
from centroidal.tables.subtotals import SUM_TERMS, find_subtotals
from centroidal.tables.table import Table, counted, listing

_SAMPLE_CELLS = 50_000  # Enough of the first rows to tell numbers from text.
_BLOCK_CELLS = 1 << 21
_WIDE = 200  # Columns
_FOOT_ROWS = 5
_LABEL_COLUMNS = 4  # A subtotal is named, or left blank, in one of the first columns.
_TOTAL_LABEL = r"(?i)^(sub[- ]?)?totals?\b|\b(sub-?)?totals?:?$"
_SUMMARY_WORD = re.compile(r"(grand |sub-?)?totals?|sum(me)?|gesamt|average|mean|median", re.I)


@dataclass(eq=False)
class Column:
    """One column of the table `parsed`, and what one pass over it found."""

    index: int
    name: str
    sample: list[str]  # Its first cells, as written.
    decimal: str | None = None  # None for a column that is not read as numbers.
    has_text: bool = True
    filled: int = 0  # Cells that are not gaps.
    strays: int = 0  # Those among them that are not finite numbers.
    nonzero: int = 0
    low: float = 0.0
    high: float = 0.0
    total: float = 0.0
    whole: bool = False

    def absorb(self, x: np.ndarray) -> None:
        """Take account of a block of values."""
        finite = np.isfinite(x)
        if not finite.all():
            strays = int(np.count_nonzero(np.isinf(x)))
            self.strays, self.filled, x = self.strays + strays, self.filled + strays, x[finite]
        if len(x):
            self.filled += len(x)
            self.nonzero += int(np.count_nonzero(x))
            self.low, self.high = min(self.low, float(x.min())), max(self.high, float(x.max()))
            self.total += float(x.sum())
            self.whole = self.whole and bool((x == np.floor(x)).all())

    @property
    def is_numeric(self) -> bool:
        return self.decimal is not None and (not self.has_text or self.strays <= self.filled / 2)

    @property
    def number(self) -> str:
        """SQL for the value: NULL for a gap, infinity for a stray word."""
        return f"n{self.index}"

    @property
    def text(self) -> str:
        return f"t{self.index}"


class Values:
    """The table `parsed`, whose `rowid` is a row's position among the cells.

    Rows of units, totals and footnotes keep their place in it, but hold nothing.
    """

    def __init__(
        self,
        table: Table,
        numbers: Collection[int] = (),
        texts: Collection[int] = (),
        unused: Collection[int] = (),
    ) -> None:
        """Parse `table`. `numbers` and `texts` are columns to read as such, whatever they hold.

        Doubt about how to read an `unused` column stops nothing.
        """
        self.table, self.db = table, table.db
        self.columns = _read_sample(table, numbers, texts, unused)
        self._parse()
        (self.n_rows,) = self.one("count(*)")
        self._measure()
        if table.hand_made and self._set_aside_remarks():
            self._measure()
        if table.hand_made and self._set_aside_subtotals():
            self._measure()

    def one(self, selection: str, where: str = "true") -> tuple:
        return self.db.sql(f"SELECT {selection} FROM parsed WHERE {where}").fetchall()[0]

    def matrix(self, expressions: Sequence[str], where: str) -> np.ndarray:
        """The value of each expression in the chosen rows, with NaN for NULL."""
        selection = ", ".join(
            f"coalesce(({sql})::DOUBLE, 'nan'::DOUBLE) AS v{i}" for i, sql in enumerate(expressions)
        )
        # Unlike `sql`, `execute` binds the query only once, which counts with many columns.
        columns = self.db.execute(f"SELECT {selection} FROM parsed WHERE {where}").fetchnumpy()
        return np.array(list(columns.values())).T

    def blocks(self, expressions: Sequence[str]) -> Iterator[np.ndarray]:
        """`matrix` for all rows, in order and a block at a time."""
        size = max(_BLOCK_CELLS // len(expressions), 2048)
        for start in range(0, self.n_rows, size):
            yield self.matrix(expressions, f"rowid >= {start} AND rowid < {start + size}")

    def sample(self, expressions: Sequence[str]) -> np.ndarray:
        """`matrix` for a block's worth of rows from all over the table, the same on every run."""
        stride = 1 + self.n_rows // max(_BLOCK_CELLS // len(expressions), 10_000)
        return self.matrix(expressions, f"hash(rowid) % {stride} = 0")

    def first_stray(self, column: Column) -> str:
        """Where a numeric column first holds something else, and what."""
        (position,) = self.one("min(rowid)", f"isinf({column.number})")
        cell = self.table.row(position)[column.index]
        return f"row {position + 1} holds {cell[:60]!r}"

    def refuse_strays(self, column: Column, other_mend: str = "") -> None:
        if column.strays:
            more = f" (the first of {column.strays:,} such cells)" if column.strays > 1 else ""
            raise ValueError(
                f"Column {column.name!r} should hold numbers, but {self.first_stray(column)}{more}."
                f" Correct it, or make it a gap with --missing{other_mend}."
            )

    def _parse(self) -> None:
        missing = self.table.options.missing
        parsed, cleaned = [], []
        listed: dict[str, list[str]] = {}  # Cells that are parsed together, by decimal mark
        for column in self.columns:
            cell, text = f"c{column.index}", f"c{column.index}::VARCHAR"
            stored = self.table.stores_numbers(column.index) and not missing
            if column.decimal is not None and not stored and len(self.columns) > _WIDE:
                # Planning the long expression once for each column would outlast the parsing.
                cells = listed.setdefault(column.decimal, [])
                cells.append(text)
                value = f'"list{column.decimal}"[{len(cells)}]'
                cleaned.append(f"nullif({value}, 'nan'::DOUBLE) AS {column.number}")
            elif column.decimal is not None:
                value = cell if stored else notation.number_sql(text, column.decimal, missing)
                parsed.append(f"({value})::DOUBLE AS {column.number}")
                cleaned.append(f"nullif({column.number}, 'nan'::DOUBLE) AS {column.number}")
            if column.has_text:
                parsed.append(f"nfc_normalize(trim({text})) AS {column.text}")
                cleaned.append(f"nullif({column.text}, '') AS {column.text}")
        for mark, cells in listed.items():
            value = notation.number_sql("cell", mark, missing)
            parsed.append(
                f'list_transform([{", ".join(cells)}], lambda cell: {value}) AS "list{mark}"'
            )
        self.db.sql(
            f"CREATE OR REPLACE TABLE parsed AS SELECT {', '.join(cleaned)}"
            f" FROM (SELECT {', '.join(parsed)} FROM cells)"
        )

    def _measure(self) -> None:
        for column in self.columns:
            column.filled = column.strays = column.nonzero = 0
            column.low, column.high, column.total, column.whole = np.inf, -np.inf, 0.0, True
        numbers = [c.number if c.decimal else f"length({c.text})" for c in self.columns]
        for block in self.blocks(numbers):
            for column, x in zip(self.columns, block.T, strict=True):
                column.absorb(x)

    def _set_aside_remarks(self) -> bool:
        """Empty the rows that comment on the data: units at the top, totals and notes below."""
        numeric = [column for column in self.columns if column.is_numeric and column.filled]
        if not numeric or self.n_rows < 4:
            return False
        any_value = " OR ".join(f"{name} IS NOT NULL" for name in self.db.table("parsed").columns)
        query = f"SELECT rowid FROM parsed WHERE {any_value} ORDER BY rowid DESC LIMIT {_FOOT_ROWS}"
        foot = [position for (position,) in self.db.sql(query).fetchall()]
        remarks = self._set_aside(0, numeric, in_foot=False)
        for position in foot:
            if not self._set_aside(position, numeric, in_foot=True):
                break
            remarks = True
        return remarks

    def _set_aside(self, position: int, numeric: list[Column], in_foot: bool) -> bool:
        row = self.matrix([column.number for column in numeric], f"rowid = {position}")[0]
        if not np.isfinite(row).any():
            if not np.isinf(row).any():
                return in_foot  # Gaps alone do no harm, but totals may lie above them.
            kind = "a remark"
        elif in_foot and (self._is_sum(row, numeric) or self._is_called_total(position, row)):
            kind = "totals"
        else:
            return False
        cells = [cell for cell in self.table.row(position) if cell.strip()]
        self.table.notes.append(
            f"Row {position + 1} holds {kind}, not data ({', '.join(cells)[:50]!r}): "
            "it gets no cluster."
        )
        self._empty([position])
        return True

    def _empty(self, positions: list[int]) -> None:
        blanks = ", ".join(f"{name} = NULL" for name in self.db.table("parsed").columns)
        self.db.sql(f"UPDATE parsed SET {blanks} WHERE rowid IN (SELECT unnest({positions}))")

    def _set_aside_subtotals(self) -> bool:
        """Empty the rows that sum a group of others. A table laid out so is never a huge one."""
        numbers = [column.number for column in self.columns if column.is_numeric]
        if not numbers or self.n_rows * len(numbers) > _BLOCK_CELLS:
            return False
        first = self.columns[:_LABEL_COLUMNS]
        names = [f"regexp_matches({c.text}, '{_TOTAL_LABEL}')" for c in first if c.has_text]
        marks = [" OR ".join(names) or "false"]
        marks += [
            f"NOT isfinite({c.number})" if c.is_numeric else f"{c.text} IS NULL" for c in first
        ]
        named, *blank = self.matrix(marks, "true").T
        marked = [
            named == 1,
            *(rows != 0 for rows in blank),
        ]  # A gap in a numeric column gives NaN.
        if not np.any(marked):
            return False
        X = np.nan_to_num(self.matrix(numbers, "true"), posinf=0, neginf=0)
        marked = [rows & X.any(axis=1) for rows in marked]
        found = [find_subtotals(X, rows, rows is marked[0]) for rows in marked if rows.any()]
        totals = sorted({int(position) for positions in found for position in positions})
        if totals:
            self._empty(totals)
            self.table.notes.append(f"Found subtotals, which get no cluster, in {_rows(totals)}.")
        if doubtful := np.setdiff1d(np.flatnonzero(marked[0]), totals).tolist():
            self.table.notes.append(
                f"Kept {_rows(doubtful)} as data: named like a total, but not a sum of other rows."
            )
        return bool(totals)

    def _is_sum(self, row: np.ndarray, numeric: list[Column]) -> bool:
        """Whether most of a row's numbers are the sums of all the others in their columns."""
        matches = np.isclose(2 * row, [c.total for c in numeric], rtol=1e-4, atol=0)
        matches &= np.array([c.nonzero for c in numeric]) > SUM_TERMS
        written = np.isfinite(row) & (row != 0)
        return bool(written.any() and matches[written].mean() >= 0.5)

    def _is_called_total(self, position: int, row: np.ndarray) -> bool:
        """Whether a row opens with a word such as Total, which no other row has in that place."""
        first = self.columns[0]
        if first.has_text:
            (label,) = self.one(first.text, f"rowid = {position}")
        else:
            label = self.table.row(position)[0] if np.isinf(row[0]) else None
        if not label or not _SUMMARY_WORD.fullmatch(label.strip(" :")):
            return False
        return first.sample[:position].count(label) == 0


def _rows(positions: Sequence[int]) -> str:
    return f"row{'s' * (len(positions) > 1)} {listing([at + 1 for at in positions], 6)}"


def _read_sample(
    table: Table, numbers: Collection[int], texts: Collection[int], unused: Collection[int]
) -> list[Column]:
    """Tell from the first rows which columns hold numbers, and with which decimal mark."""
    limit = max(_SAMPLE_CELLS // len(table.names), 100)
    rows = table.db.sql(f"SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM cells LIMIT {limit}")
    samples = [list(cells) for cells in zip(*rows.fetchall(), strict=True)]
    if not samples:
        raise ValueError("The table has a header but no rows.")
    columns = [Column(index, name, samples[index]) for index, name in enumerate(table.names)]

    written_numbers = []
    for column in columns:
        written = [c for c in column.sample if not notation.is_gap(c, table.options.missing)]
        count = sum(map(notation.is_number, written))
        if table.stores_numbers(column.index):
            column.decimal, column.has_text = ".", False
        elif column.index in numbers or 2 * count >= len(written):
            # A column that starts with gaps alone is read both ways, until its cells decide.
            column.has_text = not written and column.index not in numbers
            written_numbers.append(column)
        column.has_text |= column.index in texts
    _find_decimals(table, written_numbers, unused)
    for column in written_numbers:
        if column.index not in unused and (mixed := notation.mixed_units(column.sample)):
            table.notes.append(
                f"Column {column.name!r} mixes {mixed[0]!r} and {mixed[1]!r}. Check its units: "
                "no currency is converted, and 1% is 0.01."
            )
    return columns


def _find_decimals(table: Table, columns: list[Column], unused: Collection[int]) -> None:
    """Each column's mark is the user's, or else the one that it or its neighbours prove."""
    written = []
    for column in columns:
        cells = (row[column.index] for row in table.sheet_rows or ())
        if any(isinstance(cell, float) for cell in cells):
            column.decimal = "."  # A workbook's true numbers, as Python spells them.
        else:
            written.append(column)
    evident = [notation.evident_decimal(column.sample) for column in written]
    proven = set(evident) - {None}
    shared = proven.pop() if len(proven) == 1 else None
    for column, own in zip(written, evident, strict=True):
        try:
            column.decimal = (
                table.options.decimal
                or own
                or shared
                or notation.customary_decimal(column.name, column.sample, table.separator)
            )
        except ValueError:
            if column.index not in unused:
                raise
            column.has_text = True
    if commas := sum(c.decimal == "," and "," in "".join(c.sample) for c in written):
        table.notes.append(f"Read the comma as the decimal mark in {counted(commas, 'column')}.")
