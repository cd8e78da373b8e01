import os
from pathlib import Path

import pytest


@pytest.fixture
def standard_input():
    """Makes a file this process's standard input."""
    before = os.dup(0)

    def read_from(name):
        with Path(name).open("rb") as file:
            os.dup2(file.fileno(), 0)

    yield read_from
    os.dup2(before, 0)
    os.close(before)
