"""Features from a window of neighbouring tokens."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from ..kernels.compiler import Array
from .encoded import EncodedSequences, boundaries
from .ragged import as_list, flatten, locate
from .vocabulary import Vocabulary

type Template = list[tuple[int, int]]


def _is_term(term: Any) -> bool:
    return (
        isinstance(term, list | tuple)
        and len(term) == 2
        and all(isinstance(number, Integral) and abs(int(number)) < 2**31 for number in term)
    )


def _parse(templates: Any, n_columns: int) -> list[Template]:
    if templates is None:
        spans = [[k] for k in range(-2, 3)] + [[-1, 0], [0, 1]]
        return [[(c, k) for k in span] for c in range(n_columns) for span in spans]
    parsed = [[template] if _is_term(template) else template for template in templates]
    for template in parsed:
        if not isinstance(template, list | tuple) or not all(map(_is_term, template)):
            raise ValueError(
                f"A template is a (column, offset) pair or a list of them, not {template!r}."
            )
        for column, _ in template:
            if not 0 <= column < n_columns:
                raise ValueError(f"A template reads column {column}; tokens have {n_columns}.")
    if not parsed:
        raise ValueError("templates is empty.")
    return [[(int(column), int(offset)) for column, offset in template] for template in parsed]


class _Columns:
    """The tokens' columns as numbered strings, which can be read at an offset."""

    def __init__(self, X: Any, n_columns: int | None = None) -> None:
        tokens, self.starts = flatten(X, "X", "tokens")
        for t, token in enumerate(tokens):
            if type(token) is not tuple:
                name = f"In {locate(self.starts, t)}: a token"
                tokens[t] = token = (
                    [token] if isinstance(token, str) else as_list(token, name, "columns")
                )
            n_columns = len(token) if n_columns is None else n_columns
            if len(token) != n_columns:
                raise ValueError(
                    f"In {locate(self.starts, t)}: {len(token)} column(s) instead of {n_columns}."
                )
        if not n_columns:
            raise ValueError("X holds no tokens, or tokens without columns.")
        self.n_columns, self.n_tokens = n_columns, len(tokens)
        lengths = np.diff(self.starts)
        self.position = np.arange(len(tokens)) - np.repeat(self.starts[:-1], lengths)
        self.length = np.repeat(lengths, lengths)
        self.numbered = []
        for c in range(n_columns):
            seen: dict[str, int] = {}
            codes = [seen.setdefault(str(token[c]), len(seen)) for token in tokens]
            self.numbered.append((np.array(codes, np.int64), list(seen)))

    def shifted(self, column: int, offset: int) -> tuple[Array, Array]:
        """Return a code for each token, and the codes' strings. <-1> and <+1> pad the edges."""
        codes, strings = self.numbered[column]
        target = self.position + offset
        overshoot = np.minimum(target, 0) + np.maximum(target - self.length + 1, 0)
        outside = overshoot != 0
        distances, pads = np.unique(overshoot[outside], return_inverse=True)
        codes = np.roll(codes, -offset)
        codes[outside] = len(strings) + pads
        return codes, np.array(strings + [f"<{d:+}>" for d in distances.tolist()], object)

    def expand(self, template: Template, min_count: int) -> tuple[Array, list[str]]:
        """Return the template's attributes, and which each token has; -1 for a rare one."""
        terms = [self.shifted(*term) for term in template]
        joint = np.zeros(self.n_tokens, np.int64)
        for k, (codes, strings) in enumerate(terms):
            joint = joint * len(strings) + codes
            if k:
                joint = np.unique(joint, return_inverse=True)[1]
        counts = np.bincount(joint)
        example = np.empty(len(counts), np.int64)
        example[joint] = np.arange(self.n_tokens)
        kept = counts >= min_count
        parts = [strings[codes[example[kept]]].tolist() for codes, strings in terms]
        prefix = " ".join(f"{column}[{offset}]" for column, offset in template) + ":"
        names = [prefix + " ".join(values) for values in zip(*parts, strict=True)]
        which = np.where(kept, np.cumsum(kept) - 1, -1)[joint]
        return which, names if template else ["bias"] * int(kept.sum())


class WindowFeatures(TransformerMixin, BaseEstimator):
    """Turn columns of strings into indicator features of each token's neighbourhood.

    Parameters
    ----------
    templates : list, optional
        Each template is a ``(column, offset)`` pair or a list of such pairs, and gives each token
        one attribute: ``[(1, -1), (1, 0)]`` makes names like ``"1[-1] 1[0]:DT NN"``. Places beyond
        the edges read ``"<-1>"``, ``"<+1>"`` and so on. The empty list is a constant, ``"bias"``.
        By default, for every column: offsets -2 to 2, and the pairs at (-1, 0) and (0, 1).
    min_count : int, default=1
        Drop the attributes that occur fewer times in the training data.

    Attributes
    ----------
    templates_ : list of lists of (column, offset)
        The templates in use.
    vocabulary_ : Vocabulary
        The attributes kept.
    n_columns_ : int
        The number of columns of a token.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "templates": [list, tuple, None],
        "min_count": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(self, templates: Any = None, *, min_count: int = 1) -> None:
        self.templates = templates
        self.min_count = min_count

    def fit(self, X: Any, y: Any = None) -> Self:
        """Collect the attributes of `X`, a list of sequences of strings or tuples of strings."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> EncodedSequences:
        """Collect the attributes of `X` and return its features."""
        self._validate_params()
        columns = _Columns(X)
        templates = _parse(self.templates, columns.n_columns)
        encoded = _encode(columns, templates, self.min_count, None)
        self.templates_, self.n_columns_ = templates, columns.n_columns
        self.vocabulary_: Any = encoded.vocabulary
        return encoded

    def transform(self, X: Any) -> EncodedSequences:
        """Return the features of `X`, without the attributes that `fit` did not keep."""
        check_is_fitted(self)
        return _encode(_Columns(X, self.n_columns_), self.templates_, 1, self.vocabulary_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the attributes."""
        check_is_fitted(self)
        return np.array(self.vocabulary_.names(), object)


def _encode(
    columns: _Columns, templates: list[Template], min_count: int, known: Vocabulary | None
) -> EncodedSequences:
    vocabulary = Vocabulary() if known is None else known
    table = np.empty((columns.n_tokens, len(templates)), np.int32)
    for k, template in enumerate(templates):
        which, names = columns.expand(template, min_count)
        table[:, k] = np.append(vocabulary.find(names, add=known is None), -1)[which]
    present = table >= 0
    return EncodedSequences(
        starts=columns.starts,
        entry_starts=boundaries(present.sum(axis=1)),
        indices=table[present],
        values=np.empty(0),
        dense=np.empty((columns.n_tokens, 0)),
        dense_attributes=np.empty(0, np.int32),
        n_attributes=len(vocabulary),
        vocabulary=vocabulary,
    )
