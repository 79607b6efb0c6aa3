"""Every example in the docs runs, and every link within them leads somewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import oracle
import pandas as pd
import pytest
from command import EXAMPLE, run
from distributed import LocalCluster

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page):
    return re.findall(r"```(python|sh)\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


@pytest.fixture
def names(tmp_path, monkeypatch):
    """The files and variables that the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    X = oracle.blobs(1200, 2, 4)
    points = pd.DataFrame(X, columns=["x", "y"])
    for folder in "examples", "trips", "new-trips", "tmp":
        Path(folder).mkdir()
    for name in "examples/customers.csv", "customers.csv", "new.csv":
        shutil.copy(EXAMPLE, name)
    points.to_csv("points.csv", index=False)
    points.to_parquet("trips/part-0.parquet")
    points.to_parquet("new-trips/part-0.parquet")
    np.save("embeddings.npy", np.float32(oracle.blobs(5000, 8, 20)))
    return {"X": X, "batches": np.split(X, 4), "frame": pd.read_csv(EXAMPLE), "labels": X[:, 0] > 0}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page != "benchmarks.md"]
)
def test_examples_run(page, names, monkeypatch, request):
    if "SCHEDULER" in str(blocks(page)):
        cluster = LocalCluster(
            n_workers=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        request.addfinalizer(cluster.close)
        request.addfinalizer(lambda: names["client"].close())
        monkeypatch.setenv("SCHEDULER", cluster.scheduler_address)
    ran = 0
    for language, code in blocks(page):
        code = code.replace("/shared", str(Path.cwd()))
        if language == "python":
            exec(code, names)
            ran += 1
        for command in re.findall(r"^(?:TMPDIR=\S+ )?centroidal (.*)", code, re.MULTILINE):
            run(*shlex.split(os.path.expandvars(command), comments=True))
            ran += 1
    assert ran


def test_the_run_in_the_readme_is_what_the_command_prints():
    assert run("fit", EXAMPLE).stdout.split("\n\n")[1] in PAGES["README.md"].read_text("utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", PAGES[page].read_text("utf-8")):
        path = PAGES[page].parent / target
        assert path.exists()
        if anchor:
            assert f"# {anchor}\n" in re.sub(r"(?<!#) ", "-", path.read_text("utf-8").lower())
