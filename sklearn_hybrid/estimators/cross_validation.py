"""What the cross-validated estimators share: folds, paths and held-out scores.

A fold is a vector of weights that is zero on its held-out rows, so X is never copied to train.
"""

import copy
import inspect
import threading
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import StrOptions

from ..kernels.compiler import Array
from ..kernels.threads import run_slices
from ..objectives.base import Objective
from ..objectives.design import SECONDS_PER_PARAM, Design
from ..solvers.base import Result
from ..solvers.path import solve_path
from .base import resolve_solver
from .large_inputs import is_large
from .linear_model import LinearModel

# Numbers held at a time while scoring: of a path's parameters, and of held-out rows.
_CHUNK_ENTRIES = 2_000_000
# Folds with shorter iterations run side by side, which also keeps their memory small.
_SHORT_ITERATION = 4e-3


class Fold(NamedTuple):
    counts: Array  # how often each row is in the training set
    test: Array


class Runs(NamedTuple):
    """One fold's runs that fell `short`, and a sign that another fold has failed."""

    short: list[Result]
    abandoned: threading.Event


def for_each_fold(task: Callable[[int, Runs], None], n_folds: int, n_parts: int) -> list[Result]:
    """Do `task` for each fold, `n_parts` side by side. Return the runs that fell short.

    Folds that are left over take their turns with all threads.
    """
    abandoned, n_parts = threading.Event(), min(n_parts, n_folds)
    runs, shared = [Runs([], abandoned) for _ in range(n_folds)], n_folds - n_folds % n_parts

    def some(first: int, last: int) -> None:
        try:
            for k in range(first, last):
                if not abandoned.is_set():
                    task(k, runs[k])
        except BaseException:
            abandoned.set()
            raise

    try:
        run_slices(some, shared, n_parts)
        some(shared, n_folds)
    finally:  # Ctrl-C may also come while this thread waits for the others
        abandoned.set()
    return [result for own in runs for result in own.short]


def as_grid(name: str, values: Any, low: float, high: float) -> Array:
    """Return a number or a sequence of numbers within the limits as a float64 vector."""
    grid = np.atleast_1d(np.array(values, np.float64))
    if grid.ndim != 1 or not len(grid) or not ((grid >= low) & (grid <= high)).all():
        raise ValueError(
            f"{name} must be one or more numbers from {low:g} to {high:g}: {values!r}."
        )
    return grid


def held_out_scores(
    design: Design, test: Array, coef: Array, intercept: Array
) -> Iterator[tuple[slice, Array]]:
    """Yield slices of `test` with their scores, a column for each line of `coef`."""
    used = np.flatnonzero(coef.any(axis=0)) if design.is_sparse else None
    if used is not None and 0 < 2 * len(used) < design.n_features:
        coef = coef[:, used]
    table = coef[0].copy() if len(coef) == 1 else coef.T.copy()
    per_row = design.X.size / design.n_rows + len(coef)
    step = max(int(_CHUNK_ENTRIES / per_row), 256)
    for first in range(0, len(test), step):
        rows = test[first : first + step]
        run = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        X = design.X[rows[0] : rows[-1] + 1] if run else design.X[rows]
        if len(table) < design.n_features:
            X = X[:, used]
        elif not (design.is_sparse or X.flags.forc):
            X = np.array(X, order="K")
        yield slice(first, first + step), Design(X, design.n_threads).scores(table, intercept)


class PathModel(LinearModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
    }
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}
    cv: Any
    scoring: Any

    def _require_loaded(self, X: Any) -> None:
        if is_large(X):
            raise TypeError(
                f"{type(self).__name__} needs X in memory. Tune on a sample, then fit all the "
                "data with the estimator that has no cross-validation."
            )

    def _folds(self, design: Design, y: Array, weights: Array, groups: Any) -> list[Fold]:
        cv, n = self.cv, design.n_rows
        if cv is None and is_classifier(self):
            # Stratified folds cannot outnumber the rows of the largest class.
            cv = int(np.clip(np.unique(y, return_counts=True)[1].max(), 2, 5))
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        folds: list[Fold] = []
        rows = np.arange(n)
        given = {} if groups is None else {"groups": groups}
        for train, test in splitter.split(design.X, y, **given):
            counts = np.bincount(rows[train], minlength=n)
            fold = Fold(counts.astype(np.min_scalar_type(counts.max())), rows[test])
            if not (fold.counts @ weights > 0.0 and weights[fold.test].sum() > 0.0):
                raise ValueError(
                    f"Fold {len(folds)} of cv has no training rows or no test rows with weight."
                )
            folds.append(fold)
        if not folds:
            raise ValueError("cv gives no folds. If it is a generator, it may be used up.")
        return folds

    def _folds_at_once(self, design: Design, width: int) -> int:
        """Where passes are short, a thread for each fold gains more than threads within a pass."""
        seconds = design.sweep_seconds(width) + design.n_lines * width * SECONDS_PER_PARAM
        # A shared generator would give its numbers to whichever fold came first.
        seeded = isinstance(self.random_state, Integral)
        return design.n_threads if seeded and seconds < _SHORT_ITERATION else 1

    def _path(
        self, objective: Objective, strengths: Array, w: Array, runs: Runs
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield places in `strengths` with their parameters and iterations, some at a time."""
        order = np.argsort(-strengths, kind="stable")
        tables, n_iter, first = [], [], 0
        solver, settings = resolve_solver(self.solver), self._settings()
        for table, result in solve_path(solver, objective, strengths[order], w, settings):
            if runs.abandoned.is_set():
                return
            tables.append(table)
            n_iter += [1 if result is None else result.n_iter] * len(table)
            if result is not None and result.status != "converged":
                runs.short.append(result)
            last = first + len(n_iter)
            if last == len(order) or len(n_iter) * len(w) > _CHUNK_ENTRIES:
                yield order[first:last], np.concatenate(tables), np.array(n_iter)
                tables, n_iter, first = [], [], last

    def _scorer(
        self, X: Any, y: Any, sample_weight: Array | None, test: Array
    ) -> Callable[[Array, Any], float]:
        """Return `scoring` on the rows `test`, as a function of `coef_` and `intercept_`."""
        scorer, given = get_scorer(self.scoring), {}
        metric = getattr(scorer, "_score_func", scorer)
        accepted = inspect.signature(metric).parameters
        if sample_weight is not None and "sample_weight" in accepted:
            given["sample_weight"] = sample_weight[test]
        # Probabilities have a column for every class, also for one that these rows lack.
        if "labels" in accepted and getattr(scorer, "_response_method", "predict") != "predict":
            scorer = copy.copy(scorer)
            scorer._kwargs = {"labels": self.classes_, **scorer._kwargs}
        X = _safe_indexing(X, test)
        model = copy.copy(self)

        def score(coef: Array, intercept: Any) -> float:
            model.coef_, model.intercept_ = coef, intercept
            return scorer(model, X, y[test], **given)

        return score
