"""Suites that time the engine alone."""

import contextlib
import importlib
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import median

from bench import engines
from bench.engines import NCNN, ONNX_RUNTIME, OPENVINO, Engine, Settings
from bench.harness import (
    CPUS,
    SMALTI,
    Contestant,
    Pace,
    best_of_each,
    busy_process,
    in_new_process,
    memory_mb,
    race,
)
from bench.models import (
    FAMILIES,
    MODELS,
    WORKLOADS,
    ncnn_folder,
    onnx_file,
    optimised_transformer_file,
)
from bench.options import Options
from bench.report import Table
from bench.workload import INPUT


def _pace(options: Options, cpus: int, turns: int, turn_seconds: float) -> Pace:
    return options.pace(turns, turn_seconds, warm_up_runs=20 if cpus > 1 else 2)


def _contestant(name: str, engine: Engine, workload: str, model: Path, threads: int) -> Contestant:
    x = WORKLOADS[workload].input()
    set_up = partial(engines.inference_task, engine, Settings(model, len(x), threads), x)
    return Contestant(name, set_up, variant=model.name)


def _contestants(workload: str, peers: list[str], threads: int) -> list[Contestant]:
    model = onnx_file(workload)
    entries: list[tuple[str, Engine, Path]] = [(SMALTI, engines.smalti_engine, model)]
    if ONNX_RUNTIME in peers:
        entries.append((ONNX_RUNTIME, engines.onnx_runtime_engine, model))
        if WORKLOADS[workload].like_bert:
            fused = optimised_transformer_file(workload)
            entries.append((ONNX_RUNTIME, engines.onnx_runtime_engine, fused))
    if OPENVINO in peers:
        entries.append((OPENVINO, engines.openvino_engine, model))
    if NCNN in peers and WORKLOADS[workload].takes_images:
        entries.append((NCNN, engines.ncnn_engine, ncnn_folder(workload)))
    return [_contestant(name, engine, workload, path, threads) for name, engine, path in entries]


def _against_peers(
    workloads: Iterable[str], peers: list[str], options: Options, turns: int
) -> Table:
    columns = ["Model", "Threads", SMALTI, *peers, *(f"{peer} / Smalti" for peer in peers)]
    table = Table("", columns)
    for workload in options.chosen(workloads):
        for count in options.threads:
            pace = _pace(options, count, turns, 0.15)
            results = best_of_each(race(_contestants(workload, peers, count), count, pace))
            times = {name: result.median * 1e3 for name, result in results.items()}
            ours = times.pop(SMALTI)
            ratios = {peer: theirs / ours for peer, theirs in times.items()}
            row = [workload, count, ours, *map(times.get, peers), *map(ratios.get, peers)]
            table.rows.append(row)
    return table


def models(options: Options) -> Table:
    """five models, against ONNX Runtime, OpenVINO and ncnn"""
    table = _against_peers(MODELS, options.peers, options, turns=9)
    table.title = "Models: milliseconds a run"
    return table


def families(options: Options) -> Table:
    """other kinds of network, odd sizes and batch 8, against ONNX Runtime"""
    table = _against_peers(FAMILIES, [ONNX_RUNTIME], options, turns=4)
    table.title = "Families: milliseconds a run"
    return table


def _cold_start(library: str, engine: Engine, workload: str, threads: int) -> tuple[float, float]:
    importlib.import_module(library)
    settings, x = Settings(onnx_file(workload), threads=threads), MODELS[workload].input()
    resident, start = memory_mb("VmRSS"), time.perf_counter()
    infer = engine(settings)
    infer(x)
    return (time.perf_counter() - start) * 1e3, memory_mb("VmHWM") - resident


def startup(options: Options) -> Table:
    """load plus first run, and peak memory, against ONNX Runtime"""
    table = Table(
        "Load plus first run, and the peak memory that they add to a process",
        ["Model", "Smalti, ms", "ONNX Runtime, ms", "Smalti, MB", "ONNX Runtime, MB"],
    )
    libraries: dict[str, engines.Engine] = {
        "smalti": engines.smalti_engine,
        "onnxruntime": engines.onnx_runtime_engine,
    }
    for workload in options.chosen(MODELS):
        onnx_file(workload).read_bytes()  # Neither is to wait for the disk.
        starts = [partial(_cold_start, *pair, workload, options.cpus) for pair in libraries.items()]
        turns = [
            [in_new_process(start, options.cpus) for start in starts]
            for _ in range(options.pace(5).turns)
        ]
        figures = [median(turn[who][what] for turn in turns) for what in (0, 1) for who in (0, 1)]
        table.rows.append([workload, *figures])
    return table


def _operators(workload: str) -> set[str]:
    import smalti

    profile = smalti.load(onnx_file(workload)).profile({INPUT: MODELS[workload].input()}, runs=1)
    return {operator for step in profile.steps for operator in step.operators}


def threads(options: Options) -> Table:
    """the automatic plan against each fixed thread count, also beside a busy process"""
    counts = sorted({options.cpus} | {1 << power for power in range(options.cpus.bit_length())})
    fixed = [f"All steps on {count}" for count in counts]
    table = Table(
        "Threads per operator: milliseconds a run",
        ["Model", "Machine", "Automatic", *fixed, "Best fixed / automatic"],
    )
    pace = _pace(options, options.cpus, 5, 0.15)
    for workload in options.chosen(MODELS):
        model = onnx_file(workload)
        everywhere = dict.fromkeys(in_new_process(partial(_operators, workload)), 0)
        forced = partial(engines.smalti_engine, op_threads=everywhere)
        contestants = [
            _contestant("Automatic", engines.smalti_engine, workload, model, options.cpus)
        ]
        for name, count in zip(fixed, counts, strict=True):
            contestants.append(_contestant(name, forced, workload, model, count))
        for busy in (False, True):
            with busy_process(CPUS[options.cpus - 1]) if busy else contextlib.nullcontext():
                results = best_of_each(race(contestants, options.cpus, pace))
            automatic, *others = (results[c.name].median * 1e3 for c in contestants)
            machine = "one CPU busy" if busy else "idle"
            table.rows.append([workload, machine, automatic, *others, min(others) / automatic])
    return table


def _profile_in_turns(workload: str, pace: Pace) -> tuple[float, float, float]:
    """Seconds for a plain run and a profiled one, and the share of the latter in its steps."""
    import smalti

    model, inputs = smalti.load(onnx_file(workload)), {INPUT: MODELS[workload].input()}

    def mean_run(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            model.run(inputs)
        return (time.perf_counter() - start) / runs

    mean_run(1 + pace.warm_up_runs)
    runs = 1 + int(pace.turn_seconds / mean_run(2))
    turns = [(mean_run(runs), model.profile(inputs, runs=runs)) for _ in range(pace.turns)]
    return (
        median(plain for plain, _ in turns),
        median(profile.seconds for _, profile in turns),
        median(sum(s.seconds for s in profile.steps) / profile.seconds for _, profile in turns),
    )


def profiling(options: Options) -> Table:
    """what profiling costs, and how much of the wall time it accounts for"""
    columns = ["Model", "Plain, ms", "Profiled, ms", "Overhead, %", "Steps' share of wall time, %"]
    table = Table("Profiling", columns)
    for workload in options.chosen(MODELS):
        measure = partial(_profile_in_turns, workload, _pace(options, options.cpus, 15, 0.05))
        plain, profiled, share = in_new_process(measure, options.cpus)
        overhead = profiled / plain - 1
        table.rows.append([workload, plain * 1e3, profiled * 1e3, overhead * 100, share * 100])
    return table
