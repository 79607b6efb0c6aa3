"""One table, saved in the ways that people save tables, must give one matrix."""

import csv
import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command import read_rows, run, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from centroidal.tables import delimited
from centroidal.tables.preparing import Wishes
from centroidal.tables.source import open_source
from centroidal.tables.table import ReadOptions

HEADER = ["id", "town", "spend", "change"]
_rng = np.random.default_rng(0)
NUMBERS = np.column_stack([_rng.uniform(500, 9000, 40), _rng.normal(0, 3, 40)]).round(2)
TOWNS = ["Besançon", "Köln", "A Coruña, old town", "Oslo"] * 10


def rows(spell=str):
    return [
        [f"{i + 1:04d}", TOWNS[i], *map(spell, pair)] for i, pair in enumerate(NUMBERS.tolist())
    ]


def text(table, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(table)
    return stream.getvalue()


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(".,", ",."))


def accounting(value):
    return f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}"


def read(path, **options):
    with open_source(path, ReadOptions(**options)) as source:
        return source.prepare(Wishes(scale="none")).X, " ".join(source.notes)


PLAIN = text([HEADER, *rows()])
TOTALS = [f"{total:.2f}" for total in NUMBERS.sum(axis=0)]
SAVED = {
    "plain": (PLAIN, ""),
    "windows lines": (PLAIN.replace("\n", "\r\n"), ""),
    "mixed lines": (PLAIN.replace("\n", "\r\n", 9), ""),
    "tabs": (text([HEADER, *rows()], delimiter="\t"), ""),
    "all quoted": (text([HEADER, *rows()], quoting=csv.QUOTE_ALL), ""),
    "decimal commas": (text([HEADER, *rows(european)], delimiter=";"), "decimal mark"),
    "thousands": (text([HEADER, *rows("{:,.2f}".format)]), ""),
    "accounting": (text([HEADER, *rows(accounting)]), ""),
    "aligned accounting": (
        text([HEADER, *rows(lambda x: f" $  ({-x:,.2f})" if x < 0 else f" $  {x:,.2f} ")]),
        "",
    ),
    "gzip without its suffix": (gzip.compress(PLAIN.encode()), ""),
    "trailing minus": (text([HEADER, *rows(lambda x: f"{-x}-" if x < 0 else x)]), ""),
    "byte order mark": (PLAIN.encode("utf-8-sig"), ""),
    "windows-1252": (PLAIN.encode("cp1252"), "Windows-1252"),
    "utf-16": (PLAIN.encode("utf-16"), ""),
    "title": ("Sales in 2024\n\n" + PLAIN, "Sales in 2024"),
    "padded title": ("Sales,,,\nExported,today,,\n,,,\n" + PLAIN, "2 lines"),
    "group names": (",,Money,\n" + PLAIN, "Money"),
    "units": (text([HEADER, ["", "", "EUR", "pct"], *rows()]), "Row 1 holds a remark"),
    "blank rows": (text([HEADER, *rows()[:9], [], [""] * 4, *rows()[9:], [], []]), "row 10"),
    "named totals": (text([HEADER, *rows(), ["Total", "", *TOTALS]]), "Row 41 holds totals"),
    "bare totals": (text([HEADER, *rows(), ["", "", *TOTALS]]), "Row 41 holds totals"),
    "averages": (text([HEADER, *rows(), ["Average", "", 5, 6]]), "Row 41 holds totals"),
    "footnote": (text([HEADER, *rows(), ["Total", "", *TOTALS], ["Source: us"]]), "Source: us"),
    "no header": (text(rows()), "no header"),
    "years as names": (text([["id", "town", 2023, 2024], *rows()]), ""),
    "capitals": (text([[name.upper() for name in HEADER], *rows()]), ""),
}


