"""Where the table starts in a sheet or a text file that a person laid out."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from centroidal.tables.notation import is_gap, is_number
from centroidal.tables.table import counted

Row = Sequence[str]

_ROWS_EXAMINED = 60


@dataclass(frozen=True)
class Layout:
    headers: list[str]
    start: int  # How many rows precede the first one under the header.
    notes: list[str]


def find_layout(rows: Sequence[Row], header_row: int | None) -> Layout:
    """Tell titles, the header and the data apart in the first rows of a source."""
    rows = rows[: _ROWS_EXAMINED + (header_row or 0)]
    filled = [index for index, row in enumerate(rows) if _fill(row)]
    if not filled:
        raise ValueError("The table is empty.")
    if header_row is None:
        top, is_header = _top_of_table(rows, filled)
    elif header_row > len(rows):
        raise ValueError(f"--header-row is {header_row}, but there are only {len(rows)} rows.")
    else:
        top, is_header = (header_row - 1, True) if header_row else (filled[0], False)

    notes = []
    if titles := [" ".join(rows[index]).strip() for index in filled if index < top]:
        notes.append(
            f"Skipped {counted(len(titles), 'line')} above the table, from {titles[0][:60]!r}. "
            "--header-row overrides that."
        )
    if is_header:
        return Layout(list(rows[top]), top + 1, notes)
    if header_row is None:
        notes.append("Found no header, so the columns are numbered. --header-row overrides that.")
    return Layout([""] * max(map(len, rows[top:])), top, notes)


def _top_of_table(rows: Sequence[Row], filled: list[int]) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    usual_fill = statistics.median(_fill(rows[index]) for index in filled)
    full = [index for index in filled if _fill(rows[index]) > usual_fill / 2]
    columns = itertools.zip_longest(*(rows[index] for index in full), fillvalue="")
    numeric = [place for place, cells in enumerate(columns) if _mostly_numbers(cells)]

    def measures(index: int) -> list[str]:
        return [rows[index][place] for place in numeric if place < len(rows[index])]

    first = next((index for index in full if _mostly_numbers(measures(index))), None)
    if first is None:
        return full[0], True
    if above := [index for index in full if index < first]:
        # A row of group names or of units has blanks that the header lacks, and a blank row
        # sets a title apart.
        block = max((index for index in range(above[-1]) if index not in filled), default=-1)
        return max((i for i in above if i > block), key=lambda i: _fill(rows[i])), True
    if _are_names(measures(first)):
        return first, True
    # A first row with gaps, or a header with blanks, is still as wide as the table.
    while first - 1 in filled and any(map(is_number, measures(first - 1))):
        first -= 1
    return first, False


def _are_names(cells: list[str]) -> bool:
    """Whether cells above numeric columns name them: with a word, as years, or as 0, 1, 2."""
    cells = [cell.strip() for cell in cells if not is_gap(cell)]
    if not all(map(is_number, cells)):
        return True
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = list(map(int, cells))
    years = all(1900 <= a < b <= 2100 for a, b in itertools.pairwise(numbers))
    return years or numbers == list(range(len(numbers)))


def _mostly_numbers(cells: Row) -> bool:
    written = [cell for cell in cells if not is_gap(cell)]
    return 0 < len(written) <= 2 * sum(map(is_number, written))


def _fill(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)
