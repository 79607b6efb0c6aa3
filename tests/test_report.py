"""The report, in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from command import EXAMPLE, read_rows, run, write_rows

from centroidal.report.words import figures

MARKUP = '<img src=x onerror="document.title=1">$a^$'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    header, *rows = read_rows(EXAMPLE)
    header[4] = MARKUP
    rows = [[cell.replace("online", f"</td>{MARKUP}") for cell in row] for row in rows]
    table = write_rows(folder / "in.csv", [header, *rows])
    run("fit", table, "--report", folder / "report.html", "-o", folder / "out.csv")
    return folder


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_the_screen_and_stands_alone(browser, folder, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert page.title() == "5 clusters in in.csv"
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert f"</td>{MARKUP}" in page.inner_text("#crosstabs")
    for section in ("map", "totals", "typical", "columns", "separation", "method"):
        assert page.is_visible(f"#{section}")
    assert page.locator("#choice .card").count() == 3


def test_the_page_shows_the_true_figures(browser, folder):
    page, table = browser.new_page(), pd.read_csv(folder / "out.csv")
    page.goto((folder / "report.html").as_uri())
    ages = page.locator("#medians tbody tr").first.locator("td").all_inner_texts()
    assert list(map(float, ages)) == [*table.groupby("cluster").age.median(), table.age.median()]
    furthest = page.locator("#outliers tbody tr").first.locator("td").all_inner_texts()
    row = table.distance.argmax()
    assert furthest[:2] == [str(table.cluster[row]), str(row + 1)]
    assert furthest[3] == f"{table.customer_id[row]:04d}"


@pytest.mark.parametrize("options", ["-k 1", "-k 40", "-k 2 --columns x0", "-k 3 --metric cosine"])
def test_unusual_fits_have_a_report(tmp_path, options):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(60, 3)))
    run("fit", tmp_path / "rows.npy", *options.split(), "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"<h1>{options.split()[1]} cluster" in page
    assert ">nan" not in page


def test_figures_have_the_digits_that_tell_them_apart():
    assert figures([26057.2, 90170.9]) == ["26,057", "90,171"]
    assert figures([0.99661, 0.99812, np.nan]) == ["0.9966", "0.9981", "–"]
    assert figures([1e-30, 2.5e-30]) == ["1e-30", "2.5e-30"]
