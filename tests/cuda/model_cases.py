"""Operators on the device "cuda", against the CPU and ONNX Runtime. test_cuda.py runs it."""

import functools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import smalti
from onnx import numpy_helper
from support.conformance import CASES, assert_matches, values
from support.graphs import Graph, assert_close, check, oracle
from support.networks import Network

MANUAL = (Path(__file__).parents[2] / "docs/gpu.md").read_text()


def outcome(folder, constant_weights):
    proto = onnx.load(folder / "model.onnx")
    try:
        inputs = smalti.load(proto.SerializeToString()).inputs
    except smalti.UnsupportedError:
        return "refused"
    feeds = values(folder, "input", inputs)
    for name in [value.name for value in inputs[1:] if constant_weights and not value.is_sequence]:
        proto.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    try:
        model = smalti.load(proto.SerializeToString(), device="cuda")
    except smalti.UnsupportedError as error:
        if 'the device "cuda" lacks' not in str(error):
            raise
        return "refused"
    # The CPU is held to the stored answers, some of which have only four digits.
    expected = smalti.load(proto.SerializeToString()).run(feeds)
    for actual, wanted in zip(model.run(feeds).values(), expected.values(), strict=True):
        if wanted.dtype == np.float32:
            bound = 1e-4 * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=bound, strict=True)
        else:
            assert_matches(actual, wanted)
    return "passed"


@functools.cache
def passing_cases(constant_weights):
    passed, wrong = [], []
    for folder in CASES:
        try:
            if outcome(folder, constant_weights) == "passed":
                passed.append(folder)
        except (AssertionError, smalti.Error) as error:
            wrong.append(f"{folder.name}: {' '.join(str(error).split())[:300]}")
    assert not wrong, "\n".join(wrong)
    return passed


@pytest.mark.parametrize(("constant_weights", "must_pass"), [(False, 987), (True, 1211)])
def test_each_of_onnxs_cases_is_right_or_refused_at_load(constant_weights, must_pass):
    assert len(passing_cases(constant_weights)) >= must_pass


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_random_networks_match_onnx_runtime(first_seed):
    for seed in range(first_seed, first_seed + 100):
        print("seed", seed)
        net = Network(seed)
        feeds = {"x": net.g.normal(1 + seed % 3, *net.shape)}
        outputs = net.g.load(*net.outputs, device="cuda").run(feeds)
        assert_close(outputs, oracle(net.g.model(*net.outputs)).run(None, feeds), 1e-4)


def test_products_take_any_strides():
    g = Graph()
    x = g.input("x", [2, 3, 4, 5])
    backwards = g.Slice(x, [-1, -1], [-9, -9], [1, 2], [-1, -1])
    repeated = g.Expand(g.Slice(x, [0], [1], [2]), [2, 3, 4, 5])
    swapped = g.Transpose(x, perm=[1, 0, 3, 2])
    outputs = [g.MatMul(a, g.normal(*b)) for a in (backwards, repeated) for b in [(5,), (3, 5, 2)]]
    outputs += [
        g.MatMul(swapped, g.normal(4, 6)),
        g.MatMul(swapped, g.Transpose(swapped, perm=[0, 1, 3, 2])),
    ]
    outputs += [
        g.conv(g.Transpose(a, perm=[0, 3, 1, 2]), 5, 4, 1, 1) for a in (backwards, repeated)
    ]
    check(g, outputs, {"x": g.normal(2, 3, 4, 5)}, device="cuda")


def test_patches_that_outgrow_their_buffer_go_in_parts():
    g = Graph()
    y = g.conv(g.input("x", [2, 8, 104, 100]), 8, 2, 15, 15, pads=[7] * 4)
    check(g, y, {"x": g.normal(2, 8, 104, 100)}, device="cuda")


