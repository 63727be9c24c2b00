import os
import signal
import sys
from pathlib import Path

import pytest

# PyTorch loads Triton if it can, whose copy of LLVM aborts a process that has TensorFlow's.
sys.modules["triton"] = None

# A shell starts background jobs with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real files that the project does not ship."""
    folder = os.environ.get("SMALTI_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SMALTI_TEST_DATA does not name the folder of outside test files")
    return Path(folder)
