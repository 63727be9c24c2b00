"""What the figures were measured on, and the limits of that machine."""

import json
import platform
import re
import subprocess
import sys
import timeit
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import CPUS
from bench.models import onnx_file
from bench.report import Table

_PEERS = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "ncnn": "ncnn",
    "Pillow": "pillow",
    "OpenCV": "opencv-python-headless",
    "pyarrow": "pyarrow",
}


def _smalti_report(*arguments: str | Path) -> Any:
    command = [sys.executable, "-m", "smalti", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _processor() -> str:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else platform.machine()


def _read_bandwidth() -> float:
    """Bytes a second that one core reads from a block far larger than the caches."""
    block = np.ones(128 << 20, np.int32)
    return block.nbytes / min(timeit.repeat(block.max, repeat=5, number=1))


def describe() -> Table:
    doctor = _smalti_report("doctor")
    profile = _smalti_report("profile", onnx_file("tiny_conv1d"), "--runs", "1")
    facts = {
        "Processor": f"{_processor()}, {len(CPUS)} CPUs, {doctor['instruction_set']}",
        "FMA peak of one core": f"{profile['peak_flops_per_core'] / 1e9:.0f} GFLOP/s",
        "Memory bandwidth of one core": f"{_read_bandwidth() / 1e9:.0f} GB/s",
        "Smalti": doctor["version"],
    } | {name: version(package) for name, package in _PEERS.items()}
    return Table("Machine", ["What", "Value"], [[name, value] for name, value in facts.items()])
