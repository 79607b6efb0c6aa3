"""The fast routes save the work that they should: counted, not timed."""

import numpy as np
import oracle
import pytest

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import lloyd
from centroidal.engine.options import Options

N, K = 30_000, 60


def counts_per_row(X, spare=None):
    """The centres screened and the distances rechecked, in a pass after the tenth."""
    block = as_block(X, Reading())
    block.spare = block.spare if spare is None else spare
    data, counts = Dataset.of(block), []
    for stage in lloyd(data, X[:K].copy(), Options(max_iter=11, tol=0), np.random.default_rng(0)):
        if stage.phase == "assign":
            counts.append((data.whole.assigner.screened, data.whole.assigner.rechecks))
    labels = data.whole.labels(stage.centers, stage.ranks)
    np.testing.assert_array_equal(labels[::9], oracle.nearest(X[::9], stage.centers))
    return np.subtract(counts[-2], counts[-3]) / N


@pytest.mark.parametrize("d", [2, 12, 48])
@pytest.mark.parametrize("spare", [None, 0])
def test_bounds_skip_most_centres(d, spare):
    screened, rechecks = counts_per_row(oracle.blobs(N, d, K, spread=0.5), spare)
    assert screened < K / 4
    assert rechecks < 1


@pytest.mark.parametrize("d", [3, 48])
@pytest.mark.parametrize("outlier", [1e9, 1e30])
def test_one_outlier_does_not_send_every_row_to_the_recheck(d, outlier):
    X = oracle.blobs(N, d, K)
    X[0] = outlier
    assert counts_per_row(X)[1] < 1


@pytest.mark.parametrize("d", [3, 48])
def test_of_two_groups_far_apart_only_one_is_rechecked_against_its_own_centres(d):
    X = oracle.blobs(N, d, K)
    X[::2] += 1e9
    assert counts_per_row(X)[1] < K / 4 + 1


def test_tiles_that_share_their_bounds_stay_exact():
    X = np.random.default_rng(0).random((20_000, 2))
    data = Dataset.of(as_block(X, Reading()))
    for stage in lloyd(data, X[:1500].copy(), Options(max_iter=8), np.random.default_rng(0)):
        if stage.phase == "assign":
            labels = data.whole.labels(stage.centers, stage.ranks)
            np.testing.assert_array_equal(labels[::40], oracle.nearest(X[::40], stage.centers))
    assert data.whole.assigner.memory.band > 1
