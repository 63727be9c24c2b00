"""Runs s3_cases.py where nothing can reach a cloud."""

from pathlib import Path

import pytest
from support.isolated import run_isolated


@pytest.mark.heavy
@pytest.mark.isolated
def test_s3():
    run_isolated(Path(__file__).with_name("s3_cases.py"))
