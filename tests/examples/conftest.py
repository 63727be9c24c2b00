import os
import subprocess
import sys
from pathlib import Path

import pytest
import smalti

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example():
    """Runs a script of examples/ as a user would, with any further environment variables."""

    def run(script, *arguments, status=0, **variables):
        package = {"PYTHONPATH": str(Path(smalti.__file__).parents[1])}
        result = subprocess.run(
            [sys.executable, EXAMPLES / script, *arguments],
            env=os.environ | package | variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        return result

    return run
