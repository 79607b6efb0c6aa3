"""The command's arguments and options, each declared once."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def _panel(title: str) -> Any:
    def option(*names: str, help: str, **settings: Any) -> Any:
        return typer.Option(*names, help=help, rich_help_panel=title, **settings)

    return option


_result, _columns = _panel("Results"), _panel("Columns")
_reading, _method = _panel("Reading the file"), _panel("Clustering")

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="CSV or TSV (also .gz, or - for standard input), xlsx, Parquet, JSON Lines, "
        ".npy, a SciPy sparse .npz, or a folder of Parquet or CSV files.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit --model.")]

Output = Annotated[
    Path | None,
    _result(
        "--output",
        "-o",
        metavar="FILE",
        help="Write every row with its cluster and distance: .csv, .tsv, .xlsx or .parquet. "
        "A .npy file gets the labels alone.",
    ),
]
Animation = Annotated[Path | None, _result("--output", "-o", metavar="FILE", help="Write a GIF.")]
Report = Annotated[Path | None, _result(metavar="FILE", help="Write a self-contained HTML report.")]
Profile = Annotated[
    Path | None, _result(metavar="FILE", help="Write the clusters' profile: .csv, .tsv or .xlsx.")
]
SavedModel = Annotated[
    Path | None, _result("--model", metavar="FILE", help="Save the model, for predict.")
]
Json = Annotated[bool, _result("--json", help="Print one JSON object in place of the summary.")]

Columns = Annotated[
    list[str] | None,
    _columns(metavar="A,B", help="Cluster on just these. A text column is one-hot encoded."),
]
Exclude = Annotated[list[str] | None, _columns(metavar="A,B", help="Leave these out.")]
Weights = Annotated[str | None, _columns(metavar="COLUMN", help="How many times each row counts.")]
Scale = Annotated[
    list[str] | None,
    _columns(
        metavar="[COLUMN=]HOW",
        help="standard, log, range, none or categories, for all columns or for one. Repeatable.",
    ),
]

Sheet = Annotated[
    str | None, _reading(metavar="NAME", help="By default, the sheet with the most numbers.")
]
HeaderRow = Annotated[
    int | None, _reading(min=0, metavar="N", help="The row with the column names; 0 for none.")
]
Separator = Annotated[
    str | None, _reading(metavar="CHAR", help="What separates cells: a character, tab or space.")
]
Decimal = Annotated[Literal["point", "comma"] | None, _reading(help="The decimal mark.")]
Missing = Annotated[
    list[str] | None,
    _reading(metavar="WORD", help="One more word or number that means a gap. Repeatable."),
]
Encoding = Annotated[str | None, _reading(metavar="NAME", help="Such as cp1250 or shift-jis.")]

_K = ("--clusters", "-k")
Clusters = Annotated[
    int | None, _method(*_K, min=1, metavar="N", help="How many. By default it is chosen.")
]
FixedClusters = Annotated[int, _method(*_K, min=1, metavar="N", help="How many clusters.")]
KMax = Annotated[int | None, _method(min=2, metavar="N", help="The most clusters to consider.")]
Seed = Annotated[int, _method(min=0, metavar="N", help="One seed gives one result.")]
Metric = Annotated[
    Literal["euclidean", "cosine"], _method(help="cosine clusters the rows' directions.")
]
Effort = Annotated[
    Literal["fast", "balanced", "thorough"], _method(help="How hard to look for better clusters.")
]
Algorithm = Annotated[
    Literal["auto", "lloyd", "elkan"],
    _method(help="auto searches on after Lloyd's algorithm; the others stop there."),
]
Init = Annotated[
    str, _method(metavar="START", help="k-means++, random, or a file of starting centres.")
]
Restarts = Annotated[int | None, _method(min=1, metavar="N", help="Keep the best of N runs.")]
MaxIter = Annotated[int, _method(min=1, metavar="N", help="The most passes in one run.")]
Tol = Annotated[
    float,
    _method(min=0, metavar="X", help="Stop at this squared shift, as a share of the variance."),
]
Empty = Annotated[
    Literal["farthest", "random", "drop"], _method(help="What becomes of a centre with no rows.")
]
MinSize = Annotated[
    str | None, _method(metavar="N[,N...]", help="The fewest rows in a cluster, or in each.")
]
MaxSize = Annotated[
    str | None, _method(metavar="N[,N...]", help="The most rows in a cluster, or in each.")
]
Threads = Annotated[int | None, _method(min=1, metavar="N", help="By default, every core.")]

_large = _panel("Large data")
Memory = Annotated[
    str | None,
    _large(
        metavar="SIZE", help="Work from disk beyond this, such as 2GB. By default, half of all."
    ),
]
Scheduler = Annotated[
    str | None, _large(metavar="ADDRESS", help="Cluster on the workers of this Dask scheduler.")
]
