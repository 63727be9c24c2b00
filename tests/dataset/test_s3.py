"""Runs s3_cases.py in a network namespace that has only loopback, so nothing can reach a cloud."""

import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net"]


@pytest.mark.heavy
def test_s3():
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine does not allow a network namespace")
    cases = Path(__file__).with_name("s3_cases.py")
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
