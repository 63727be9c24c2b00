"""Smalti and its peers behind one interface: in fp32, and each at its best settings.

An engine's library is imported only by the process that runs it.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Array, Task

Infer = Callable[[Array], Array]

ONNX_RUNTIME, OPENVINO, NCNN = "ONNX Runtime", "OpenVINO", "ncnn"


@dataclass(frozen=True)
class Settings:
    model: Path
    batch: int = 1
    # The threads of one call, and how many calls may run at once.
    threads: int = 1
    callers: int = 1
    # For OpenVINO, which would otherwise use bf16 wherever the CPU has it.
    bfloat16: bool = False


Engine = Callable[[Settings], Infer]


def smalti_engine(settings: Settings, op_threads: Mapping[str, int] | None = None) -> Infer:
    import smalti

    model = smalti.load(settings.model, threads=settings.threads, op_threads=op_threads)
    fed, read = model.inputs[0].name, model.outputs[0].name
    return lambda x: model.run({fed: x})[read]


def onnx_runtime_session(
    model: Path, threads: int, sizes: Mapping[str, int], saturates: bool = True
) -> Any:
    """`sizes` fixes free axes by name. Without VNNI, its faster sums of bytes may saturate."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # Errors only, as it warns of each unused constant.
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    options.add_session_config_entry("session.x64quantprecision", "0" if saturates else "1")
    for name, size in sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def onnx_runtime_engine(settings: Settings, saturates: bool = True) -> Infer:
    session = onnx_runtime_session(
        settings.model, settings.threads, {"batch": settings.batch}, saturates
    )
    fed = session.get_inputs()[0].name
    return lambda x: np.asarray(session.run(None, {fed: x})[0])


def openvino_engine(settings: Settings) -> Infer:
    import openvino

    core = openvino.Core()
    model = core.read_model(settings.model)
    shape = model.input().partial_shape
    shape[0] = openvino.Dimension(settings.batch)
    model.reshape(shape)
    config = {
        "INFERENCE_PRECISION_HINT": "bf16" if settings.bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": settings.threads * settings.callers,
        "NUM_STREAMS": settings.callers,
    }
    if settings.threads == 1:
        config["ENABLE_CPU_PINNING"] = False  # Several processes would all choose the same CPU.
    compiled = core.compile_model(model, "CPU", config)
    caller = threading.local()
    # Two first calls at once can deadlock its bindings, between the GIL and a static's guard.
    first_call = threading.Lock()

    def infer(x: Array) -> Array:
        if not hasattr(caller, "request"):
            with first_call:
                caller.request = compiled.create_infer_request()
                return infer(x)
        return np.asarray(caller.request.infer([x], share_inputs=True)[0])

    return infer


def ncnn_engine(settings: Settings) -> Infer:
    """For a batch of one, as ncnn has no batch axis."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = settings.threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.load_param(str(settings.model / "model.ncnn.param"))
    net.load_model(str(settings.model / "model.ncnn.bin"))

    def infer(x: Array) -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x[0]))
            return np.array(extractor.extract("out0")[1])[np.newaxis]

    return infer


def inference_task(engine: Engine, settings: Settings, x: Array) -> Task:
    infer = engine(settings)
    return Task(lambda: infer(x))
