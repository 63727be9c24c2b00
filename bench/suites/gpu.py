"""The suites that time a GPU. Without one, they say so and give no rows."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import smalti

from bench.harness import Contestant, Task, race
from bench.models import MODELS, onnx_file
from bench.options import Options
from bench.report import Table

_SKIPPED = 77


def _time_smalti(*workloads: str | Path) -> dict[str, float] | None:
    """None if there is no GPU."""
    program = Path(smalti.get_library_dir()).resolve().parent / "bin/cuda_test"
    done = subprocess.run([program, "--bench", *workloads], stdout=subprocess.PIPE, text=True)
    if done.returncode == _SKIPPED:
        print(f"  {done.stdout.strip()}", file=sys.stderr)
        return None
    done.check_returncode()
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[-1]) if workloads else {}
    return figures


def _smalti(name: str) -> Task:
    model, x = smalti.load(onnx_file(name), device="cuda"), MODELS[name].input()
    feeds = {model.inputs[0].name: x}
    return Task(lambda: model.run(feeds)[model.outputs[0].name])


def _pytorch(name: str, channels_last: bool) -> Task:
    import torch
    from torch.fx.experimental.optimization import fuse

    from bench import networks
    from bench.gpu_check.peer import replayed

    network, x = networks.build(MODELS[name]), torch.from_numpy(MODELS[name].input())
    if MODELS[name].takes_images:
        network = fuse(network)  # Batch norm joins its convolution, as it does in Smalti.
    return Task(replayed(network, x, channels_last))


def models(options: Options) -> Table:
    """Models on a GPU, against PyTorch's replay of a CUDA graph"""
    table = Table(
        "Models on a GPU: milliseconds from the host's memory and back",
        [
            "Model",
            "Smalti",
            "PyTorch",
            "PyTorch / Smalti",
            "Compute",
            "Prepare",
            "First run / warm",
        ],
    )
    if _time_smalti() is None:
        return table
    for name in options.chosen(MODELS):
        contestants = [Contestant("Smalti", partial(_smalti, name))]
        for last in [False, True] if MODELS[name].takes_images else [False]:
            contestants.append(Contestant("PyTorch", partial(_pytorch, name, last), str(last)))
        results = race(contestants, options.cpus, options.pace(5, 0.3, warm_up_runs=20))
        ours, theirs = (
            min(r.median for r in results if r.contestant.name == who) * 1e3
            for who in ("Smalti", "PyTorch")
        )
        alone = _time_smalti(onnx_file(name)) or {}
        native = [alone["compute_ms"], alone["prepare_ms"], alone["first_ms"] / alone["warm_ms"]]
        table.rows.append([name, ours, theirs, theirs / ours, *native])
    return table


def mosaic(options: Options) -> Table:
    """Matching a mosaic on a GPU, against the CPU"""
    table = Table(
        "Matching on a GPU: milliseconds, with the target's upload", ["First", "Warm", "CPU"]
    )
    if figures := _time_smalti("mosaic"):
        table.rows.append([figures["first_ms"], figures["warm_ms"], figures["cpu_ms"]])
    return table
