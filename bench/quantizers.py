"""Quantised files, as ONNX Runtime's tools and OpenVINO's write them."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.harness import Array
from bench.models import WORKLOADS, onnx_file
from bench.paths import cached
from bench.workload import INPUT


def quantized_file(name: str) -> Path:
    """A transformer in the dynamic form, and any other in QDQ, with a scale for each filter."""

    def quantize(path: Path) -> None:
        from onnxruntime import quantization as tools

        logging.disable(logging.WARNING)
        workload = WORKLOADS[name]
        if workload.like_bert:
            tools.quantize_dynamic(onnx_file(name), path)
            return
        samples = np.random.default_rng(1).standard_normal((2, 1, *workload.sample), np.float32)
        feeds = ({INPUT: sample} for sample in samples)
        methods = {"get_next": lambda _: next(feeds, None)}
        reader = type("Reader", (tools.CalibrationDataReader,), methods)()
        unsigned = tools.QuantType.QUInt8
        tools.quantize_static(
            onnx_file(name), path, reader, per_channel=True, activation_type=unsigned
        )

    return cached(f"models/{name}.int8.onnx", quantize)


def _install_nncf(folder: Path) -> None:
    print("Installing NNCF in a folder of its own", file=sys.stderr)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
    subprocess.run([*map(str, pip), "nncf"], check=True, stdout=sys.stderr)


def write_with_nncf(source: Path, samples: list[Array], is_transformer: bool, folder: Path) -> None:
    """Writes folder/model.xml. It changes this process's paths, so it needs one of its own."""
    os.environ["NNCF_CI"] = "1"  # Or else it reports its use.
    sys.path.append(str(cached("nncf", _install_nncf)))
    import nncf  # type: ignore[import-not-found]
    import openvino

    model = openvino.Core().read_model(source)
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    quantized = nncf.quantize(model, nncf.Dataset(samples), model_type=kind)
    openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)
