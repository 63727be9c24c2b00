"""The cross builds that `./dev test --all` makes, and how to run their programs."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ARM, WINDOWS = ROOT / "build/aarch64", ROOT / "build/windows"
QEMU = ["qemu-aarch64", "-L", ARM / "root", "-E", f"LD_LIBRARY_PATH={ARM}/lib"]
WINE_ENVIRONMENT = {
    "WINEPREFIX": f"{WINDOWS}/wine",
    "WINEPATH": f"{WINDOWS}/bin",
    "WINEDEBUG": "-all",
    "LC_ALL": "C.UTF-8",
}


def marks_for(group, build):
    absent = pytest.mark.skipif(not (build / "bin").exists(), reason="./dev test --all builds it")
    return [pytest.mark.heavy, getattr(pytest.mark, group), absent]


def call(*command, variables=None, **options):
    """Runs a program of any platform."""
    environment = os.environ | WINE_ENVIRONMENT | (variables or {})
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def output_of(*command, **options):
    done = call(*command, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def compiled(platform, source, folder):
    """The command that runs a C program."""
    program = folder / "program.exe"
    common = [f"-I{ROOT}/include", ROOT / source, "-o", program]
    if platform == "windows":
        output_of("x86_64-w64-mingw32-gcc-posix", *common, WINDOWS / "smalti.lib")
        return ["wine", program]
    link = [f"--sysroot={ARM}/root", f"-L{ARM}/lib", "-lsmalti", "-lmxnet_predict"]
    output_of("aarch64-linux-gnu-gcc", *common, *link)
    return [*QEMU, program]
