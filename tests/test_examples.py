import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def output_of(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
        return capsys.readouterr().out

    return output_of


def test_palette(run):
    assert len(re.findall("#[0-9a-f]{6}", run("palette.py"))) == 8
    assert len(np.unique(np.asarray(Image.open("palette.png")).reshape(-1, 3), axis=0)) == 8


def test_topics(run):
    headings = run("topics.py").splitlines()[::5]
    for word in "payment", "password", "parcel":
        assert sum(word in heading for heading in headings) == 1


def test_delivery_zones(run):
    free, balanced = re.findall(r"(\d+) to (\d+)", run("delivery_zones.py"))
    assert int(free[0]) < 95 <= int(balanced[0]) <= int(balanced[1]) <= 105


def test_codebook(run):
    found, scanned = re.search(r"Found (\d+).* in ([\d.]+)%", run("codebook.py")).groups()
    assert int(found) >= 90 and float(scanned) < 5
