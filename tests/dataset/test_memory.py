"""Memory obeys the budget, plus one page, however large a row group is."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from support.jobs import write

MB = 1 << 20
BUDGET = 64 * MB
GROUP = 256 * MB

SCRIPT = f"""
import sys, time, smalti
from bench.harness import memory_mb
dataset = smalti.open_dataset(sys.argv[1])
next(dataset.rows(columns=["id"]))
before = memory_mb("VmRSS")
rows = dataset.rows(memory_budget={BUDGET}, shuffle=sys.argv[2] == "True")
next(rows)
time.sleep(0.2)  # A slow caller lets the reader run as far ahead as it will.
assert sum(len(row["raw"]) for row in rows) == {GROUP - MB}
print((memory_mb("VmHWM") - before) * 1e6)
"""


@pytest.mark.heavy
@pytest.mark.parametrize(("compression", "page"), [("none", 0), ("snappy", GROUP)])
def test_row_group_of_256_mb_in_one_page(tmp_path, compression, page):
    noise = np.random.default_rng(0).bytes(MB)
    table = pa.table({"id": range(GROUP // MB), "raw": [noise] * (GROUP // MB)})
    pages = {"use_dictionary": False, "data_page_size": 2 * GROUP, "compression": compression}
    path = write(tmp_path / "a.parquet", table, **pages)
    many_workers = os.environ | {"SMALTI_THREADS": "16", "PYTHONPATH": os.pathsep.join(sys.path)}
    for shuffle in [False, True]:
        command = [sys.executable, "-c", SCRIPT, path, str(shuffle)]
        used = float(subprocess.check_output(command, env=many_workers, timeout=120))
        assert used <= BUDGET + page, f"{used / MB:.0f} MB"
    path.unlink()