@pytest.mark.parametrize(("content", "note"), SAVED.values(), ids=SAVED)
def test_ways_of_saving_text(tmp_path, content, note):
    path = tmp_path / "it's [a] table*.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    X, notes = read(path)
    np.testing.assert_array_equal(X, NUMBERS)
    assert note in notes if note else not notes


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.jsonl", "t.xlsx"])
def test_other_formats(tmp_path, name):
    path, frame = tmp_path / name, pd.DataFrame(rows(float), columns=HEADER)
    {
        "t.csv.gz": lambda: path.write_bytes(gzip.compress(PLAIN.encode())),
        "t.parquet": lambda: frame.to_parquet(path),
        "t.jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "t.xlsx": lambda: frame.to_excel(path, index=False, startrow=2, startcol=1),
    }[name]()
    np.testing.assert_array_equal(read(path)[0], NUMBERS)


def test_the_sheet_with_the_numbers_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this workbook"])
    for title, count in (("Small", 5), ("Data", 40)):
        sheet = book.create_sheet(title)
        for row in [HEADER, *rows(float)[:count]]:
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    X, notes = read(path)
    assert len(X) == 40
    assert "Read the sheet 'Data'" in notes
    assert len(read(path, sheet="small")[0]) == 5
    with pytest.raises(ValueError, match="The sheets are 'Sheet', 'Small', 'Data'"):
        read(path, sheet="Other")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        (PLAIN + "0041,Oslo,1,234,5\n", "Line 42 has 5 cells, but the header has 4"),
        (PLAIN.replace("Oslo", '"Oslo', 1), "Line 5 is not valid CSV"),
        (PLAIN.replace(str(NUMBERS[6, 0]), "about 9"), "'spend' .* row 7 holds 'about 9'"),
        (PLAIN.replace(str(NUMBERS[6, 0]), "inf"), "'spend' .* row 7 holds 'inf'"),
        ("a;b\n1.234;5\n987;6\n2.500;9\n", "'1.234', which may have decimals or thousands"),
        ("a\tb\n1,234\t5\n987\t6\n", "'1,234', which may have decimals or thousands"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    (path := tmp_path / "t.csv").write_text(content, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (b"1,2,3\n", "Line 3002 has 3 cells"),
        (b"1\n", "Line 3002 has 1"),
        (b"\xe9,2\n", "--encoding"),
    ],
)
def test_a_fault_far_down_a_file_is_named(tmp_path, monkeypatch, ending, message):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 100)
    (path := tmp_path / "t.csv").write_bytes(b"a,b\n" + b"1.5,2\n2.5,7\n" * 1500 + ending)
    with pytest.raises(ValueError, match=message):
        read(path)


@pytest.mark.parametrize("content", ["0,0\n0,1\n10,10\n10,11\n", "x,y\n1,1\n2,2\n3,3\n6,6\n"])
def test_a_sum_by_chance_is_not_a_totals_row(tmp_path, content):
    (path := tmp_path / "t.csv").write_text(content)
    assert len(read(path)[0]) == 4


