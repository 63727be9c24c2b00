"""Models on other platforms, through the C API: on ARM under qemu, and on Windows under wine."""

import numpy as np
import onnx
import pytest
import smalti
from support import symbols
from support.checkpoints import save_checkpoint, tiny_vit
from support.graphs import Graph, assert_close, oracle
from support.networks import Network
from support.platforms import ARM, WINDOWS, compiled, marks_for, output_of

from bench.models import WORKLOADS, onnx_file
from bench.quantizers import quantized_file
from bench.workload import INPUT

BUILDS = {"arm": ARM, "windows": WINDOWS}
ODD_NAME = "modèles 模型 🦉"


@pytest.fixture(
    scope="module", params=[pytest.param(n, marks=marks_for(n, b)) for n, b in BUILDS.items()]
)
def platform(request):
    return request.param


@pytest.fixture(scope="module")
def run(platform, tmp_path_factory):
    """Gives the model's first output, flat, and what the program printed."""
    folder = tmp_path_factory.mktemp(platform)
    program = compiled(platform, "tests/platforms/run_model.c", folder)

    def run_model(model, x, **variables):
        x.tofile(folder / "x.bin")
        path = f"Z:{model}".replace("/", "\\") if platform == "windows" else str(model)
        command = [*program, *map(str, x.shape)]
        printed = output_of(*command, input=path, cwd=folder, variables=variables)
        return np.fromfile(folder / "y.bin", np.float32), printed

    return run_model


def assert_matches_onnx_runtime(run, path, x, name=INPUT, **variables):
    [expected] = oracle(path).run(None, {name: x})
    actual, printed = run(path, x, **variables)
    assert_close({"y": actual.reshape(expected.shape)}, [expected], 1e-4)
    return printed


def test_c_api(platform, tmp_path):
    g = Graph()
    x = g.input("x", ["batch", 3])
    onnx.save(g.model(g.Add(x, x)), tmp_path / "doubler.onnx")
    program = compiled(platform, "tests/capi/c_api_test.c", tmp_path)
    assert output_of(*program, "doubler.onnx", cwd=tmp_path) == f"{smalti.__version__}\n"


@pytest.mark.parametrize("name", ["mobilenet_v2", "tiny_conv1d"])
def test_benchmark_model_matches_onnx_runtime(name, run, platform):
    for isa in ["neon"] if platform == "arm" else ["", "avx2", "ssse3"]:
        assert_matches_onnx_runtime(run, onnx_file(name), WORKLOADS[name].input(), SMALTI_ISA=isa)


def test_random_networks_match_onnx_runtime(run, tmp_path):
    for net in map(Network, range(25)):
        onnx.save(net.g.model(net.outputs[0]), tmp_path / "model.onnx")
        assert_matches_onnx_runtime(run, tmp_path / "model.onnx", net.g.normal(2, *net.shape), "x")


def test_an_operator_gets_the_threads_that_it_is_given(run, tmp_path):
    g = Graph()
    y = g.Softmax(g.conv(g.input("x", [1, 4, 6, 6]), 4, 4, 3, 3), axis=1)
    onnx.save(g.model(y), tmp_path / "model.onnx")
    arguments = run, tmp_path / "model.onnx", g.normal(1, 4, 6, 6), "x"
    printed = assert_matches_onnx_runtime(*arguments, CONV_THREADS="3", SMALTI_THREADS="4")
    assert set(printed.splitlines()) == {"Conv 3", "Softmax 2"}


def test_a_quantised_model_is_as_near_to_its_original_as_in_onnx_runtime(run):
    x, path = WORKLOADS["mobilenet_v2"].input(), quantized_file("mobilenet_v2")
    [original], [theirs] = (
        oracle(f).run(None, {INPUT: x}) for f in (onnx_file("mobilenet_v2"), path)
    )
    assert np.linalg.norm(run(path, x)[0] - original) < 1.15 * np.linalg.norm(theirs - original)


def test_mxnet_model_matches_numpy(run, tmp_path):
    (tmp_path / ODD_NAME).mkdir()
    s, x = symbols.classifier(), symbols.normal(2, 3, 8, 8)
    expected = symbols.classify(s.stored, x)["prob"]
    symbols.assert_near(run(s.save(tmp_path / ODD_NAME), x)[0], expected.ravel())


def test_checkpoint_matches_this_build(run, tmp_path):
    folder, x = save_checkpoint(tmp_path / ODD_NAME, *tiny_vit()), symbols.normal(2, 3, 8, 8)
    expected, *_ = smalti.load(folder).run({"pixel_values": x}).values()
    symbols.assert_near(run(folder, x)[0], expected.ravel())


def test_external_data_stays_inside_the_folder(run, tmp_path):
    g, folder = Graph(), tmp_path / ODD_NAME
    folder.mkdir()
    model, x = g.model(g.MatMul(g.input("x", [2, 40]), g.normal(40, 30))), g.normal(2, 40)
    onnx.save(model, folder / "é.onnx", save_as_external_data=True, location="poids é.bin")
    assert_matches_onnx_runtime(run, folder / "é.onnx", x, "x")

    [weights] = model.graph.initializer
    (folder / "poids é.bin").rename(tmp_path / "outside.bin")
    for location in ("../outside.bin", "..\\outside.bin", f"Z:{tmp_path}/outside.bin"):
        weights.external_data[0].value = location
        (folder / "é.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(AssertionError, match=f"(?s){ODD_NAME}.*(lies outside|cannot open)"):
            run(folder / "é.onnx", x)
