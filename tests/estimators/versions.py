"""What differs between the supported versions of scikit-learn."""

import sklearn
from sklearn.callback import ScoringMonitor
from sklearn.utils.fixes import parse_version

SINCE_1_10 = parse_version(sklearn.__version__).release >= (1, 10)


def scoring_monitor(scoring):
    return ScoringMonitor(**{"scoring_train" if SINCE_1_10 else "scoring": scoring})


def logged(monitor):
    return getattr(monitor.get_logs(), "train_scores" if SINCE_1_10 else "data")
