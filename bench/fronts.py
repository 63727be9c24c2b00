"""One MXNet model through each of Smalti's interfaces."""

import ctypes
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.harness import Array
from bench.paths import ROOT

PYTHON, CPP = "Python", "smalti/model.h"
# In the order of fronts.cc.
NATIVE = ["smalti/smalti.h", CPP, "c_predict_api.h", "MxNetCpp.h"]


def compile_fronts(folder: Path) -> Path:
    import smalti

    libraries, result = smalti.get_library_dir(), folder / "fronts.so"
    command = ["c++", "-std=c++20", "-O1", "-shared", "-fPIC", f"-I{smalti.get_include()}"]
    link = [f"-L{libraries}", "-lsmalti", "-lmxnet_predict", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*command, ROOT / "bench/fronts.cc", *link, "-o", result], check=True)
    return result


def open_front(front: str, compiled: Path, symbol: Path, x: Array) -> Callable[[], Array]:
    """A function that runs the model on `x`, and returns its first output."""
    import smalti

    model = smalti.load(symbol)
    name = model.outputs[0].name
    if front == PYTHON:
        return lambda: model.run({"data": x})[name]

    y = np.zeros_like(model.run({"data": x})[name])
    [params] = symbol.parent.glob("*.params")
    library = ctypes.CDLL(str(compiled))
    library.open_front.restype = ctypes.c_void_p
    files = bytes(symbol), bytes(params)
    handle = library.open_front(NATIVE.index(front), *files, x.ctypes.shape, x.ndim)
    pointers = [ctypes.c_void_p(address) for address in (handle, x.ctypes.data, y.ctypes.data)]

    def run(_kept_alive: Array = x) -> Array:
        library.run_front(*pointers, y.size)
        return y

    return run
