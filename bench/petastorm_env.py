"""Real Petastorm, in an environment of its own, which is made on first use."""

import subprocess
import sys
import zlib
from pathlib import Path

from bench.paths import ROOT, cached

_REQUIREMENTS = ROOT / "bench" / "petastorm-requirements.txt"


def _install(folder: Path) -> None:
    print("Installing Petastorm in an environment of its own", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [str(folder / "bin" / "python"), "-I", "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "-r", str(_REQUIREMENTS)], check=True, stdout=sys.stderr)


def python() -> list[str]:
    """The command that starts that environment's interpreter, with none of our paths."""
    folder = cached(f"petastorm-{zlib.crc32(_REQUIREMENTS.read_bytes()):08x}", _install)
    return [str(folder / "bin" / "python"), "-I", "-W", "ignore"]
