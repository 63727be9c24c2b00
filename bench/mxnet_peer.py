"""MXNet 1.9.1 as an oracle and a peer, and the models to compare on.

It needs an old NumPy, so it is installed in a folder of its own, and only its C library ever enters
a process of ours.
"""

import functools
import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.harness import Array
from bench.paths import ROOT, cached
from bench.predict_api import Library, run_once

MXNET = "MXNet"
# Its wheel for aarch64 needs a library that it does not carry.
IS_AVAILABLE = platform.machine() == "x86_64"


def packages() -> Path:
    def install(folder: Path) -> None:
        group = f"{ROOT / 'pyproject.toml'}:mxnet"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        subprocess.run([*pip, "--target", folder, "--group", group], check=True)

    return cached("mxnet-1.9.1", install)


@functools.cache
def library(**settings: str) -> Library:
    """Loads MXNet with these environment variables. It takes over signals, so give it a process."""
    os.environ.update(settings, MXNET_SUBGRAPH_VERBOSE="0", MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0")
    return Library(packages() / "mxnet/libmxnet.so")


def reference_outputs(
    symbol: bytes, params: bytes, inputs: Mapping[str, Array], outputs: Sequence[str] = ()
) -> list[Array]:
    """From MXNet's own kernels, which define its operators, in place of oneDNN's."""
    plain = library(
        MXNET_MKLDNN_ENABLED="0",
        MXNET_USE_MKLDNN_RNN="0",
        MXNET_SUBGRAPH_BACKEND="NONE",
        OMP_NUM_THREADS="1",
    )
    return run_once(plain, symbol, params, inputs, outputs)


@dataclass(frozen=True)
class Checkpoint:
    symbol: Path
    shape: tuple[int, ...]
    # The input is uniform noise in this range.
    low: float = -1
    high: float = 1

    def contents(self) -> tuple[bytes, bytes]:
        [params] = self.symbol.parent.glob(self.symbol.name.replace("symbol.json", "*.params"))
        return self.symbol.read_bytes(), params.read_bytes()

    def input(self, batch: int = 1) -> Array:
        noise = np.random.default_rng(0).uniform(self.low, self.high, (batch, *self.shape))
        return noise.astype(np.float32)


# One or two of each family in Gluon's zoo, with an image size that keeps their dense layers small.
ZOO = {
    "alexnet": 67,
    "crnn": 32,  # which is not in the zoo
    "densenet121": 224,
    "inceptionv3": 299,
    "mobilenet0.5": 224,
    "mobilenetv2_1.0": 224,
    "resnet18_v1": 224,
    "resnet50_v2": 96,
    "squeezenet1.0": 224,
    "vgg11_bn": 32,
}


def zoo_model(name: str) -> Checkpoint:
    def export(folder: Path) -> None:
        folder.mkdir()
        script = [sys.executable, "-P", "-S", str(ROOT / "bench/mxnet_zoo.py")]
        environment = os.environ | {"PYTHONPATH": str(packages())}
        subprocess.run([*script, name, str(ZOO[name]), folder / "net"], env=environment, check=True)

    return Checkpoint(
        cached(f"models/{name}.mxnet", export) / "net-symbol.json", (3, ZOO[name], ZOO[name])
    )


# Real models, within the folder that SMALTI_TEST_DATA names.
REAL = {
    "mtcnn_det1": ("mtcnn/det1", (3, 240, 320), -1, 1),
    "mtcnn_det2": ("mtcnn/det2", (3, 24, 24), -1, 1),
    "mtcnn_det3": ("mtcnn/det3", (3, 48, 48), -1, 1),
    "mobileface_v1": ("mobileface/MobileFace_Identification_V1", (1, 100, 100), -1, 1),
    "mobileface_v3": ("mobileface/MobileFace_Identification_V3", (3, 112, 112), 0, 255),
    "lffd_plate": ("lffd-plate/plate_v1_small", (3, 480, 640), 0, 255),
}


def real_model(data: Path, name: str) -> Checkpoint:
    prefix, shape, low, high = REAL[name]
    return Checkpoint(data / f"mxnet-models/{prefix}-symbol.json", shape, low, high)
