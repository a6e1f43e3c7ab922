"""Fits survive what happens around them: other processes, forks, threads and Ctrl-C."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_hybrid
from sklearn_hybrid import HybridLogisticRegression
from sklearn_hybrid.kernels import threads
from tests.estimators.problems import MODELS, draw, draw_for

ROOT = str(Path(sklearn_hybrid.__file__).parents[1])


def start(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def output(process):
    try:
        text = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return text.strip()


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """A file of fitted models with their data, which is large enough to be split among threads."""
    fitted = []
    for model in MODELS.values():
        X, y = draw_for(model, 30_000, 30)
        fitted.append((clone(model).set_params(n_jobs=2).fit(X, y), X, y))
    path = tmp_path_factory.mktemp("process") / "jobs.pickle"
    path.write_bytes(pickle.dumps(fitted))
    return path


REFIT = """
import os, pickle, sys
from sklearn.base import clone

def refit():
    for model, X, y in pickle.load(open(sys.argv[1], "rb")):
        assert (clone(model).fit(X, y).coef_ == model.coef_).all()
"""


def test_a_second_process_compiles_nothing_and_gets_the_same_bits(jobs):
    script = """
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    refit()
print(len(compiled.buffer))
"""
    assert output(start(REFIT + script, jobs)) == "0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fit_in_a_forked_child(jobs):
    script = """
import signal, threading, warnings
refit()
assert threading.active_count() > 1
warnings.simplefilter("ignore", DeprecationWarning)
if os.fork() == 0:
    signal.alarm(300)
    refit()
    os._exit(0)
print(os.wait()[1])
"""
    assert output(start(REFIT + script, jobs)) == "0"


def test_fits_in_several_threads_at_once(jobs):
    work = 4 * pickle.loads(jobs.read_bytes())
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda job: clone(job[0]).fit(*job[1:]).coef_, work))
        assert threadpool_info() == before
    for coef, (model, _, _) in zip(found, work, strict=True):
        assert_array_equal(coef, model.coef_)


def test_a_fit_leaves_other_threads_free_to_limit_blas():
    def limited():
        with threadpool_limits(1, "blas"):
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    HybridLogisticRegression().fit(*draw()[::2])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() <= {1}


def test_the_workers_of_a_search_share_the_cores():
    def n_threads(model, X, y):
        return threads.thread_count(model.n_jobs)

    X, _, y = draw()
    search = GridSearchCV(
        HybridLogisticRegression(), {"C": [1, 2]}, scoring=n_threads, n_jobs=2, cv=2, refit=False
    )
    used = search.fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(used, max(threads.thread_count(None) // 2, 1))


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_ends_a_fit_and_leaves_the_earlier_one(jobs):
    script = """
import signal, threading
from sklearn_hybrid.solvers import SGD
signal.signal(signal.SIGINT, signal.default_int_handler)
model, X, y = pickle.load(open(sys.argv[1], "rb"))[-1]
coef = model.fit(X, y).coef_
model.set_params(solver=SGD(method="constant", step_size=0.1), tol=0.0, max_iter=10**9)
clone(model).set_params(tol=1.0).fit(X, y)
threading.Timer(0.3, print, ["fitting"], {"flush": True}).start()
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print(model.coef_ is coef)
refit()
"""
    process = start(REFIT + script, jobs)
    assert process.stdout.readline() == "fitting\n"
    process.send_signal(signal.SIGINT)
    assert output(process) == "True"


@pytest.mark.parametrize("n_parts", [1, 2])
def test_a_long_pass_is_cut_into_calls_that_let_ctrl_c_through(n_parts):
    calls = []
    threads.run_rounds(lambda part, a, b: calls.append((a, b)), 6000, n_parts, seconds=60.0)
    starts, stops = np.array(sorted(calls)).T
    assert_array_equal([0, *stops], [*starts, 6000])
    assert (stops - starts).max() <= 50
