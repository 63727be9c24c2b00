"""A short run of each fuzzer, which is the same each time. `./dev fuzz` makes long ones."""

import re
import subprocess
from pathlib import Path

import pytest
from fuzz import corpus

PROGRAM = Path(__file__).parents[2] / "build/asan/bin/fuzz"
# Comparisons of addresses and the clock would otherwise steer the mutations.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-reload=0", "-entropic=0"]
# As in ./dev: this AddressSanitizer cannot cope with the address randomisation of newer kernels.
UNRANDOMISED = ["sh", "-c", 'setarch -R true && exec setarch -R "$@"; exec "$@"', "sh"]


@pytest.mark.heavy
@pytest.mark.skipif(not PROGRAM.exists(), reason="./dev test --all builds the fuzzers")
@pytest.mark.parametrize("target", corpus.TARGETS)
def test_fuzzer_finds_nothing(target, tmp_path):
    corpus.write(target, tmp_path / "corpus")
    options = [
        f"--target={target}",
        *REPEATABLE,
        "-runs=6000",
        "-timeout=60",
    ]
    command = [*UNRANDOMISED, PROGRAM, *options, "corpus"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-6000:]
    assert re.search(r"Done \d+ runs", done.stderr)
