"""Paragraphs of numpydoc that several estimators have in common."""

import textwrap

_RUN_PARAMETERS = """\
max_iter : int, default=None
    The most iterations on the full data (epochs for "sgd"). None allows 10,000 (2,000 epochs).
random_state : int, RandomState instance or None, default=0
    Seeds the order in which examples are drawn.
n_jobs : int, default=None
    Threads. None uses the cores that the process may use.
verbose : int, default=0
    With 1 or more, show a progress bar."""

_PARAGRAPHS = {
    "linear_parameters": """\
fit_intercept : bool, default=True
    Whether to fit an intercept. It is never penalised or bounded.
positive : bool, default=False
    Keep the coefficients at zero or above.
bounds : (lower, upper), default=None
    Limits of the coefficients. Each is a number, an array of shape (n_features,) or None.
penalty_factor : array-like of shape (n_features,), default=None
    Multiplies each feature's penalty; 0 leaves it unpenalised.""",
    "solver_parameters": """\
solver : {"hybrid", "gd", "newton", "lbfgs", "sgd"} or solver instance, default="hybrid"
    An instance of a class in `sklearn_hybrid.solvers` carries that solver's options.
    scikit-learn's other solver names select the default.
tol : float, default=1e-6
    The largest relative gap ``(f - f*) / f*`` between the objective and its optimum.
"""
    + _RUN_PARAMETERS,
    "cv": """\
cv : int, splitter or iterable, default=None
    The folds, as in `sklearn.model_selection.check_cv`; five by default, or as many as
    the largest class has rows if that is fewer.""",
    "run_parameters": _RUN_PARAMETERS,
    "warm_start": """\
warm_start : bool, default=False
    Start from the previous fit, if it has the same shape.""",
    "input_attributes": """\
history_ : dict of ndarray
    "objective", "passes", "seconds", "batch_size" and "step" at each iteration of the last run.
    The objective on a partial batch is an estimate. Targets that share a run are each scaled to
    about unit variance.
n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features_in_,)
    Set when X has column names that are all strings.""",
    "no_effect": """\
Accepted so that scikit-learn scripts run; no effect.""",
}


def with_shared_docs[T](documented: T) -> T:
    """Replace each line ``{name}`` of a docstring by that paragraph."""
    lines = (documented.__doc__ or "").split("\n")
    for number, line in enumerate(lines):
        if (name := line.strip()[1:-1]) in _PARAGRAPHS:
            lines[number] = textwrap.indent(_PARAGRAPHS[name], line[: line.index("{")])
    documented.__doc__ = "\n".join(lines)
    return documented
