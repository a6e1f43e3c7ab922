import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets, which are not part of the repository."""
    folder = os.environ.get("SKLEARN_HYBRID_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data sets: set SKLEARN_HYBRID_DATA to their folder")
    return Path(folder)
