"""A real scheduler with two worker processes, on loopback; and the command on large inputs."""

import errno
import os
import signal
import socket
import subprocess
import sys

import command
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from test_executors import assert_same, blobs, frame, uneven, unknown

from centroidal import KMeans, load
from centroidal.engine.options import Options
from centroidal.fitting import fit

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=2, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def many(X):
    return da.from_array(X, (len(X) // 20, -1))


@pytest.mark.parametrize("place", [uneven, unknown, frame, many])
def test_workers_give_the_bits_that_memory_gives(client, place):
    X, weights = blobs(), np.arange(4000) % 3
    start = np.concatenate([X[:19], X[:1] + 1000])
    found = KMeans(20, init=start).fit(place(X), sample_weight=weights)
    assert isinstance(found.labels_, da.Array)
    assert_same(found, KMeans(20, init=start).fit(X, sample_weight=weights))


def test_the_default_fit_brings_only_a_sample_to_the_client(client, monkeypatch):
    X, received, gather = blobs(200_000, k=6, spread=0.3), [], client.gather

    def counting(futures):
        results = gather(futures)
        received.extend(block.n for block in results if hasattr(block, "matrix"))
        return results

    monkeypatch.setattr(client, "gather", counting)
    found = KMeans(6, random_state=0).fit(uneven(X))
    assert found.inertia_ == pytest.approx(KMeans(6, random_state=0).fit(X).inertia_)
    assert 0 < sum(received) < len(X) / 4


def test_a_worker_killed_during_a_fit_changes_nothing(client):
    X = blobs(20_000, spread=4)
    options, killed = Options(20, init=X[:20], tol=0, max_iter=8), []

    def kill_the_busiest(message):
        if message == "pass 3":
            holdings = client.has_what()
            worker = max(holdings, key=lambda address: len(holdings[address]))
            killed.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], 9)

    found, expected = fit(uneven(X), options, progress=kill_the_busiest), fit(X, options)
    assert killed and killed[0] not in client.run(os.getpid).values()
    np.testing.assert_array_equal(found.model.centers, expected.model.centers)
    np.testing.assert_array_equal(found.labels.compute(), expected.labels)


