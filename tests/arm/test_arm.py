"""Models on the aarch64 build, through the C API under qemu-user."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import symbols
from support.graphs import assert_close, oracle
from support.networks import Network

from bench.models import WORKLOADS, onnx_file
from bench.quantizers import quantized_file
from bench.workload import INPUT

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/aarch64"
LIBRARIES = f"{BUILD}/lib:{BUILD}/sysroot/usr/lib/aarch64-linux-gnu"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={LIBRARIES}"]

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.arm,
    pytest.mark.skipif(not (BUILD / "lib").exists(), reason="./dev test --all makes this build"),
]


def compiled(source, folder):
    link = [f"-L{BUILD}/lib", "-lsmalti", "-lmxnet_predict", f"-Wl,-rpath-link,{LIBRARIES}"]
    command = [
        "aarch64-linux-gnu-gcc",
        f"-I{ROOT}/include",
        source,
        *link,
        "-o",
        folder / "program",
    ]
    subprocess.run(command, check=True)
    return folder / "program"


@pytest.fixture(scope="module")
def run_on_arm(tmp_path_factory):
    program = compiled(Path(__file__).with_name("pipe_model.c"), tmp_path_factory.mktemp("arm"))

    def run(model, x, like):
        command = [*QEMU, "-E", "SMALTI_ISA=neon", program, model, *map(str, x.shape)]
        done = subprocess.run(command, input=x.tobytes(), capture_output=True)
        assert done.returncode == 0, done.stderr
        return np.frombuffer(done.stdout, np.float32).reshape(like.shape)

    return run


@pytest.mark.parametrize("name", ["mobilenet_v2", "tiny_conv1d"])
def test_benchmark_model_matches_onnx_runtime(name, run_on_arm):
    x = WORKLOADS[name].input()
    [expected] = oracle(onnx_file(name)).run(None, {INPUT: x})
    assert_close({name: run_on_arm(onnx_file(name), x, expected)}, [expected], 1e-4)


def test_random_networks_match_onnx_runtime(run_on_arm, tmp_path):
    for net in map(Network, range(25)):
        x, model = net.g.normal(2, *net.shape), net.g.model(net.outputs[0])
        onnx.save(model, tmp_path / "model.onnx")
        [expected] = oracle(model).run(None, {"x": x})
        assert_close({"y": run_on_arm(tmp_path / "model.onnx", x, expected)}, [expected], 1e-4)


def test_a_quantised_model_is_as_near_to_its_original_as_on_x86(run_on_arm):
    x, path = WORKLOADS["mobilenet_v2"].input(), quantized_file("mobilenet_v2")
    [original], [theirs] = (
        oracle(f).run(None, {INPUT: x}) for f in (onnx_file("mobilenet_v2"), path)
    )
    error = np.linalg.norm(run_on_arm(path, x, original) - original)
    assert error < 1.15 * np.linalg.norm(theirs - original)


def test_mxnet_model_matches_numpy(run_on_arm, tmp_path):
    s, x = symbols.classifier(), symbols.normal(2, 3, 8, 8)
    expected = symbols.classify(s.stored, x)["prob"]
    symbols.assert_near(run_on_arm(s.save(tmp_path), x, expected), expected)
