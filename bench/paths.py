"""Where the benchmark keeps the inputs that it builds."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "bench"


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder `name` in the cache. `make` writes it the first time."""
    path = CACHE / name
    if not path.exists():
        # An interrupted build must not be mistaken for a finished one.
        scratch = path.parent / f".partial-{os.getpid()}-{path.name}"
        scratch.mkdir(parents=True)
        try:
            make(scratch / path.name)
            (scratch / path.name).rename(path)
        finally:
            shutil.rmtree(scratch)
    return path
