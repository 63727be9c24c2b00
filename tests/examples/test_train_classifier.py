import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.heavy
def test_it_learns():
    script = Path(__file__).parents[2] / "examples/train_classifier.py"
    output = subprocess.check_output([sys.executable, script], text=True, timeout=300)
    assert int(re.findall(r"(\d+)% of 180", output)[-1]) >= 90, output
