"""Suites on the models that people have."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from bench.engines import ONNX_RUNTIME, onnx_runtime_session
from bench.harness import SMALTI, Contestant, Task, best_of_each, in_new_process, race
from bench.options import Options
from bench.pretrained import PRETRAINED, Feeds, optimised_file, phonemes, pretrained_file
from bench.pretrained import padded_tokens as tokens
from bench.report import Table


def _smalti(path: Path, threads: int, feeds: Feeds) -> Task:
    import smalti

    model = smalti.load(path, threads=threads)
    return Task(lambda: next(iter(model.run(feeds).values())))


def _onnx_runtime(path: Path, threads: int, feeds: Feeds) -> Task:
    session = onnx_runtime_session(path, threads, {})
    # The offline optimiser may narrow the inputs' integers.
    narrow = {value.name for value in session.get_inputs() if value.type == "tensor(int32)"}
    feeds = {name: x.astype(np.int32) if name in narrow else x for name, x in feeds.items()}
    return Task(lambda: session.run(None, feeds)[0])


def models(options: Options) -> Table:
    """pretrained models from Hugging Face, against ONNX Runtime"""
    columns = ["Model", "Threads", SMALTI, ONNX_RUNTIME, f"{ONNX_RUNTIME} / Smalti"]
    table = Table("Pretrained models: milliseconds a run", columns)
    ratios: dict[int, list[float]] = {count: [] for count in options.threads}
    for name in options.chosen(PRETRAINED):
        path, feeds = pretrained_file(name), PRETRAINED[name].inputs(0)
        files = [path, optimised_file(name)] if PRETRAINED[name].optimiser else [path]
        for count in options.threads:
            ours_task = partial(_smalti, path, count, feeds)
            contestants = [Contestant(SMALTI, ours_task, tolerance=PRETRAINED[name].tolerance)] + [
                Contestant(ONNX_RUNTIME, partial(_onnx_runtime, file, count, feeds), file.name)
                for file in files
            ]
            pace = options.pace(7, 0.3, warm_up_runs=4 if count > 1 else 1)
            results = best_of_each(race(contestants, count, pace))
            ours, theirs = (results[who].median * 1e3 for who in (SMALTI, ONNX_RUNTIME))
            table.rows.append([name, count, ours, theirs, theirs / ours])
            ratios[count].append(theirs / ours)
    for count, values in ratios.items():
        if values:
            table.rows.append(["geometric mean", count, None, None, geometric_mean(values)])
    return table


# The model, and its inputs of a given length.
VARYING: dict[str, tuple[str, Callable[[int], Feeds], range]] = {
    "minilm/8 to 23 tokens": ("minilm", tokens, range(8, 24)),
    "minilm/100 to 115 tokens": ("minilm", tokens, range(100, 116)),
    "piper/10 to 25 phonemes": ("piper", phonemes, range(10, 26)),
}


def _first_and_warm(workload: str, count: int) -> tuple[float, float, float]:
    import smalti

    name, inputs, lengths = VARYING[workload]
    model = smalti.load(pretrained_file(name))

    def seconds(feeds: Feeds) -> float:
        start = time.perf_counter()
        model.run(feeds)
        return time.perf_counter() - start

    seconds(inputs(lengths[0] - 1))  # The very first run packs the weights.
    pairs = [
        (seconds(feeds), median(seconds(feeds) for _ in range(3)))
        for feeds in map(inputs, lengths[:count])
    ]
    first, warm = zip(*pairs, strict=True)
    return median(first), median(warm), median(a / b for a, b in pairs)


def new_shapes(options: Options) -> Table:
    """the first run at a new sequence length, against a warm one"""
    columns = ["Workload", "First run", "Warm run", "First / warm"]
    table = Table("A new sequence length: milliseconds a run", columns)
    for workload in options.chosen(VARYING):
        measure = partial(_first_and_warm, workload, options.size(16, 1))
        first, warm, ratio = in_new_process(measure, options.cpus)
        table.rows.append([workload, first * 1e3, warm * 1e3, ratio])
    return table
