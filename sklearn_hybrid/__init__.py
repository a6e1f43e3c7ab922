"""Linear models and CRFs for scikit-learn, on one solver backend."""
