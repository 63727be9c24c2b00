"""Suites that go all the way from encoded images to a model's outputs."""

import itertools
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from bench import data, engines, glue
from bench.engines import ONNX_RUNTIME, OPENVINO, Engine, Settings
from bench.harness import (
    SMALTI,
    Array,
    Contestant,
    Pace,
    Task,
    best_of_each,
    in_new_process,
    memory_mb,
    race,
)
from bench.models import onnx_file
from bench.options import Options
from bench.report import Table
from bench.workload import INPUT, OUTPUT

GLUE = "Glue"
CALLERS = 8
# Enough for a run of a second or more.
_ROWS_A_CPU = {"mobilenet_v2": 96, "resnet50": 32}
_GLUE_BATCHES = (1, 8)


def _rows(network: str, options: Options) -> int:
    """A multiple of every batch size, and no more than fits a modest disk."""
    return options.size(_ROWS_A_CPU[network] * min(options.cpus, 8), 8)


def _file_task(write: Callable[[Path], object], close: Callable[[], object] = lambda: None) -> Task:
    """A job that writes its predictions to a new Parquet file each time."""
    folder = tempfile.TemporaryDirectory()
    paths = (Path(folder.name, f"{run}.parquet") for run in itertools.count())

    def run() -> Path:
        path = next(paths)
        write(path)
        return path

    def clean_up() -> None:
        close()
        folder.cleanup()

    return Task(run, lambda path: np.array(pq.read_table(path)[OUTPUT].to_pylist()), close=clean_up)


def _smalti_job(model_file: Path, dataset: Path) -> Task:
    import smalti

    model, recipe = smalti.load(model_file), smalti.Preprocess("imagenet")
    return _file_task(
        lambda path: smalti.predict(model, smalti.open_dataset(dataset), path, preprocess=recipe)
    )


def _glue_job(
    start: Callable[[Engine, Settings], Executor], engine: Engine, settings: Settings, dataset: Path
) -> Task:
    pool = start(engine, settings)
    return _file_task(partial(glue.predict, pool, settings.batch, dataset), pool.shutdown)


def _glue_variants(model: Path, dataset: Path, cpus: int) -> list[Contestant]:
    peers = {ONNX_RUNTIME: engines.onnx_runtime_engine, OPENVINO: engines.openvino_engine}
    pools = {"threads": glue.thread_pool, "processes": glue.process_pool}
    return [
        Contestant(
            GLUE,
            partial(_glue_job, pools[pool], peers[peer], Settings(model, batch, 1, cpus), dataset),
            f"{peer}, {pool}, batch {batch}",
        )
        for peer, pool, batch in itertools.product(peers, pools, _GLUE_BATCHES)
    ]


def end_to_end(options: Options) -> Table:
    """Parquet to Parquet, against the best glue of pyarrow, Pillow and an engine"""
    table = Table(
        f"End to end: images a second on {options.cpus} CPUs",
        ["Workload", "Rows", SMALTI, GLUE, "Smalti / glue", "Best glue"],
    )
    cpus, batch = options.cpus, max(_GLUE_BATCHES)
    workloads = (f"{kind}/{network}" for network in _ROWS_A_CPU for kind in ("frames", "photos"))
    for workload in options.chosen(workloads):
        kind, network = workload.split("/")
        model, rows = onnx_file(network), _rows(network, options)
        # A short heat picks the two ways of gluing that go on to the final.
        sample = data.dataset(kind, options.size(batch * cpus, batch))
        heat = race(_glue_variants(model, sample, cpus), cpus, Pace(1, 0 if options.smoke else 0.5))
        finalists = {result.contestant.variant for result in heat[:2]}

        dataset = data.dataset(kind, rows)
        contestants = [Contestant(SMALTI, partial(_smalti_job, model, dataset))]
        contestants += [c for c in _glue_variants(model, dataset, cpus) if c.variant in finalists]
        results = best_of_each(race(contestants, cpus, options.pace(3)))
        ours, theirs = rows / results[SMALTI].median, rows / results[GLUE].median
        variant = results[GLUE].contestant.variant
        table.rows.append([workload, rows, ours, theirs, ours / theirs, variant])
    return table


def _serving_task(answer: Callable[[bytes], Array], requests: list[bytes]) -> Task:
    callers = ThreadPoolExecutor(CALLERS)
    latencies: list[float] = []

    def call(request: bytes) -> Array:
        start = time.perf_counter()
        [scores] = answer(request)
        latencies.append(time.perf_counter() - start)
        return np.asarray(scores)

    return Task(lambda: list(callers.map(call, requests)), latencies=latencies)


def _smalti_server(model_file: Path, requests: list[bytes]) -> Task:
    import smalti

    model, recipe = smalti.load(model_file), smalti.Preprocess("imagenet")
    return _serving_task(lambda request: model.run({INPUT: recipe(request)})[OUTPUT], requests)


def _onnx_runtime_server(settings: Settings, requests: list[bytes]) -> Task:
    infer = engines.onnx_runtime_engine(settings)
    return _serving_task(lambda request: infer(glue.imagenet(request)[np.newaxis]), requests)


def serving(options: Options) -> Table:
    """eight callers going from bytes to result, against the dataset rate and ONNX Runtime"""
    table = Table(
        f"Serving photos to {CALLERS} callers on {options.cpus} CPUs",
        [
            *("Model", "Smalti, images/s", "Share of dataset rate, %", "Smalti p99, ms"),
            *("ONNX Runtime, images/s", "ONNX Runtime p99, ms"),
        ],
    )
    for network in options.chosen(_ROWS_A_CPU):
        model, rows = onnx_file(network), _rows(network, options)
        requests = data.images("photos", rows)
        contestants = [
            Contestant("Dataset", partial(_smalti_job, model, data.dataset("photos", rows))),
            Contestant(SMALTI, partial(_smalti_server, model, requests)),
        ]
        for threads in {1, options.cpus}:
            server = partial(_onnx_runtime_server, Settings(model, threads=threads), requests)
            contestants.append(Contestant(ONNX_RUNTIME, server, f"{threads} threads"))
        results = best_of_each(race(contestants, options.cpus, options.pace(3)))

        rate = {name: rows / result.median for name, result in results.items()}
        ours, theirs = (
            float(np.percentile(results[name].latencies, 99)) * 1e3
            for name in (SMALTI, ONNX_RUNTIME)
        )
        share = 100 * rate[SMALTI] / rate["Dataset"]
        table.rows.append([network, rate[SMALTI], share, ours, rate[ONNX_RUNTIME], theirs])
    return table


def _peak_memory(model: Path, dataset: Path) -> float:
    task = _smalti_job(model, dataset)
    task.run()
    task.close()
    return memory_mb("VmHWM")


def memory(options: Options) -> Table:
    """a job's peak memory as the dataset grows tenfold"""
    table = Table(
        "Peak memory of a process that runs MobileNetV2 over a dataset",
        ["Dataset", "Rows", "Size, MB", "Peak, MB", "Peak with ten times the rows, MB"],
    )
    for kind in options.chosen(["frames"]):
        rows = options.size(384, 8)  # Already more bytes than the memory budget.
        model, file = onnx_file("mobilenet_v2"), data.dataset(kind, rows)
        jobs = (partial(_peak_memory, model, data.repeated(file, times)) for times in (1, 10))
        peaks = [in_new_process(job, options.cpus) for job in jobs]
        table.rows.append([kind, rows, file.stat().st_size / 1e6, *peaks])
    return table