def test_bytes_are_widened_and_empty_batches_work():
    g = Graph()
    pixels = g.Cast(g.input("x", ["n", 5, 6, 3], np.uint8), to=onnx.TensorProto.FLOAT)
    y = g.conv(g.Transpose(pixels, perm=[0, 3, 1, 2]), 3, 4, 3, 3)
    model = check(g, y, {"x": g.random.integers(0, 256, (2, 5, 6, 3), np.uint8)}, device="cuda")
    assert model.run({"x": np.zeros((0, 5, 6, 3), np.uint8)})[y].shape == (0, 4, 3, 4)


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_quantised_file_is_rounded_as_it_says(channels, kind):
    g = Graph()
    grid = np.full(channels, 0.01, "f"), g.random.integers(0, 9, channels).astype(kind)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input("x", [2, 3, 5, 6]), *grid), *grid)
    check(g, g.conv(x, 3, 4, 3, 3), {"x": g.normal(2, 3, 5, 6)}, device="cuda")


def test_all_that_is_lacking_is_named_at_load():
    g = Graph()
    x, index = g.input("x", [4, 4]), g.input("index", [2], np.int64)
    outputs = g.CumSum(x, 0), g.NonZero(x), g.Div(index, index), g.Reshape(x, index), g.Sin(x)
    with pytest.raises(smalti.UnsupportedError) as refusal:
        g.load(*outputs, device="cuda")
    assert re.findall("the operator (.*)", str(refusal.value)) == [
        "CumSum",
        "Div on int64",
        "NonZero, whose shape or course depends on data",
        "Reshape, whose shape or course depends on data",
    ]


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_a_precision_that_it_lacks_is_named(precision):
    g = Graph()
    with pytest.raises(smalti.UnsupportedError, match=f"lacks the precision {precision}"):
        g.load(g.Relu(g.input("x", [2])), device="cuda", precision=precision)


def test_a_model_in_float16_has_the_cpus_answers():
    g = Graph()
    x = g.input("x", ["n", 8], np.float16)
    x = g.Gather(g.Concat(*g.Split(x, [3, 5], axis=1, outputs=2), x, axis=1), [15, 0, 9], axis=1)
    x = g.Trilu(g.Tile(g.Transpose(x), [1, 2]))
    y = g.Relu(g.MatMul(x, g.normal(6, 5).astype(np.float16)))
    feeds = {"x": g.normal(3, 8).astype(np.float16)}
    on_gpu, on_cpu = (g.load(y, device=device).run(feeds)[y] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=2**-10, strict=True)


def test_shapes_and_weights_may_use_any_operator():
    g = Graph()
    x = g.input("x", ["n", 4])
    rows = g.Cast(g.Gather(g.Shape(x), 0), to=onnx.TensorProto.FLOAT)
    check(g, g.Mul(g.Add(x, g.Sin(g.normal(4))), g.Cos(rows)), {"x": g.normal(3, 4)}, device="cuda")


@pytest.mark.parametrize("operator", ["Gather", "GatherND"])
def test_an_index_out_of_range_fails_that_run_alone(operator):
    g = Graph()
    y = getattr(g, operator)(g.input("x", [3]), g.input("index", [2, 1], np.int64))
    model, x = g.load(y, device="cuda"), g.normal(3)
    for bad in (3, -4, 1 << 40):
        with pytest.raises(smalti.InvalidInputError, match=f"index {bad} is out of range.* 3$"):
            model.run({"x": x, "index": np.array([[0], [bad]])})
        good = model.run({"x": x, "index": np.array([[-3], [2]])})
        assert good[y].ravel().tolist() == [x[0], x[2]]


def test_an_array_of_too_many_elements_is_refused():
    g = Graph()
    y = g.Expand(g.input("x", [1], np.uint8), [1 << 31])
    with pytest.raises(smalti.LimitError, match=r"fewer than 2\^31"):
        g.load(y, device="cuda").prepare()


def test_the_manual_lists_the_operators():
    graphs = [onnx.load(folder / "model.onnx").graph for folder in passing_cases(True)]
    names = {graph.node[0].op_type for graph in graphs if len(graph.node) == 1 and graph.input}
    listed = re.search(r"^> (Abs, .*?)\n\n", MANUAL, re.M | re.S)
    assert re.findall(r"\w+", listed[1]) == sorted(names), ", ".join(sorted(names))
