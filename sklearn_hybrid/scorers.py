"""Ready-made ``scoring=`` arguments for models of sequences."""

from sklearn.metrics import make_scorer

from . import metrics

flat_accuracy = make_scorer(metrics.flat_accuracy_score)
sequence_accuracy = make_scorer(metrics.sequence_accuracy_score)
chunk_precision = make_scorer(metrics.chunk_precision_score)
chunk_recall = make_scorer(metrics.chunk_recall_score)
chunk_f1 = make_scorer(metrics.chunk_f1_score)
