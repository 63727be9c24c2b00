import subprocess
import sys

import pytest


def test_what_earlier_releases_stored_reads_back_the_same(test_data):
    check = test_data.parent / "released/check.py"
    if not check.exists():
        pytest.skip("the files of earlier releases do not lie beside the test data")
    done = subprocess.run([sys.executable, check], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
