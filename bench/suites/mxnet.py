"""Suites that time MXNet's models: beside MXNet, and through each of Smalti's interfaces."""

import os
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from bench import fronts, mxnet_peer
from bench.harness import SMALTI, Contestant, Task, best_of_each, in_new_process, race
from bench.mxnet_peer import MXNET, REAL, Checkpoint
from bench.options import Options
from bench.predict_api import Predictor, smalti_library
from bench.report import Table

MOBILENET = "mobilenetv2_1.0"
# The naive engine spares a small model two hand-overs between threads.
ENGINES = ["ThreadedEnginePerDevice", "NaiveEngine"]
# MXNet runs on oneDNN, with its fusions, except where those give wrong answers.
UNFUSED = {"plate_v1_small-symbol.json"}


def _predict_task(model: Checkpoint, engine: str | None, threads: int) -> Task:
    if engine is None:
        library = smalti_library()
    else:
        fusions = "NONE" if model.symbol.name in UNFUSED else "MKLDNN"
        library = mxnet_peer.library(
            MXNET_ENGINE_TYPE=engine, MXNET_SUBGRAPH_BACKEND=fusions, OMP_NUM_THREADS=str(threads)
        )
    inputs = {"data": model.input()}
    predictor = Predictor.create(library, *model.contents(), {"data": inputs["data"].shape})
    return Task(partial(predictor.run, inputs), lambda ys: np.concatenate([y.ravel() for y in ys]))


def models(options: Options) -> Table:
    """MXNet's models through the predict API, against MXNet 1.9.1"""
    table = Table(
        "MXNet's models: milliseconds for MXPredSetInput, MXPredForward and MXPredGetOutput",
        ["Model", "Threads", SMALTI, MXNET, f"{MXNET} / {SMALTI}"],
    )
    data = os.environ.get("SMALTI_TEST_DATA")
    if not mxnet_peer.IS_AVAILABLE:
        print("  skipped, as MXNet does not run on this machine", file=sys.stderr)
        return table
    if not data:
        print("  SMALTI_TEST_DATA is not set, so the real models are left out", file=sys.stderr)
    for name in options.chosen([MOBILENET, *(REAL if data else [])]):
        if name == MOBILENET:
            model = mxnet_peer.zoo_model(name)
        else:
            model = mxnet_peer.real_model(Path(data or ""), name)
        for count in options.threads:
            contestants = [
                Contestant(MXNET if e else SMALTI, partial(_predict_task, model, e, count), e or "")
                for e in (None, *ENGINES)
            ]
            pace = options.pace(5, 0.1, warm_up_runs=20 if count > 1 else 2)
            results = best_of_each(race(contestants, count, pace))
            ours, theirs = (results[who].median * 1e3 for who in (SMALTI, MXNET))
            table.rows.append([name, count, ours, theirs, theirs / ours])
    return table


def _time_fronts(compiled: Path, model: Checkpoint, rounds: int) -> dict[str, list[float]]:
    """In one process and run by run, as the machine drifts by more than the interfaces differ."""
    runs = {
        front: fronts.open_front(front, compiled, model.symbol, model.input())
        for front in (*fronts.NATIVE, fronts.PYTHON)
    }
    if len({run().tobytes() for run in runs.values()}) > 1:
        raise RuntimeError("the interfaces give different bits")
    times: dict[str, list[float]] = {front: [] for front in runs}
    for _ in range(rounds):
        for front, run in runs.items():
            run()  # It brings this model's weights back into cache.
            times[front].append(timeit.timeit(run, number=1))
    return times


def interfaces(options: Options) -> Table:
    """MobileNetV2 through C, C++, Python and MXNet's two interfaces"""
    table = Table(
        "MobileNetV2 through each interface: milliseconds a run on one CPU",
        ["Interface", "Time", "Above C++, %"],
    )
    for name in options.chosen([MOBILENET] if mxnet_peer.IS_AVAILABLE else []):
        model, rounds = mxnet_peer.zoo_model(name), options.pace(20).turns
        with tempfile.TemporaryDirectory() as folder:
            compiled = fronts.compile_fronts(Path(folder))
            measure = partial(_time_fronts, compiled, model, rounds)
            # Where its weights land in memory moves each copy of the model by a few percent.
            loads = [in_new_process(measure, cpus=1) for _ in range(options.size(15, 1))]
        for front in loads[0]:
            seconds = [times[front] for times in loads]
            ratio = float(np.median(np.divide(seconds, [times[fronts.CPP] for times in loads])))
            table.rows.append([front, float(np.median(seconds)) * 1e3, 100 * (ratio - 1)])
    return table
