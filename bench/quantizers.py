"""Quantised files, as ONNX Runtime's tools and OpenVINO's write them."""

import importlib
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

from bench import data
from bench.exports import CHECKPOINTS, export_of, made_apart, processor_of
from bench.harness import Array
from bench.models import WORKLOADS, onnx_file
from bench.paths import cached


def _write_with_onnx_runtime(
    source: Path, samples: Sequence[Array], path: Path, form: str = "QDQ"
) -> None:
    """With a scale for each filter, or without samples in the dynamic form."""
    import onnx
    from onnxruntime import quantization as tools

    logging.disable(logging.WARNING)
    if not samples:
        tools.quantize_dynamic(source, path, op_types_to_quantize=["MatMul"])
        return
    fed = onnx.load(source).graph.input[0].name
    feeds = ({fed: sample} for sample in samples)
    methods = {"get_next": lambda _: next(feeds, None)}
    reader = type("Reader", (tools.CalibrationDataReader,), methods)()
    unsigned, layout = tools.QuantType.QUInt8, tools.QuantFormat[form]
    tools.quantize_static(source, path, reader, layout, per_channel=True, activation_type=unsigned)


def quantized_file(name: str) -> Path:
    """Of a seeded network. A transformer's is dynamic, unless the name is NETWORK/FORM."""
    network, _, form = name.partition("/")
    workload = WORKLOADS[network]
    shape = (0 if workload.like_bert and not form else 2, 1, *workload.sample)
    samples = list(np.random.default_rng(1).standard_normal(shape, np.float32))
    if form == "NNCF":
        write = partial(_write_onnx_with_nncf, onnx_file(network), samples)
        return made_apart(f"{network}.nncf.onnx", write)
    write = partial(_write_with_onnx_runtime, onnx_file(network), samples, form=form or "QDQ")
    return cached(f"models/{network}{form}.int8.onnx", write)


def _quantize_export(key: str, source: Path, path: Path) -> None:
    photos = data.images("photos", 100)[-16:] if "resnet" in key else []
    _write_with_onnx_runtime(source, list(map(processor_of(CHECKPOINTS[key]), photos)), path)


def quantized_export(key: str) -> Path:
    """The same of a trained checkpoint, with photos for samples."""
    return made_apart(f"{key}.int8.onnx", partial(_quantize_export, key, export_of(key)))


def _install_nncf(folder: Path) -> None:
    print("Installing NNCF in a folder of its own", file=sys.stderr)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
    subprocess.run([*map(str, pip), "nncf"], check=True, stdout=sys.stderr)


def _nncf() -> ModuleType:
    """It changes this process's paths, so it needs one of its own."""
    os.environ["NNCF_CI"] = "1"  # Or else it reports its use.
    sys.path.append(str(cached("nncf", _install_nncf)))
    return importlib.import_module("nncf")


def _write_onnx_with_nncf(source: Path, samples: list[Array], path: Path) -> None:
    import onnx

    nncf, model = _nncf(), onnx.load(source)
    feeds = [{model.graph.input[0].name: sample} for sample in samples]
    onnx.save(nncf.quantize(model, nncf.Dataset(feeds)), path)


def write_with_nncf(source: Path, samples: list[Array], is_transformer: bool, folder: Path) -> None:
    """Writes folder/model.xml."""
    nncf = _nncf()
    import openvino

    model = openvino.Core().read_model(source)
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    quantized = nncf.quantize(model, nncf.Dataset(samples), model_type=kind)
    openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)
