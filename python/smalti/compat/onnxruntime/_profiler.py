"""Profiles in ONNX Runtime's form: a bare list of Chrome's complete events."""

import json
import math
import os
import threading
import time
from datetime import datetime
from typing import Any

from smalti._model import StepProfile, ValueInfo, to_profile
from smalti.compat.onnxruntime._values import type_name

MAX_EVENTS = 1_000_000


def _shapes(values: list[ValueInfo]) -> list[dict[str, Any]]:
    return [{type_name(value.dtype): list(value.shape or ())} for value in values]


def _bytes(values: list[ValueInfo]) -> str:
    counts = (math.prod(int(size or 0) for size in value.shape or ()) for value in values)
    return str(sum(n * value.dtype.itemsize for n, value in zip(counts, values, strict=True)))


def _arguments(index: int, step: StepProfile) -> dict[str, Any]:
    return {
        "op_name": step.operators[0],
        "provider": "CPUExecutionProvider",
        "node_index": str(index),
        "activation_size": _bytes(step.inputs),
        "parameter_size": str(step.weight_bytes),
        "output_size": _bytes(step.outputs),
        "input_type_shape": _shapes(step.inputs),
        "output_type_shape": _shapes(step.outputs),
        "thread_scheduling_stats": "",
        "fused_nodes": step.nodes,
        "kernel": step.kernel,
        "threads": step.threads,
    }


class Profiler:
    """Keeps raw times while the session runs, and makes events of them at the end."""

    def __init__(self, prefix: str) -> None:
        moment = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")[:-3]
        self.path = os.path.abspath(f"{prefix}_{moment}.json")
        self.shown_path = f"{prefix}_{moment}.json"
        self.start_time_ns = time.time_ns()
        self._origin = time.perf_counter()
        self._spans: list[tuple[str, int, float, float, Any]] = []
        self._events = 0

    def now(self) -> float:
        return time.perf_counter() - self._origin

    def record(self, name: str, start: float, native_profile: Any = None) -> None:
        self._events += 2 + len(native_profile[0]) if native_profile else 1
        if self._events <= MAX_EVENTS:
            span = (name, threading.get_native_id(), start, self.now() - start, native_profile)
            self._spans.append(span)

    def write(self) -> str:
        events = []

        def add(kind: str, name: str, thread: int, start: float, seconds: float, args: Any) -> None:
            times = {"dur": round(seconds * 1e6), "ts": round(start * 1e6)}
            place = {"cat": kind, "pid": os.getpid(), "tid": thread}
            events.append(place | times | {"ph": "X", "name": name, "args": args})

        for name, thread, start, seconds, native in self._spans:
            if native:
                profile = to_profile(native, runs=1)
                at = start
                for index, step in enumerate(profile.steps):
                    title = f"{step.nodes[0]}_kernel_time"
                    add("Node", title, thread, at, step.seconds, _arguments(index, step))
                    at += step.seconds
                add("Session", "SequentialExecutor::Execute", thread, start, profile.seconds, {})
            add("Session", name, thread, start, seconds, {})
        with open(self.path, "w", encoding="utf-8") as file:
            file.write("[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n")
        return self.shown_path
