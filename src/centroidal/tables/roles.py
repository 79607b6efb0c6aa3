"""Which columns are measures to cluster on, which only describe, and which stay out."""

import re
from dataclasses import dataclass

import numpy as np

from centroidal.tables.notation import is_gap, is_number
from centroidal.tables.values import Column, Values

_CODE_VALUES = 10  # Whole numbers with no more values than this are codes.
_DESCRIBING_VALUES = 30  # More values than this make a cross-tab that nobody reads.

_THINGS = (
    "account|client|cust|customer|employee|invoice|member|order|participant|patient|phone|policy"
    "|product|record|respondent|row|serial|store|student|ticket|transaction|user"
)
_CODE_NAME = re.compile(
    r"\b(id|uuid|sku|ean|upc|isbn|barcode|zip|zipcode|postal|postalcode|postcode|fips|label|cluster"
    rf"|(?<!of )code)$|^id\b|({_THINGS}) ?(id|no|nr|num|number|key)$"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*")


@dataclass(frozen=True)
class LeftOut:
    column: Column
    reason: str
    describes: bool = False  # Whether it has few enough values to cross with the clusters.


def name_words(name: str) -> str:
    """A name as lower-case words: "CustomerID#" gives "customer id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def default_measures(values: Values, columns: list[Column]) -> tuple[list[Column], list[LeftOut]]:
    """Split `columns` into the measures and the rest, each of those with the rule that fired."""
    numeric = [column for column in columns if column.is_numeric]
    samples = list(values.sample([column.number for column in numeric]).T) if numeric else []
    fullest = max((column.filled for column in numeric), default=0)
    left_out = [_text_role(values, column) for column in columns if not column.is_numeric]
    measures, codes = [], []
    for column, sample in zip(numeric, samples, strict=True):
        sample = sample[np.isfinite(sample)]
        distinct = len(np.unique(sample)) if column.whole else len(sample)
        if reason := _why_not_a_measure(column, sample, distinct, fullest):
            stray = f"; {values.first_stray(column)}" if column.strays else ""
            left_out.append(LeftOut(column, reason + stray, _can_describe(distinct, len(sample))))
        else:
            measures.append(column)
            if column.whole and distinct <= min(_CODE_VALUES, len(sample) / 3):
                codes.append(column)
    # Where most columns have few values, as in a survey's ratings, those are the measures.
    if 2 * len(codes) < len(measures):
        measures = [column for column in measures if column not in codes]
        for column in codes:
            stray = f"; {values.first_stray(column)}" if column.strays else ""
            left_out.append(LeftOut(column, "a code: few whole values" + stray, describes=True))
    return measures, left_out


def passed_over(values: Values, column: Column, reason: str) -> LeftOut:
    """A column that the user left out. It may still describe the clusters."""
    return LeftOut(column, reason, _can_describe(_count_distinct(values, column), column.filled))


def _why_not_a_measure(column: Column, sample: np.ndarray, distinct: int, fullest: int) -> str:
    if not len(sample):
        return "empty"
    if column.low == column.high:
        return "constant"
    if column.filled < fullest / 5:
        return "mostly empty"
    if not column.whole:
        return ""
    name = name_words(column.name)
    if name == "year":
        return "a year"
    all_differ = distinct == len(sample) >= 30
    # "Customer" or "Ticket #" could be a count, but counts repeat.
    if _CODE_NAME.search(name) or (all_differ and re.fullmatch(_THINGS, name)):
        return "an ID or a code, by its name"
    if all(_COMPACT_DATE.fullmatch(f"{value:.0f}") for value in sample):
        return "dates"
    # Amounts that large would differ in their number of digits.
    if all_differ and column.low >= 1e9 and len(f"{column.low:.0f}") == len(f"{column.high:.0f}"):
        return "an ID or a timestamp, by its length"
    if any(re.fullmatch(r"0[0-9]{2,}", cell.strip()) for cell in column.sample):
        return "an ID or a code, by its leading zeros"
    # The first rows are consecutive, which those of the sample need not be.
    steps = np.diff([float(cell) for cell in column.sample if re.fullmatch(r" ?\d+(\.0+)?", cell)])
    if len(steps) >= 4 and max(np.mean(steps == 1), np.mean(steps == -1)) > 0.8:
        return "a counter"
    if all_differ and column.high - column.low < 1.1 * column.filled:
        return "a counter, out of order"
    return ""


def _text_role(values: Values, column: Column) -> LeftOut:
    distinct = _count_distinct(values, column)
    if distinct == 1:
        return LeftOut(column, "constant")
    written = [cell for cell in column.sample if not is_gap(cell)]
    words = [cell for cell in written if not is_number(cell)]
    reason = "text"
    if sum(bool(_DATE.fullmatch(cell)) for cell in words) > len(written) / 2:
        reason = "dates"
    elif words and len(words) < 0.9 * len(written):
        row = column.sample.index(words[0]) + 1
        reason = f"more text than numbers; row {row} holds {words[0][:60]!r}"
    return LeftOut(column, reason, _can_describe(distinct, column.filled))


def _count_distinct(values: Values, column: Column) -> int:
    """The number of values, counted only as far as matters."""
    value = column.number if column.is_numeric else f"lower({column.text})"
    query = f"SELECT DISTINCT {value} FROM parsed WHERE {value} IS NOT NULL"
    (estimate,) = values.one(f"approx_count_distinct({value})")
    return estimate if estimate > 10 * _DESCRIBING_VALUES else len(values.db.sql(query))


def _can_describe(distinct: int, filled: int) -> bool:
    return 2 <= distinct <= min(_DESCRIBING_VALUES, filled / 2)