def test_a_nan_in_one_chunk_is_refused_with_its_row(client):
    X = blobs()
    X[3456, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3456, column 2"):
        KMeans(3).fit(unknown(X))


def test_a_file_that_a_worker_cannot_read_is_named(client, tmp_path):
    frame(blobs()).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    (tmp_path / "part.1.parquet").unlink()
    with pytest.raises(FileNotFoundError, match=r"part\.1\.parquet"):
        KMeans(3).fit(rows)


@pytest.fixture
def work(tmp_path, monkeypatch):
    """One table as a file, an array and two folders, and an empty folder for the results."""
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(blobs(6000, 3, 4, 0.5), columns=list("abc"))
    np.save("rows.npy", table.to_numpy())
    table.iloc[100], table.iloc[4000, 1] = np.nan, np.nan
    table.to_parquet("whole.parquet")
    for folder in "parquet", "csv", "out":
        (tmp_path / folder).mkdir()
    for number, rows in zip((1, 2, 3, 10), np.split(table.index, [500, 500, 4100]), strict=True):
        table.loc[rows].to_parquet(f"parquet/part-{number}.parquet", index=False)
        table.loc[rows].to_csv(f"csv/part-{number}.csv", index=False)
    (tmp_path / "parquet" / "_SUCCESS").touch()
    return tmp_path


@pytest.mark.parametrize("source", ["rows.npy", "parquet", "csv"])
@pytest.mark.parametrize("where", ["memory", "disk", "cluster"])
def test_the_command_labels_alike_wherever_it_runs(work, cluster, source, where):
    options = {
        "memory": [],
        "disk": ["--memory", "100KB"],
        "cluster": ["--scheduler", cluster.scheduler_address, "--memory", "100KB"],
    }[where]
    whole = source if source == "rows.npy" else "whole.parquet"
    expected = command.fit_json(whole, "-k", 4, "-o", "expected.parquet")
    with dask.config.set({"array.chunk-size": "50KB"}):
        found = command.fit_json(
            source, "-k", 4, "-o", "found.parquet", "--model", "m.npz", *options
        )
    assert found["sizes"] == expected["sizes"]
    np.testing.assert_allclose(found["centers"], expected["centers"], rtol=1e-12)
    labelled = pd.read_parquet("expected.parquet")
    added = ["cluster", "distance"]
    pd.testing.assert_frame_equal(pd.read_parquet("found.parquet")[added], labelled[added])
    command.run("predict", "m.npz", source, "-o", "new.npy", "--memory", "100KB")
    np.testing.assert_array_equal(np.load("new.npy"), labelled["cluster"].fillna(-1))


def test_the_command_chooses_k_and_reports_from_a_cluster(work, cluster):
    options = "--scheduler", cluster.scheduler_address, "--memory", "100KB", "--k-max", 6
    assert command.fit_json("parquet", *options, "--report", "out/report.html")["k"] == 4


def test_the_commands_model_reads_a_dask_frame_lazily(work):
    command.fit_json("parquet", "-k", 4, "--model", "model.npz", "-o", "labels.npy")
    model, rows = load("model.npz"), dd.read_parquet("parquet")
    np.testing.assert_array_equal(model.predict(rows).compute(), np.load("labels.npy"))
    np.testing.assert_allclose(model.transform(rows).compute(), model.transform(rows.compute()))


def test_whole_numbers_in_the_first_file_do_not_round_the_rest(work):
    pd.DataFrame({"a": [1, 2]}).to_parquet("out/1.parquet")
    pd.DataFrame({"a": [10.25, 10.5]}).to_parquet("out/2.parquet")
    found = command.fit_json("out", "-k", 2, "--columns", "a")
    assert sorted(found["centers"]) == [[pytest.approx(1.5)], [pytest.approx(10.375)]]


def refusal(work, source, *options, output="out/labels.npy"):
    message = command.refusal("fit", source, "-k", 4, "-o", output, *options)
    assert not list((work / "out").iterdir())
    return message


def test_a_nan_in_an_array_stops_the_command(work, cluster):
    rows = np.load("rows.npy", mmap_mode="r+")
    rows[5432, 1] = np.nan
    for options in ("--memory", "100KB"), ("--scheduler", cluster.scheduler_address):
        assert "NaN at row 5432, column 1" in refusal(work, "rows.npy", *options)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("parquet/part-3.parquet", "not Parquet at all", "part-3.parquet"),
        ("parquet/more.csv", "a\n1\n", "both Parquet and CSV"),
        ("csv/part-3.csv", "b,a,c\n1,2,3\n", "part-3.csv: Its columns are b, a, c"),
        ("csv/part-3.csv", "a,b,c\n" + "1,2,3\n" * 9 + "1,2,3,4\n", "part-3.csv: Line 11"),
    ],
)
def test_an_unreadable_file_in_a_folder_is_named(work, path, content, message):
    (work / path).write_text(content)
    assert message in refusal(work, path.partition("/")[0])


def test_wrong_arguments_for_large_data_are_refused(work):
    assert "neither Parquet nor CSV" in refusal(work, "out", output="labels.npy")
    assert "input's folder" in refusal(work, "csv", output="csv/part-1.csv")
    assert "such as 500MB" in refusal(work, "csv", "--memory", "plenty")


def test_a_scheduler_that_is_unreachable_or_has_no_workers_stops_the_command(work):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at {address}" in refusal(
            work, "rows.npy", "--scheduler", address
        )
        with LocalCluster(n_workers=0, **LOOPBACK) as idle:
            assert "no workers" in refusal(work, "rows.npy", "--scheduler", idle.scheduler_address)


def test_a_full_scratch_disk_stops_the_command(work, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    assert "No space left on device" in refusal(work, "parquet", "--memory", "100KB")


@pytest.mark.parametrize("name", ["labels.npy", "labels.parquet"])
def test_an_output_that_outgrows_the_disk_leaves_the_old_one(work, name):
    (work / "out" / name).write_text("old")
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000));"
        "from centroidal.cli import main; main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", limited, "fit", "parquet", "-k", "4", "-o", f"out/{name}"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert "File too large" in result.stderr
    assert [path.read_text() for path in (work / "out").iterdir()] == ["old"]


def test_a_terminated_command_removes_its_temporary_files(tmp_path):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    arguments = [sys.executable, "-m", "centroidal", "fit", "-"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, env=env) as process:
        process.stdin.write(b"1,2\n" * 2**18)  # More than a pipe holds, so it is being read.
        process.stdin.flush()
        assert list(tmp_path.iterdir())
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
