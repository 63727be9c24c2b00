"""Small C libraries that change the machine which new processes see."""

import os
import subprocess
from pathlib import Path

from bench.paths import cached


def preloading(name: str) -> str:
    """LD_PRELOAD, with the library that bench/NAME.c makes."""
    command = ["cc", "-O1", "-shared", "-fPIC", str(Path(__file__).with_name(f"{name}.c")), "-o"]
    library = cached(f"{name}.so", lambda at: subprocess.run([*command, str(at)], check=True))
    return f"{library} {os.environ.get('LD_PRELOAD', '')}"


def pose_as(cpu: str) -> None:
    """From now on, new processes find no instructions beyond plain "avx2" or "avx512"."""
    # No processor without VNNI has the adders that Smalti uses on Zen 5.
    os.environ.update(
        LD_PRELOAD=preloading("older_cpu"), BENCH_CPU=cpu, SMALTI_DISABLE="adders,bf16"
    )
