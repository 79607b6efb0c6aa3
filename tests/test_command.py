"""The command, as its users meet it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command import EXAMPLE, fit_json, read_rows, refusal, run, write_rows
from PIL import Image
from scipy import sparse

import centroidal

MEASURES = ["age", "visits", "basket", "discount"]
BLOBS = np.random.default_rng(0).normal(size=(90, 3)) + np.repeat(20 * np.eye(3), [40, 30, 20], 0)
BLOB_LABELS = np.repeat([0, 1, 2], [40, 30, 20])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_with_no_option_it_finds_and_explains_the_example():
    result = run("fit", EXAMPLE)
    for said in ("5 clusters", "customer_id (an ID", "very high discount", "channel = online"):
        assert said in result.stdout
    assert "6 rows with gaps" in result.stderr
    assert run("fit", EXAMPLE).stdout == result.stdout


def test_results_match_a_naive_computation():
    found = fit_json(EXAMPLE, "-k", 5, "--tol", 0, "-o", "out.csv", "--profile", "profile.csv")
    assert [row[:-2] for row in read_rows("out.csv")] == read_rows(EXAMPLE)
    table = pd.read_csv("out.csv")
    groups = table.groupby("cluster")
    assert (found["rows"], found["columns"]) == (600, MEASURES)
    assert found["sizes"] == groups.size().tolist()
    np.testing.assert_allclose(found["centers"], groups[MEASURES].mean())
    offsets = (table[MEASURES] - groups[MEASURES].transform("mean")) / table[MEASURES].std(ddof=0)
    complete = table.age.notna()
    np.testing.assert_allclose(table.distance[complete], np.linalg.norm(offsets[complete], axis=1))
    assert found["inertia"] == pytest.approx((table.distance**2).sum())

    profile = pd.read_csv("profile.csv", index_col=[0, 1]).sort_index().iloc[:, :5]
    online = (table.channel == "online").groupby(table.cluster).mean()
    np.testing.assert_allclose(profile.loc["age", "median"], groups.age.median())
    np.testing.assert_allclose(profile.loc["channel", "share with online"], online)
    shares = groups.basket.sum() / table.basket.sum()
    np.testing.assert_allclose(profile.loc["basket", "share of total"], shares)


def test_noise_is_called_a_convenient_split():
    write_rows("noise.csv", [["a", "b"], *np.random.default_rng(0).random((300, 2))])
    found = fit_json("noise.csv")
    assert found["k"] > 1
    assert not found["choice"]["natural_groups"]
    assert "only a convenient split" in found["verdicts"][0]


def test_predict_repeats_the_fit_by_name_with_gaps():
    header, *rows = read_rows(EXAMPLE)
    rows[3][1:], rows[4][2] = [""] * 6, "NA"
    write_rows("in.csv", [header, *rows])
    columns = "channel,age,visits,basket"
    run("fit", "in.csv", "-k", 4, "--columns", columns, "--scale", "basket=log", "-o", "fit.csv",
        "--model", "model.npz")  # fmt: skip
    fitted = [row[-2:] for row in read_rows("fit.csv")]
    assert fitted[4] == ["", ""]
    shuffled = [[name.upper() for name in header[::-1]], *(row[::-1] for row in rows)]
    run("predict", "model.npz", write_rows("new.csv", shuffled), "-o", "predicted.csv")
    assert [row[-2:] for row in read_rows("predicted.csv")] == fitted

    labels = [int(cluster or -1) for cluster, _ in fitted[1:]]
    model = centroidal.load("model.npz")
    for frame in (pd.read_csv("new.csv"), pl.read_csv("new.csv")):
        assert model.predict(frame).tolist() == labels
    frame = pd.read_csv("new.csv").drop(3).convert_dtypes()
    distances = [float(distance) for _, distance in fitted[1:] if distance]
    np.testing.assert_allclose(model.transform(frame).min(axis=1), distances)
    assert model.score(frame) == pytest.approx(-np.square(distances).sum())
    with pytest.raises(ValueError, match="needs a data frame"):
        model.predict(np.zeros((2, 5)))
    with pytest.raises(ValueError, match="no column 'age'"):
        model.predict(frame.drop(columns="AGE"))

    write_rows("one.csv", [header, ["1", "North", "phone", "30", "2", "40", "5"]])
    assert "never saw" in run("predict", "model.npz", "one.csv").stderr


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", ["dense.npy", "sparse.npz"])
def test_arrays_are_clustered_as_they_are(name, metric):
    np.save("dense.npy", BLOBS)
    sparse.save_npz("sparse.npz", sparse.csr_array(BLOBS))
    found = fit_json(name, "--metric", metric, "-o", "labels.npy", "--model", "model.npz")
    np.testing.assert_array_equal(np.load("labels.npy"), BLOB_LABELS)
    assert found["descriptions"][1].startswith("very high x1")
    if metric == "euclidean":
        np.testing.assert_allclose(found["centers"][0], BLOBS[:40].mean(axis=0))
    run("predict", "model.npz", name, "-o", "again.csv")
    np.testing.assert_array_equal(pd.read_csv("again.csv").cluster, BLOB_LABELS)


def test_a_model_from_the_library_reads_a_table():
    frame = pd.DataFrame(BLOBS, columns=["a", "b", "c"])
    centroidal.KMeans(3, random_state=0).fit(frame).save("model.npz")
    frame[["c", "a", "b"]].to_csv("new.csv")
    found = json.loads(run("predict", "model.npz", "new.csv", "--json").stdout)
    assert found["labels"] == BLOB_LABELS.tolist()
    frame.mask(frame > 20).to_csv("gaps.csv")
    assert "NaN" in refusal("predict", "model.npz", "gaps.csv")


def test_weights_starts_and_standard_input():
    table = "value,count\n0,3\n4,1\n20,1\n"
    write_rows("starts.csv", [["value"], [30], [1]])
    found = fit_json("-", "--weights", "count", "--init", "starts.csv", input=table)
    np.testing.assert_allclose(found["centers"], [[20], [1]])


def test_size_limits_hold_and_distances_are_to_the_own_centre():
    np.save("blobs.npy", BLOBS)
    found = fit_json("blobs.npy", "-k", 3, "--max-size", 30, "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert found["sizes"] == [30, 30, 30]
    own = np.array(found["centers"])[table.cluster]
    np.testing.assert_allclose(table.distance, np.linalg.norm(BLOBS - own, axis=1))


def test_earlier_results_are_neither_overwritten_nor_clustered():
    run("fit", EXAMPLE, "-k", 2, "-o", "first.csv")
    assert fit_json("first.csv", "-k", 3, "-o", "second.csv")["columns"] == MEASURES
    second = read_rows("second.csv")
    assert second[0][-2:] == ["cluster_2", "distance_2"]
    assert [row[:-2] for row in second] == read_rows("first.csv")


def test_steps_are_listed_and_drawn():
    write_rows("points.csv", [["x", "y"], *BLOBS[:, :2]])
    result = run("steps", "points.csv", "-k", 3, "--max-iter", 2, "-o", "steps.gif")
    assert "joins its nearest centre" in result.stdout
    with Image.open("steps.gif") as animation:
        assert animation.n_frames >= 4


def test_text_from_the_table_stays_text():
    names = ["[bold]a[/x]", "\x1b[2Jb", "=c'); DROP TABLE parsed; --"]
    write_rows("odd.csv", [names, *BLOBS])
    shown = run("fit", "odd.csv", "-k", 3, "--profile", "profile.csv").stdout
    assert "[bold]a[/x]" in shown
    assert "\x1b" not in shown
    assert read_rows("profile.csv")[-1][0] == f"'{names[2]}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit absent.parquet", "absent.parquet: No such file"),
        ("fit in.csv -o in.csv", "would overwrite an input"),
        ("fit in.csv -o link.csv", "would overwrite an input"),
        ("fit in.csv -o a.csv --profile a.csv", "would overwrite the file for -o"),
        ("fit in.csv -o out.doc", "must end in one of: .csv"),
        ("fit in.csv -o absent/out.csv", "a folder that exists"),
        ("fit in.csv -k 91", "only 90 rows"),
        ("fit in.csv -k 3 --min-size few", "--min-size takes a count"),
        ("fit in.csv --init kmeans", "--init takes"),
        ("fit in.csv --encoding latin-99", "no encoding"),
        ("fit old.xls", "Save old.xls as CSV"),
        ("fit text.xlsx", "Cannot read text.xlsx as xlsx"),
        ("fit text.npy", "not a whole .npy file"),
        ("fit text.npz", "not a sparse matrix"),
        ("fit text.parquet", "Cannot read text.parquet"),
        ("fit text.csv.gz", "no rows"),
        ("fit gaps.npy -k 2", "NaN"),
        ("predict text.npz in.csv", "not a Centroidal model"),
    ],
)
def test_an_error_is_one_line(arguments, message):
    before = write_rows(Path("in.csv"), [["a", "b", "c"], *BLOBS]).read_bytes()
    os.link("in.csv", "link.csv")
    np.save("gaps.npy", [[1, np.nan], [2, 3], [4, 5]])
    for suffix in ("xlsx", "npy", "npz", "parquet", "csv.gz"):
        Path(f"text.{suffix}").write_text("some words, not numbers")
    assert message in refusal(*arguments.split())
    assert Path("in.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["fit", "--help"], {"numba", "matplotlib", "duckdb", "numpy"}),
        (["fit", EXAMPLE, "-k", "3", "-o", "out.csv"], {"sklearn", "matplotlib", "pandas"}),
    ],
)
def test_it_imports_only_what_it_needs(arguments, unwanted):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "centroidal", *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(centroidal.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


@pytest.mark.parametrize(
    "name",
    [
        "EastWestAirlines.xlsx",
        "Mall_Customers.csv",
        "Wholesale customers data.csv",
        "penguins.csv",
        "winequality-red.csv",
    ],
)
def test_real_tables_give_usable_answers(data_folder, name):
    runs = [fit_json(data_folder / "tables" / name, "--seed", seed) for seed in range(3)]
    for found in runs:
        assert found["k"] > 2
        assert max(found["sizes"]) < 0.6 * found["rows"]
        said = " ".join(found["verdicts"])
        assert len({other["k"] for other in runs}) == 1 or "unstable" in said or "close" in said


def test_a_lump_beside_a_speck_is_called_one():
    table = [["Good, overall?"], *([i % 7 / 10] for i in range(97)), [-50], [-51], [-53]]
    found = fit_json(write_rows(Path("in.csv"), table), "-k", 2)
    assert "One cluster holds 97% of the rows" in found["verdicts"][1]
    assert found["descriptions"][1] == 'very low "Good, overall?"'


def test_clusters_with_space_between_them_are_not_said_to_run_on():
    table = [["v"], *([i * 7 % 13 + 0.5] for i in range(30))]
    assert "runs on" not in fit_json(write_rows(Path("in.csv"), table))["verdicts"][0]
