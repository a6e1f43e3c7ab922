"""scikit-learn's own tests pass with our classes in place of its linear models."""

import re
import subprocess
import sys
from pathlib import Path

MODULES = ["base", "common", "coordinate_descent", "logistic", "ridge", "sparse_coordinate_descent"]


def test_the_installed_tests_of_scikit_learn(tmp_path):
    # An empty configuration: those tests are not written for ours, in which warnings are errors.
    (tmp_path / "pytest.ini").touch()
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings"]
    command += ["-c", tmp_path / "pytest.ini", "-p", "tests.estimators.swapped_in", "--pyargs"]
    command += [f"sklearn.linear_model.tests.test_{name}" for name in MODULES]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 800
