"""Checkpoints by name, beside transformers' pipeline."""

import json
import os
import statistics
import subprocess
import sys
import time
from importlib import resources

from bench.options import Options
from bench.report import Table

VIT = "google/vit-base-patch16-224"
PIPELINE = """
import json, sys, transformers
found = transformers.pipeline("image-classification", sys.argv[1])(sys.argv[2])
print(json.dumps({"top_labels": [one["label"] for one in found]}))
"""


def _whole_process(arguments: list[str]) -> tuple[float, float, str]:
    """Its seconds, its peak of memory in MB, and the best label."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    ) as process:
        assert process.stdout is not None
        label = json.loads(process.stdout.read())["top_labels"][0]
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024, label


def first_label(options: Options) -> Table:
    """from a new process to one photo's label, with the model in the hub's cache"""
    columns = ["Model", "Smalti, s", "Pipeline, s", "Ratio", "Smalti, MB", "Pipeline, MB"]
    table = Table("From a new process to one label", columns)
    photo = str(resources.files("skimage") / "data/coffee.png")
    for name in options.chosen([VIT]):
        ways = [["-m", "smalti", "predict", name, photo], ["-c", PIPELINE, name, photo]]
        subprocess.run([sys.executable, *ways[0]], check=True, capture_output=True)
        turns = [[_whole_process(way) for way in ways] for _ in range(options.pace(5).turns)]
        assert len({label for turn in turns for _, _, label in turn}) == 1
        ours, theirs = (statistics.median_low(runs) for runs in zip(*turns, strict=True))
        table.rows.append([name, ours[0], theirs[0], theirs[0] / ours[0], ours[1], theirs[1]])
    return table
