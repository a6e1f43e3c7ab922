"""Any accepted form of sequences to `EncodedSequences`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .dicts import encode_dicts
from .encoded import EncodedSequences
from .matrices import encode_matrices, holds_matrices
from .ragged import as_list, flatten
from .vocabulary import Vocabulary


# A long double beyond float64 becomes infinite, and is refused as such.
@np.errstate(over="ignore")
def encode_sequences(X: Any, vocabulary: Vocabulary | None = None) -> EncodedSequences:
    """Read the features of `X` once, for use in many fits.

    Nothing is learned here: a model takes its attributes from the sequences that it is fitted on,
    so encoding before cross-validation leaks nothing.

    Parameters
    ----------
    X : list of sequences
        A sequence is a list of tokens, or a 2-D array or sparse matrix with one row a token. A
        token is a list of strings, or a dict of strings, numbers, bools, vectors, lists of strings
        and such dicts.
    vocabulary : Vocabulary, optional
        Number named attributes as it does, and drop those that it lacks.

    Returns
    -------
    EncodedSequences
    """
    if not isinstance(X, EncodedSequences):
        sequences = [
            list(sequence) if isinstance(sequence, Iterator) else sequence
            for sequence in as_list(X, "X", "sequences")
        ]
        if holds_matrices(sequences):
            return encode_matrices(sequences)
        return encode_dicts(*flatten(sequences, "X", "tokens"), vocabulary)
    if vocabulary is None or X.vocabulary is None or X.vocabulary is vocabulary:
        return X
    used = X.used_attributes()
    numbers = np.empty(X.n_attributes, np.int32)
    numbers[used] = vocabulary.translate(X.vocabulary, used)
    return X.renumber(numbers, vocabulary)
