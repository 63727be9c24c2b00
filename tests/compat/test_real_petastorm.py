"""One script gives the same rows on real Petastorm and on Smalti's, whichever of them wrote."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import smalti
from support.samples import SCHEMA, sample_rows

from bench import petastorm_env

pytestmark = pytest.mark.heavy
SCRIPT = Path(__file__).with_name("petastorm_script.py")


def run(python, package, folder, cases):
    command = [*python, SCRIPT, package, f"file://{folder}", *cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def assert_both_read_alike(folder, cases):
    theirs = run(petastorm_env.python(), "petastorm", folder, cases)
    ours = run([sys.executable], "smalti.compat.petastorm", folder, cases)
    for case in cases:
        assert theirs[case], case
        assert ours[case] == theirs[case], case


def test_petastorm_reads_what_smalti_wrote(tmp_path):
    smalti.write_dataset(tmp_path, sample_rows(20), schema=SCHEMA, row_group_bytes=8000)
    assert_both_read_alike(tmp_path, ["schema", "rows", "split by number", "drop"])


def test_smalti_reads_what_petastorm_wrote(tmp_path):
    run(petastorm_env.python(), "petastorm", tmp_path, ["write"])
    cases = ["schema", "rows", "split by text", "transform", "batches", "batch transform"]
    assert_both_read_alike(tmp_path, cases)


def test_both_read_an_old_release(test_data):
    cases = ["schema", "without nulls", "epochs", "predicates", "selectors", "filters", "ngrams"]
    assert_both_read_alike(test_data / "petastorm-legacy/0.7.6", [*cases, "split by number"])
