"""ChainCRF against sklearn-crfsuite: fit, predict, marginals and peak memory.

    python examples/benchmarks/chain.py [CASE ...] [--penalty L2|L1] [--memory]

Both get the same features and their default stopping rules; sklearn-crfsuite gets vectors as dicts.
The two cases from CoNLL-2000 need SKLEARN_HYBRID_DATA.
"""

import argparse
import multiprocessing
import re
from pathlib import Path
from typing import Any

import sklearn_crfsuite
from chain_cases import CASES, as_dicts
from harness import best_time, machine, show_seconds

from sklearn_hybrid import ChainCRF

PENALTIES = {"L2": {}, "L1": {"c1": 0.1, "c2": 0.1}}
# Sequences to predict.
TEST_SIZE = 2000


def contender(ours: bool, penalty: str, X: list[Any]) -> tuple[Any, list[Any]]:
    options: dict[str, Any] = {"all_possible_transitions": True, **PENALTIES[penalty]}
    if ours:
        return ChainCRF(**options), X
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


def race(case: str, penalty: str) -> list[str]:
    X, y = CASES[case]()
    ours, peer = contender(True, penalty, X), contender(False, penalty, X)
    ours[0].fit(X[:100], y[:100])
    our_times, peer_times = clock(*ours, y), clock(*peer, y)
    excess = ours[0].objective_ / peer[0].training_log_.last_iteration["loss"] - 1
    ratios = [f"{theirs / mine:.1f}x" for mine, theirs in zip(our_times, peer_times, strict=True)]
    return [show_seconds(our_times[0]), show_seconds(peer_times[0]), *ratios, f"{excess:+.0e}"]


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


def weigh(case: str, penalty: str) -> list[str]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ours, peer = (pool.apply(peak_memory, (case, penalty, side)) for side in (True, False))
    return ours + peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--penalty", choices=PENALTIES)
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    headings = ["ChainCRF", "CRFsuite", "Fit", "Predict", "Marginals", "Single", "Objective"]
    if arguments.memory:
        headings = ["ChainCRF adds", "Peak", "CRFsuite adds", "Peak"]
    print(machine("sklearn-hybrid", "numba", "sklearn-crfsuite", "python-crfsuite"), end="\n\n")
    print("| Case | Penalty |", " | ".join(headings), "|\n|" + "---|" * (len(headings) + 2))
    for case in arguments.cases or CASES:
        for penalty in [arguments.penalty] if arguments.penalty else PENALTIES:
            try:
                cells = (weigh if arguments.memory else race)(case, penalty)
            except FileNotFoundError as error:
                cells = [f"skipped: {error}"]
            print("|", " | ".join([case, penalty, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
