"""The method: a process for each contestant, the same CPUs, outputs checked, then timed turns."""

import contextlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Array = NDArray[Any]

SMALTI = "Smalti"
CPUS = sorted(os.sched_getaffinity(0))
# Outputs must agree within this fraction of their largest magnitude.
TOLERANCE = 1e-4


@dataclass
class Task:
    """What a contestant does, once it is set up."""

    run: Callable[[], Any]
    # Turns what `run` returns into the array to check. It is not timed.
    output: Callable[[Any], Array] = np.asarray
    # A `run` that serves many requests appends the seconds that each took.
    latencies: list[float] = field(default_factory=list)
    close: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Contestant:
    name: str
    # Called in the contestant's own process, so it must be picklable.
    set_up: Callable[[], Task]
    # Tells apart the settings under which one name competes. The fastest counts.
    variant: str = ""
    tolerance: float = TOLERANCE
    # For a race between CPU counts. Otherwise all have the same.
    cpus: int | None = None


@dataclass(frozen=True)
class Pace:
    """Each contestant warms up, then has `turns` turns. Each of these is one run or more."""

    turns: int
    turn_seconds: float = 0
    # Engines that tune their threads on real runs need a number of them to settle.
    warm_up_runs: int = 0


@dataclass
class Result:
    contestant: Contestant
    output: Array
    times: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.times)


def new_process(cpus: int) -> ProcessPoolExecutor:
    """A new interpreter, confined to the first `cpus` CPUs before any engine sizes its pool."""
    # NumPy's idle BLAS threads would otherwise spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, os.sched_setaffinity, (0, CPUS[:cpus]))


def in_new_process(function: Callable[[], T], cpus: int = len(CPUS)) -> T:
    with new_process(cpus) as process:
        return process.submit(function).result()


def race(contestants: Sequence[Contestant], cpus: int, pace: Pace) -> list[Result]:
    """Times the contestants, having checked that they agree. The fastest comes first."""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(new_process(c.cpus or cpus)) for c in contestants]
        outputs = []
        for contestant, process in zip(contestants, processes, strict=True):
            stack.callback(_dismiss, process)
            outputs.append(process.submit(_enter, contestant, pace.warm_up_runs).result())
            check_agreement(contestant, outputs[-1], contestants[0], outputs[0])

        results = list(map(Result, contestants, outputs))
        for _ in range(pace.turns):
            for result, process in zip(results, processes, strict=True):
                times, latencies = process.submit(_take_turn, pace.turn_seconds).result()
                result.times += times
                result.latencies += latencies
    return sorted(results, key=lambda result: result.median)


def best_of_each(results: Sequence[Result]) -> dict[str, Result]:
    """The fastest variant under each name, from what `race` returned."""
    return {result.contestant.name: result for result in reversed(results)}


def check_agreement(one: Contestant, output: Array, other: Contestant, expected: Array) -> None:
    if other.tolerance == np.inf:  # The suite judges the outputs itself.
        return
    pair = f"{one.name} {one.variant} and {other.name} {other.variant}"
    if output.shape != expected.shape:
        raise RuntimeError(f"{pair} give the shapes {output.shape} and {expected.shape}")
    error = np.abs(output.astype(np.float64) - expected).max() / np.abs(expected).max()
    if not error <= other.tolerance:
        raise RuntimeError(f"{pair} differ by {error:.1e} of the output's largest magnitude")


@contextlib.contextmanager
def busy_process(cpu: int) -> Iterator[None]:
    """Keeps one CPU busy, as another program on the machine might."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            os.sched_setaffinity(process.pid, [cpu])
            yield
        finally:
            process.kill()


def memory_mb(name: str) -> float:
    """A figure of this process's: VmRSS is its resident memory, and VmHWM the peak of that."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:")) * 1024 / 1e6


# The rest runs in a contestant's process.

_task = Task(run=lambda: None)


def _enter(contestant: Contestant, warm_up_runs: int) -> Array:
    global _task
    _task = contestant.set_up()
    output = np.array(_task.output(_task.run()))
    for _ in range(warm_up_runs):
        _task.run()
    _wait_until_idle()
    return output


def _take_turn(seconds: float) -> tuple[list[float], list[float]]:
    _task.latencies.clear()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        _task.run()
        times.append(time.perf_counter() - start)
    _wait_until_idle()
    return times, _task.latencies


def _wait_until_idle() -> None:
    """An engine's threads spin for a while after a run, and must not steal from the next turn."""
    for _ in range(500):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.001:
            return
    raise RuntimeError("the engine's threads are still busy ten seconds after its last run")


def _close() -> None:
    _task.close()


def _dismiss(process: ProcessPoolExecutor) -> None:
    with contextlib.suppress(RuntimeError):  # A process that has died has nothing to close.
        process.submit(_close)
