"""From files and feature dicts to the arrays that sequence models read."""

from .conll import load_conll
from .encoded import EncodedSequences
from .encoding import encode_sequences
from .vocabulary import Vocabulary
from .windows import WindowFeatures

__all__ = ["EncodedSequences", "Vocabulary", "WindowFeatures", "encode_sequences", "load_conll"]

# Pickles name the public path, so they outlive any reshaping of the modules.
for _cls in (EncodedSequences, Vocabulary):
    _cls.__module__ = __name__