def test_options_settle_what_is_ambiguous(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b\n1.234;5\n987;-999\n2.500;9\n")
    X, _ = read(path, decimal=",", missing=("-999",))
    np.testing.assert_array_equal(X, [[1234, 5], [987, np.nan], [2500, 9]])
    assert read(path, decimal=".")[0][0, 0] == 1.234
    path.write_text(" 10  25.5\n 30   4.5\n 7 1\n")
    assert read(path, separator=" ", header_row=1)[0].tolist() == [[30, 4.5], [7, 1]]


def test_a_column_that_starts_empty_is_typed_by_its_later_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("centroidal.tables.values._SAMPLE_CELLS", 1)
    table = [[i % 17 / 2, *([i / 4, f"word {i}"] if i > 120 else ["", ""])] for i in range(300)]
    with open_source(write_rows(tmp_path / "t.csv", [["a", "late", "note"], *table])) as source:
        source.prepare(Wishes())
        assert source.recipe.names == ["a", "late"]


def label(path, output):
    with open_source(path) as source:
        n = len(source.prepare(Wishes(columns=["spend"])).kept)
        source.write(output, np.arange(n, dtype=np.int32), lambda: np.full(n, 0.5))


_cells = st.text(st.characters(codec="utf-8") | st.sampled_from(",;\"'\r\n\t\\ =#"), max_size=6)


@settings(max_examples=40)
@given(st.lists(st.tuples(_cells, _cells), min_size=3, max_size=8))
def test_any_text_comes_back_unchanged(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("text")
    table = [["a'\"", "spend", "a'\""], *([a, f"{i * i}.50", b] for i, (a, b) in enumerate(cells))]
    path = write_rows(folder / "in.csv", table)
    with open_source(path, ReadOptions(encoding="utf-8", separator=",", header_row=1)) as source:
        source.write(folder / "out.csv", np.zeros(n := len(cells), np.int32), lambda: np.zeros(n))
    assert [row[:3] for row in read_rows(folder / "out.csv")] == table


def test_typed_outputs_keep_cells_that_a_number_would_change(tmp_path):
    table = [["id", "card", "note", "spend"]]
    table += [[f"000{i}", f"123456789012345678{i}", "=1+1", f"{i}.5"] for i in range(3)]
    path = write_rows(tmp_path / "t.csv", table)
    expected = ["0000", "1234567890123456780", "=1+1", 0.5, 0, 0.5]
    label(path, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[0].tolist() == expected
    label(path, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.value for cell in cells] == expected
    assert cells[2].data_type == "s"


def test_a_workbook_keeps_its_types(tmp_path):
    book, first = openpyxl.Workbook(), ["17", datetime.datetime(2024, 2, 1), True, 1.5]
    for row in (["code", "since", "active", "spend"], first, ["18", None, False, 2]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    label(tmp_path / "t.xlsx", tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1] == (*first, 0, 0.5)


def test_json_dates_are_not_reformatted(tmp_path):
    records = [{"at": "2024-02-01T10:00:00Z", "spend": spend} for spend in (1.5, 4)]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    label(path, tmp_path / "out.csv")
    assert read_rows(tmp_path / "out.csv")[1] == ["2024-02-01T10:00:00Z", "1.5", "0", "0.5"]


def test_a_european_file_goes_back_as_one(tmp_path):
    table = [HEADER, *rows(european)]
    label(write_rows(tmp_path / "t.csv", table, "cp1252", delimiter=";"), tmp_path / "out.csv")
    assert read_rows(tmp_path / "out.csv", delimiter=";")[1] == [*table[1], "0", "0,5"]
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def with_subtotals(label, above=False):
    """Groups of 12, 1, 17 and 10 rows, each with its sum of spend and its mean change."""
    table = []
    for group in np.split(np.arange(40), [12, 13, 30]):
        total = [[*label, round(NUMBERS[group, 0].sum()), NUMBERS[group, 1].mean()]]
        members = [rows()[i] for i in group]
        table += total + members if above else members + total
    return table


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("label", [("", "Oslo Total"), ("Subtotal", ""), ("", "Oslo"), (7, "")])
def test_subtotals_get_no_cluster(tmp_path, label, above):
    X, notes = read(write_rows(tmp_path / "t.csv", [HEADER, *with_subtotals(label, above)]))
    np.testing.assert_array_equal(X, NUMBERS)
    assert f"no cluster, in rows {'1, 14, 16' if above else '13, 15, 33'}" in notes


def test_totals_of_subtotals_get_no_cluster(tmp_path):
    half = [*with_subtotals(("", "Town total")), ["", "Country total", *TOTALS]]
    X, _ = read(write_rows(tmp_path / "t.csv", [HEADER, *half, *half]))
    np.testing.assert_array_equal(X, np.tile(NUMBERS, (2, 1)))


def test_a_total_by_name_alone_is_data(tmp_path):
    (path := tmp_path / "t.csv").write_text(PLAIN.replace("Oslo", "Total Oil", 2), "utf-8")
    X, notes = read(path)
    np.testing.assert_array_equal(X, NUMBERS)
    assert "Kept rows 4, 8 as data" in notes


@pytest.mark.parametrize("blank_share", [0.03, 0.3, 0.8])
@pytest.mark.parametrize("scale", [(0, 2), (1, 6), (-2, 3)])
def test_blanks_in_a_survey_are_not_subtotals(tmp_path, scale, blank_share):
    rng = np.random.default_rng(1)
    answers = rng.integers(*scale, (100, 30)).tolist()
    table = [["" if rng.random() < blank_share else "fine", *row] for row in answers]
    header = ["comment", *(f"q{i}" for i in range(30))]
    assert len(read(write_rows(tmp_path / "t.csv", [header, *table]))[0]) == 100


@pytest.mark.parametrize(
    ("content", "options", "expected", "note"),
    [
        ("v\n1,5\n20\n3,25\n7,5\n", {}, [1.5, 20, 3.25, 7.5], "decimal mark"),
        ("v\n$ 1.5\n $ -   \n$.5\n7\n", {}, [1.5, 0, 0.5, 7], ""),
        ("v\n1,5 €\n -   € \n3,5 €\n", {}, [1.5, 0, 3.5], "decimal mark"),
        ("v\n1.5\n-999.0\n-999\n4\n", {"missing": ("-999",)}, [1.5, 4], "row 2"),
        ("v\n1,5\n-999,00\n4,5\n", {"missing": ("-999", "x")}, [1.5, 4.5], "row 2"),
        ("v\n50%\n25\n0\n", {}, [0.5, 25, 0], "mixes '50%' and '25'"),
        ("v\n$5\n¥700\n9\n", {"encoding": "utf-8"}, [5, 700, 9], "mixes '$5' and '¥700'"),
    ],
)
def test_ways_of_writing_one_column(tmp_path, content, options, expected, note):
    (path := tmp_path / "t.csv").write_text(content, "utf-8")
    X, notes = read(path, **options)
    assert X.ravel().tolist() == expected
    assert note in notes if note else not notes


def test_a_gap_code_matches_a_stored_float(tmp_path):
    pd.DataFrame({"v": [1.5, -999, 4]}).to_parquet(path := tmp_path / "t.parquet")
    assert read(path, missing=("-999",))[0].ravel().tolist() == [1.5, 4]


def test_doubt_about_an_unused_column_stops_nothing(tmp_path):
    (path := tmp_path / "t.csv").write_text("ref;v\n1.230;5\n1.240;6\n2.500;90\n")
    model, output = tmp_path / "m.npz", tmp_path / "out.parquet"
    run("fit", path, "-k", 2, "--exclude", "ref")
    run("fit", path, "-k", 2, "--columns", "v", "--model", model)
    run("predict", model, path, "-o", output)
    found = pd.read_parquet(output)
    assert found.ref.tolist() == ["1.230", "1.240", "2.500"]
    assert found.cluster.tolist() == [0, 0, 1]


def test_json_keys_that_differ_in_case_are_not_lost(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"t": 1, "T": 2.5}\n{"t": 4, "T": 7}')
    with pytest.raises(ValueError, match="'T' differs from another only in case"):
        read(path)
    path.write_text(path.read_text().replace("T", "T_1"))
    assert read(path)[0].tolist() == [[1, 2.5], [4, 7]]


def test_damaged_files_are_named(tmp_path):
    packed = gzip.compress(PLAIN.encode())
    for content in (packed[:99], packed[:10] + b"\xff" * 99):
        (path := tmp_path / "t.csv.gz").write_bytes(content)
        with pytest.raises(ValueError, match=r"t\.csv\.gz is damaged"):
            read(path)
    with zipfile.ZipFile(path := tmp_path / "t.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", "<Types")
    with pytest.raises(ValueError, match="as xlsx"):
        read(path)


@pytest.mark.parametrize("way", ["decimal commas", "accounting", "blank rows", "named totals"])
def test_a_wide_table_is_parsed_alike(tmp_path, monkeypatch, way):
    monkeypatch.setattr("centroidal.tables.values._WIDE", 0)
    (path := tmp_path / "t.csv").write_text(SAVED[way][0], "utf-8")
    np.testing.assert_array_equal(read(path)[0], NUMBERS)
