"""Fits on a cluster of two worker processes, on loopback."""

import logging
import os
import signal

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_hybrid import ChainCRF, HybridLogisticRegression, L1MAPRegressor

rng = np.random.default_rng(0)
X = rng.standard_normal((60_000, 8)) * np.logspace(0, 3, 8)
y = (X[:, 0] + rng.logistic(size=len(X)) > 0).astype(int)


@pytest.fixture(scope="module")
def client():
    # The scheduler serves health checks even without a dashboard, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        LocalCluster(2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def lazy(array):
    return da.from_array(array, {0: 5000} if array.ndim == 1 else (5000, -1))


def from_files(folder):
    """Return X from files, and a folder in which each read leaves the number of its process."""
    (readers := folder / "readers").mkdir()

    def read(path):
        (readers / str(os.getpid())).touch()
        return np.load(path)

    blocks = []
    for k, block in enumerate(np.split(X, 12)):
        np.save(folder / f"{k}.npy", block)
        blocks.append(da.from_delayed(dask.delayed(read)(folder / f"{k}.npy"), block.shape, float))
    return da.concatenate(blocks), readers


def sent_bytes(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def test_the_workers_read_the_rows_and_keep_them(client, tmp_path):
    blocks, readers = from_files(tmp_path)
    labels = (blocks[:, 0] + blocks[:, 1] % 1 > 0.5).astype(int)
    # Compiling here spares each worker from it.
    reference = HybridLogisticRegression(tol=1e-10).fit(X, labels.compute())
    before = sent_bytes(client)
    model = HybridLogisticRegression(tol=1e-10).fit(blocks, labels)
    assert sent_bytes(client) - before < X.nbytes / 12
    assert {int(path.name) for path in readers.iterdir()} <= {*client.run(os.getpid).values()}
    assert_allclose(model.coef_, reference.coef_, rtol=1e-6)


def test_persisted_arrays_and_frames(client):
    reference = L1MAPRegressor(alpha=0.01).fit(X, y)
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=5).persist()
    for held in (lazy(X).persist(), frame):
        model = L1MAPRegressor(alpha=0.01).fit(held, y)
        assert_allclose(model.coef_, reference.coef_, rtol=1e-6)
        assert_allclose(model.predict(held).compute(), model.predict(X))


def test_a_bag_of_sequences(client):
    labels = y[:600].reshape(-1, 6).tolist()
    sequences = [[{"word": f"{x:.0f}"} for x in row] for row in X[:600, 0].reshape(-1, 6)]
    reference = ChainCRF(tol=1e-8).fit(sequences, labels)
    bags = (db.from_sequence(items, npartitions=4) for items in (sequences, labels))
    assert ChainCRF(tol=1e-7).fit(*bags).objective_ == pytest.approx(reference.objective_, rel=1e-6)


def test_a_nan_deep_in_one_partition(client):
    spoilt = X.copy()
    spoilt[43_210, 5] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN"):
        HybridLogisticRegression().fit(lazy(spoilt).persist(), y)


def test_a_killed_worker_costs_only_time(client, tmp_path):
    blocks, labels = lazy(X).persist(), lazy(y).persist()

    def die_once(block):
        with open(tmp_path / "reads", "ab", buffering=0) as file:
            file.write(b".")
            reads = file.tell()
        if reads == 30:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    expected = HybridLogisticRegression().fit(blocks.map_blocks(np.copy), labels).coef_
    workers = set(client.run(os.getpid).values())
    model = HybridLogisticRegression().fit(blocks.map_blocks(die_once, meta=X[:0]), labels)
    client.wait_for_workers(2)
    assert len(workers - set(client.run(os.getpid).values())) == 1
    assert_array_equal(model.coef_, expected)
