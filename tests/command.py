"""Running the command in this process, and the tables that its tests share."""

import csv
import json
from pathlib import Path

from typer.testing import CliRunner

from centroidal.cli.commands import app

EXAMPLE = Path(__file__).parents[1] / "examples" / "customers.csv"


def invoke(*arguments, **settings):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **settings)


def run(*arguments, **settings):
    result = invoke(*arguments, **settings)
    assert result.exit_code == 0, result.stderr
    return result


def fit_json(*arguments, **settings):
    return json.loads(run("fit", *arguments, "--json", **settings).stdout)


def refusal(*arguments):
    """The one line with which the command stops."""
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Error: ")
    return last


def read_rows(path, **dialect):
    with Path(path).open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.reader(stream, **dialect))


def write_rows(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as stream:
        csv.writer(stream, **dialect).writerows(rows)
    return path
