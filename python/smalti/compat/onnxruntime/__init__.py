"""ONNX Runtime's Python interface, on Smalti: `import smalti.compat.onnxruntime as ort`."""

from smalti.compat.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from smalti.compat.onnxruntime._session import CPU, InferenceSession, ModelMetadata, NodeArg
from smalti.compat.onnxruntime._values import IOBinding, OrtDevice, OrtValue

# The release whose interface this follows, since libraries compare it with what they need.
__version__ = "1.32.0"


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int, /) -> None:
    """Smalti writes no log."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Smalti needs none."""


def disable_telemetry_events() -> None:
    """Smalti sends none."""


__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
]
