"""scikit-learn's side: check input, build an objective, call a solver, set attributes."""
