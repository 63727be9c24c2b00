"""Runs the cases for Ray and Spark where nothing can leave the machine."""

from pathlib import Path

import pytest
from support.isolated import run_isolated

from bench import petastorm_env


@pytest.mark.heavy
@pytest.mark.isolated
@pytest.mark.clusters
@pytest.mark.parametrize("engine", ["ray", "spark"])
def test_on(engine):
    if engine == "spark":
        petastorm_env.python()  # It is installed here, where packages can still be fetched.
    run_isolated(Path(__file__).with_name(f"{engine}_cases.py"))
