"""ChainCRF against sklearn-crfsuite: fit, predict and marginals.

Both get the same features and their default stopping rules; sklearn-crfsuite gets vectors as dicts.
Run as a script, it measures the peak memory of the cases that it is given.
"""

import functools
import multiprocessing
import re
import sys
from pathlib import Path
from typing import Any

from chain_cases import CASES, as_dicts
from harness import best_time
from racing import Cell, Race

from sklearn_hybrid import ChainCRF

PENALTIES = {"L2": {}, "L1": {"c1": 0.1, "c2": 0.1}}
# Sequences to predict.
TEST_SIZE = 2000
CALLS = ("fit", "predict", "predict_marginals", "predict_single")
GAP = 1e-4
# CRFsuite is not waited for beyond this many iterations, on the one case where they take minutes.
PATIENCE = {("CoNLL-2000", "L1"): 250}


def contender(ours: bool, penalty: str, X: list[Any]) -> tuple[Any, list[Any]]:
    options: dict[str, Any] = {"all_possible_transitions": True, **PENALTIES[penalty]}
    if ours:
        return ChainCRF(**options), X
    import sklearn_crfsuite

    # By default CRFsuite drops the features whose values have a negative sum.
    return sklearn_crfsuite.CRF(min_freq=-1e30, **options), as_dicts(X)


def clock(model: Any, X: list[Any], y: list[Any]) -> list[float]:
    test = X[:TEST_SIZE]
    return [
        best_time(lambda: model.fit(X, y), budget=2.0, most=5),
        best_time(lambda: model.predict(test), budget=0.2),
        best_time(lambda: model.predict_marginals(test), budget=0.2),
        best_time(lambda: [model.predict_single(x) for x in test[:100]], budget=0.1),
    ]


@functools.cache
def races(case: str, penalty: str) -> dict[str, Race]:
    X, y = CASES[case]()
    ours, peer = contender(True, penalty, X), contender(False, penalty, X)
    clock(*ours, y)  # loads or compiles every kernel that this size needs
    peer[0].max_iterations = PATIENCE.get((case, penalty))
    our_times, peer_times = clock(*ours, y), clock(*peer, y)
    last = peer[0].training_log_.last_iteration
    excess = ours[0].objective_ / last["loss"] - 1
    if excess > GAP:
        raise RuntimeError(f"Our objective is above CRFsuite's by {excess:.1e}")
    found = {
        call: Race(mine, "CRFsuite", theirs)
        for call, mine, theirs in zip(CALLS, our_times, peer_times, strict=True)
    }
    cut_short = last["num"] == peer[0].max_iterations and excess < -GAP
    note = f"{sum(map(len, y)):,} tokens"
    return found | {
        "fit": found["fit"]._replace(peer="none" if cut_short else "CRFsuite", note=note)
    }


def _race(case: str, penalty: str, call: str) -> Race:
    return races(case, penalty)[call]


FITS: dict[str, Cell] = {
    f"CRF: {case}, {penalty}": functools.partial(_race, case, penalty, "fit")
    for case in CASES
    for penalty in PENALTIES
}
PREDICTION: dict[str, Cell] = {
    f"CRF {call}: {case}": functools.partial(_race, case, "L2", call)
    for call in CALLS[1:]
    for case in ("CoNLL-2000", "3 labels", "100 labels", "short", "long", "dense vectors")
}


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def peak_memory(case: str, penalty: str, ours: bool) -> list[str]:
    """Return how far a fit raises the resident memory, and the process's peak. Linux only."""
    X, y = CASES[case]()
    model, X = contender(ours, penalty, X)
    if not ours:
        model.max_iterations = 8  # by then it has filled its memory of six steps
    model.fit(X[:100], y[:100])
    before = _megabytes("VmRSS")
    model.fit(X, y)
    return [f"{_megabytes('VmHWM') - before:.0f} MB", f"{_megabytes('VmHWM'):.0f} MB"]


if __name__ == "__main__":
    print("| Case | ChainCRF adds | Peak | CRFsuite adds | Peak |")
    for case in sys.argv[1:] or CASES:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            ours, peer = (pool.apply(peak_memory, (case, "L2", side)) for side in (True, False))
        print("|", " | ".join([case, *ours, *peer]), "|", flush=True)
