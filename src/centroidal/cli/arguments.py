"""From the text of the options to checked values, before any long work starts."""

import codecs
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from centroidal.executors.memory import memory_limit
from centroidal.tables.preparing import Wishes
from centroidal.tables.table import ReadOptions, listing
from centroidal.tables.writing import LABELLED_FORMATS, SUMMARY_FORMATS

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Method:
    k: int | None
    init: str
    seed: int
    k_max: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # The other fields of `Options`.
    scheduler: str | None = None


@dataclass(frozen=True)
class Outputs:
    labelled: Path | None = None
    model: Path | None = None
    report: Path | None = None
    profile: Path | None = None
    animation: Path | None = None

    def check(self, inputs: Sequence[str | Path]) -> None:
        """Refuse an unknown format, a missing folder, and a write onto an input or an output."""
        taken = {Path(path): "an input" for path in inputs}
        for option, path, endings in (
            ("-o", self.labelled, (*LABELLED_FORMATS, ".csv.gz", ".tsv.gz")),
            ("-o", self.animation, (".gif",)),
            ("--model", self.model, (".npz",)),
            ("--report", self.report, (".html", ".htm")),
            ("--profile", self.profile, SUMMARY_FORMATS),
        ):
            if path is None:
                continue
            for other, role in taken.items():
                if _same_file(path, other):
                    raise ValueError(f"{option} {path} would overwrite {role}. Pick another name.")
                if role == "an input" and other.resolve() in path.resolve().parents:
                    raise ValueError(f"{option} {path} is in the input's folder. Write elsewhere.")
            if not path.name.lower().endswith(endings):
                raise ValueError(f"{option} {path} must end in one of: {listing(endings)}.")
            if path.is_dir() or not path.resolve().parent.is_dir():
                raise ValueError(f"{option} {path} must name a file in a folder that exists.")
            if not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
                raise ValueError(f"{option} {path} cannot be written: it is read-only.")
            taken[path] = f"the file for {option}"


def _same_file(path: Path, other: Path) -> bool:
    if other == Path("-"):  # The shell may have connected a file to standard input.
        return path.exists() and os.path.samestat(path.stat(), os.fstat(0))
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def reading(
    sheet: str | None,
    header_row: int | None,
    separator: str | None,
    decimal: str | None,
    missing: list[str] | None,
    encoding: str | None,
) -> ReadOptions:
    if separator is not None:
        separator = _NAMED_SEPARATORS.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError(f"--separator takes one character, tab or space, not {separator!r}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    mark = {"point": ".", "comma": ",", None: None}[decimal]
    return ReadOptions(sheet, encoding, separator, header_row, mark, tuple(missing or ()))


def wishes(
    columns: list[str] | None,
    exclude: list[str] | None,
    weights: str | None,
    scales: list[str] | None,
) -> Wishes:
    by_column = dict(item.rpartition("=")[::2] for item in scales or ())
    overall = by_column.pop("", None)
    return Wishes(tuple(columns or ()), tuple(exclude or ()), weights, overall, by_column)


def memory(text: str | None) -> AbstractContextManager[None]:
    """The limit that --memory sets."""
    if text is None:
        return memory_limit(None)
    try:
        with duckdb.connect() as db:
            ((size,),) = db.execute("SELECT parse_formatted_bytes(?)", [text]).fetchall()
    except duckdb.Error:
        size = 0
    if not size:
        raise ValueError(f"--memory takes a size such as 500MB or 2GB, not {text!r}.")
    return memory_limit(size)


def sizes(option: str, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    try:
        counts = [int(count) for count in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes a count, or one per cluster, not {text!r}.") from None
    return counts[0] if len(counts) == 1 else counts
