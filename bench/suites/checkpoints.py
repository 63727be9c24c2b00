"""Checkpoints by name, beside transformers' pipeline."""

import json
import os
import statistics
import subprocess
import sys
from importlib import resources

from bench.options import Options
from bench.report import Table

VIT = "google/vit-base-patch16-224"
PIPELINE = """
import json, sys, transformers
found = transformers.pipeline("image-classification", sys.argv[1])(sys.argv[2])
print(json.dumps({"top_labels": [one["label"] for one in found]}))
"""


# A child's peak of memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, *sys.argv[1:]]), 0)[2]
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
"""


def _whole_process(arguments: list[str]) -> tuple[float, float, str]:
    """Its seconds, its peak of memory in MB, and the best label."""
    command = [sys.executable, "-c", LAUNCHER, *arguments]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    row, usage = subprocess.run(command, capture_output=True, env=offline).stdout.splitlines()
    seconds, megabytes = map(float, usage.split())
    return seconds, megabytes, json.loads(row)["top_labels"][0]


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
