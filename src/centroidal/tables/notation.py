"""How people write numbers and gaps: recognised in Python on a sample, parsed in SQL."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from centroidal.tables.table import literal

GAP_WORDS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "-", "–", "—", "?", ".")

_SPACE = " \u00a0\u202f"
_CURRENCY = "$€£¥₹"


def _pattern(decimal: str) -> str:
    """A number with this decimal mark, in the syntax that Python and DuckDB share."""
    group = f"[{',' if decimal == '.' else '.'}'’{_SPACE}]"
    whole = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]+"
    digits = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    before, after = f"[{_CURRENCY}][{_SPACE}]*", f"(?:[{_SPACE}]?[{_CURRENCY}%])?"
    size = f"(?:{before})?{digits}{after}"
    # Accountants write a negative amount in brackets, and some ledgers put the minus last.
    negative = rf"{before}[-−]{digits}|{before}\({digits}\)|\({size}\)|{size}-"
    zero = f"{before}-|-[{_SPACE}]*[{_CURRENCY}]"  # As a spreadsheet's accounting format shows it
    return rf"\s*(?:[-+−]?{size}|{negative}|{zero})\s*"


_NUMBER = {mark: re.compile(_pattern(mark)) for mark in ".,"}


def is_number(text: str) -> bool:
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def is_gap(text: str, extra: Sequence[str] = ()) -> bool:
    return text.strip().lower() in (_gap_words(extra) if extra else GAP_WORDS)


def _gap_words(extra: Sequence[str]) -> tuple[str, ...]:
    return (*GAP_WORDS, *(word.strip().lower() for word in extra))


def evident_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells prove: 1,5 and 1.234,5 prove a comma, 1,234 nothing."""
    votes: Counter[str] = Counter()
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            votes.update(marks if len(marks) == 1 else ())
    return votes.most_common(1)[0][0] if votes else None


def mixed_units(cells: Sequence[str]) -> tuple[str, str] | None:
    """Two cells that seem to be in different units: $5 and €5, or 5% and 5."""
    if not re.search(f"[{_CURRENCY}%]", "".join(cells)):
        return None
    examples = {
        re.sub(f"[^{_CURRENCY}%]", "", cell): cell
        for cell in reversed(cells)
        if is_number(cell) and re.search("[1-9]", cell)
    }
    if "%" not in examples:
        examples.pop("", None)  # A currency is often written only once.
    found = sorted(examples.values(), key=cells.index)
    return (found[0], found[1]) if len(found) > 1 else None


def customary_decimal(name: str, cells: Sequence[str], separator: str | None) -> str:
    """The decimal mark of a column whose file proves none. Refuses where custom leaves doubt."""
    marked = [cell for cell in cells if ("." in cell or "," in cell) and is_number(cell)]
    if not marked:
        return "," if separator == ";" else "."
    if "," in marked[0]:
        settled = separator == ","
    else:  # Three decimals or none, time after time, is how thousands look.
        bare = sum(cell.strip().isdigit() for cell in cells)
        settled = separator != ";" and (len(marked) < 20 or bare < len(marked) / 100)
    if not settled:
        raise ValueError(
            f"Row {cells.index(marked[0]) + 1} of column {name!r} holds {marked[0]!r}, which may "
            "have decimals or thousands. Name the decimal mark: --decimal point or --decimal comma."
        )
    return "."


def number_sql(cell: str, decimal: str, extra_gaps: Sequence[str]) -> str:
    """SQL for a text cell's value: NULL or NaN for a gap, and infinity for any other word."""
    if decimal == ".":
        plain = f"try_cast({cell} AS DOUBLE)"
    else:
        plain = f"if(contains({cell}, '.'), NULL, try_cast(replace({cell}, ',', '.') AS DOUBLE))"
    bare = f"trim(regexp_replace({cell}, '[^-0-9eE{decimal}]', '', 'g'), '-')"
    ornate = (
        f"('0' || replace({bare}, ',', '.'))::DOUBLE / if(contains({cell}, '%'), 100, 1)"
        f" * if(regexp_matches({cell}, '[(−]|(^|[^eE])-'), -1, 1)"
    )
    value = (
        f"coalesce({plain}, CASE WHEN {gap_sql(cell, ())} THEN NULL"
        f" WHEN regexp_full_match({cell}, {literal(_pattern(decimal))}) THEN {ornate}"
        " ELSE 'inf'::DOUBLE END)"
    )
    # The user's own gap words may be numbers, such as -999, which -999.0 equals.
    if codes := [literal(word) for word in extra_gaps if _NUMBER[decimal].fullmatch(word)]:
        numbers = ", ".join(number_sql(code, decimal, ()) for code in codes)
        value = f"if(list_contains([{numbers}], {value}), NULL, {value})"
    return f"if({gap_sql(cell, extra_gaps)}, NULL, {value})" if extra_gaps else value


def gap_sql(cell: str, extra: Sequence[str]) -> str:
    words = ", ".join(map(literal, _gap_words(extra)))
    # DuckDB would plan IN as a join, for each column.
    return f"({cell} IS NULL OR list_contains([{words}], lower(trim({cell}))))"


def lossless_sql(cell: str, decimal: str) -> str:
    """SQL for a text cell as a number, or NULL where that would change it, as with 0001."""
    plain = f"-?(0|[1-9][0-9]{{0,14}})([{decimal}][0-9]{{1,20}})?([eE][-+][0-9]{{1,2}})?"
    return f"if(regexp_full_match({cell}, '{plain}'), replace({cell}, ',', '.')::DOUBLE, NULL)"
