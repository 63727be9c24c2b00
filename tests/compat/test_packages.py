"""Packages that are built on ONNX Runtime give the same answers under `smalti run`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from compat import package_programs
from support.hub import needs_hub
from support.jobs import COMMAND

from bench.paths import ROOT, cached

pytestmark = [pytest.mark.heavy, pytest.mark.packages]
PROGRAMS = package_programs.__file__


def install(folder):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, "--group", f"{ROOT / 'pyproject.toml'}:packages"], check=True)


@pytest.mark.parametrize(
    "name", ["nudenet", "fastembed", "ddddocr", "rapidocr", "magika", "silero_vad"]
)
def test_the_answers_are_onnx_runtimes(name, tmp_path):
    if name == "fastembed":
        with needs_hub():
            package_programs.text_model()
    paths = [*map(os.path.abspath, filter(None, sys.path)), str(cached("packages", install))]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    real, ours = (
        json.loads(subprocess.check_output([*python, PROGRAMS, name], **options).splitlines()[-1])
        for python in ([sys.executable], [*COMMAND, "run"])
    )
    assert (real[0], ours[0]) == (False, True)
    assert ours[1] == real[1]
    assert np.size(real[2]) > 0
    np.testing.assert_allclose(ours[2], real[2], atol=1e-3)
