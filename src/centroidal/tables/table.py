"""A table of unchanged cells, and how its columns are found by name."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import duckdb

_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. Whatever is None is found from its content."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None  # Counted from 1; 0 says that there is no header.
    decimal: str | None = None
    missing: tuple[str, ...] = ()


@dataclass
class Table:
    """The rows of one source, as the view `cells` of `db`.

    Its columns are c0, c1, ..., so that the user's names never reach a query.
    """

    db: "duckdb.DuckDBPyConnection"
    headers: list[str]  # As the source spells them: perhaps blank or repeated.
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)  # What reading assumed, for the user.
    separator: str | None = None
    byte_order_mark: bool = False  # Whether a CSV copy needs one for Excel to show its accents.
    hand_made: bool = False  # Whether it may hold rows of units, totals or footnotes.
    sheet_rows: list[list[Any]] | None = None  # A workbook's cells, with their types.

    @cached_property
    def names(self) -> list[str]:
        """A distinct, non-blank name for each column."""
        names: dict[str, str] = {}
        for place, header in enumerate(self.headers, 1):
            name = unicodedata.normalize("NFC", " ".join(header.split())) or f"column {place}"
            while name.lower() in names:
                name = f"{name} ({place})"
            names[name.lower()] = name
        return list(names.values())

    @cached_property
    def types(self) -> list[str]:
        return [str(kind) for kind in self.db.table("cells").types]

    def stores_numbers(self, index: int) -> bool:
        return bool(_NUMERIC_TYPE.fullmatch(self.types[index]))

    def row(self, position: int) -> list[str]:
        """The text of the row at `position`, counted from 0."""
        query = f"SELECT COLUMNS(*)::VARCHAR FROM cells LIMIT 1 OFFSET {position}"
        return [cell or "" for cell in self.db.sql(query).fetchall()[0]]


def find_column(names: Sequence[str], wanted: str) -> int:
    """The index of `wanted`, or else of the one name that differs only in case and spacing."""
    if wanted in names:
        return names.index(wanted)
    alike = [index for index, name in enumerate(names) if _folded(name) == _folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    if close := difflib.get_close_matches(wanted, names, n=1):
        raise ValueError(f"There is no column {wanted!r}. Did you mean {close[0]!r}?")
    raise ValueError(f"There is no column {wanted!r}. The columns are {listing(names)}.")


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", name).casefold())


def listing(items: Sequence[object], limit: int = 12) -> str:
    """The first few items, for a sentence."""
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out: a terminal would obey them."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
