"""The suite that times index_copy and its gradient."""

from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint32, c_void_p, pointer
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench import mxnet_peer
from bench.harness import SMALTI, Array, Contestant, Task, best_of_each, race
from bench.mxnet_peer import MXNET
from bench.options import Options
from bench.predict_api import Library
from bench.report import Table

PYTORCH, COPY = "PyTorch", "One copy"
# Rows, their width, and how many are replaced.
SHAPES = {"wide": (65_536, 256, 16_384), "narrow": (1_000_000, 4, 250_000), "tiny": (64, 64, 8)}


@dataclass(frozen=True)
class Job:
    shape: str
    direction: str
    threads: int

    def arrays(self) -> tuple[Array, Array, Array]:
        """Old (also the gradient), index and new. No index repeats, as peers differ on that."""
        rows, width, count = SHAPES[self.shape]
        random = np.random.default_rng(0)
        old, new = (random.random((length, width), np.float32) for length in (rows, count))
        return old, random.permutation(rows)[:count], new


def _sample(arrays: Any) -> Array:
    """Enough of the results to show that the contestants agree."""
    return np.concatenate([np.asarray(array)[:4096] for array in arrays])


def _smalti(job: Job) -> Task:
    import smalti

    old, index, new = job.arrays()
    if job.direction == "backward":
        return Task(lambda: smalti.index_copy_backward(old, index), _sample)
    out = np.empty_like(old) if job.direction == "out" else None
    return Task(lambda: [smalti.index_copy(old, index, new, out=out)], _sample)


def _pytorch(job: Job) -> Task:
    import torch

    torch.set_num_threads(job.threads)
    old, index, new = map(torch.from_numpy, job.arrays())
    if job.direction == "backward":  # What autograd calls, without autograd's own overhead.
        return Task(lambda: [old.index_fill(0, index, 0), old.index_select(0, index)], _sample)
    if job.direction == "out":
        out = torch.empty_like(old)
        return Task(lambda: [torch.index_copy(old, 0, index, new, out=out)], _sample)
    return Task(lambda: [old.index_copy(0, index, new)], _sample)


def _copy(job: Job) -> Task:
    old, index, new = job.arrays()
    old[index] = new
    out = np.empty_like(old)
    return Task(lambda: np.copyto(out, old), lambda _: _sample([out]))


def _mxnet_array(call: Library, like: Array) -> c_void_p:
    handle, dims = c_void_p(), like.ctypes.shape_as(c_uint32)
    call("MXNDArrayCreate", dims, like.ndim, 1, 0, 0, byref(handle))
    return handle


def _mxnet(engine: str, job: Job) -> Task:
    """Through its C API, which spares it the cost of its Python layer."""
    call = mxnet_peer.library(MXNET_ENGINE_TYPE=engine, OMP_NUM_THREADS=str(job.threads))
    arrays = [array.astype(np.float32) for array in job.arrays()]  # Its indices are floats.
    inputs = [_mxnet_array(call, array) for array in arrays]
    for handle, array in zip(inputs, arrays, strict=True):
        call("MXNDArraySyncCopyFromCPU", handle, c_void_p(array.ctypes.data), c_size_t(array.size))
    name, likes = b"_contrib_index_copy", arrays[:1]
    if job.direction == "backward":
        name, likes, inputs = b"_contrib_backward_index_copy", arrays, [inputs[0], *inputs]
    operator, operands = c_void_p(), (c_void_p * len(inputs))(*inputs)
    call("NNGetOpHandle", name, byref(operator))
    outputs: list[c_void_p] = []

    def run() -> None:
        if not outputs or job.direction != "out":
            for handle in outputs:
                call("MXNDArrayFree", handle)
            outputs[:] = [_mxnet_array(call, like) for like in likes]
        first = pointer((c_void_p * len(outputs))(*outputs))
        results = byref(c_int(len(outputs))), byref(first)
        call("MXImperativeInvoke", operator, len(inputs), operands, *results, 0, None, None)
        call("MXNDArrayWaitToRead", outputs[0])

    def fetch(_: None) -> Array:
        results = [np.empty_like(like) for like in likes]
        for handle, y in zip(outputs, results, strict=True):
            call("MXNDArraySyncCopyToCPU", handle, c_void_p(y.ctypes.data), c_size_t(y.size))
        return _sample(results[::2])  # The index has a slot, but no gradient.

    return Task(run, fetch)


def index_copy(options: Options) -> Table:
    """index_copy and its gradient, against PyTorch and MXNet"""
    peers = [PYTORCH, MXNET, COPY]
    table = Table(
        "index_copy: microseconds a call",
        ["Workload", "Threads", SMALTI, *peers, *(f"{peer} / {SMALTI}" for peer in peers)],
    )
    directions = ["forward", "backward", "out"]
    for workload in options.chosen(f"{shape}/{way}" for shape in SHAPES for way in directions):
        shape, direction = workload.split("/")
        entries: list[tuple[str, Callable[[Job], Task]]] = [(SMALTI, _smalti), (PYTORCH, _pytorch)]
        if mxnet_peer.IS_AVAILABLE:
            entries.append((MXNET, partial(_mxnet, "NaiveEngine")))
        if direction == "out":
            entries.append((COPY, _copy))
        for count in options.threads:
            job = Job(shape, direction, count)
            contestants = [Contestant(name, partial(make, job)) for name, make in entries]
            results = best_of_each(race(contestants, count, options.pace(4, 0.05, warm_up_runs=2)))
            times = {name: result.median * 1e6 for name, result in results.items()}
            ours = times.pop(SMALTI)
            ratios = {peer: theirs / ours for peer, theirs in times.items()}
            table.rows.append(
                [workload, count, ours, *map(times.get, peers), *map(ratios.get, peers)]
            )
    return table
