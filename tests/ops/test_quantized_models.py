"""A network in each form that ONNX Runtime's quantiser writes."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import smalti
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.graphs import Graph, assert_close, check, oracle, steps_of


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.feeds = iter([{"x": x}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture
def network(tmp_path):
    g = Graph(opset=17)
    x = g.Relu(g.conv(g.input("x", ["n", 3, 12, 12]), 3, 16, 3, 3, pads=[1] * 4))
    y = g.LeakyRelu(g.conv(x, 16, 16, 3, 3, pads=[1] * 4))
    y = g.Add(x, g.Mul(y, g.Sigmoid(g.conv(y, 16, 16, 3, 3, group=16, pads=[1] * 4))))
    pooled = [pool(y, kernel_shape=[2, 2], strides=[2, 2]) for pool in (g.MaxPool, g.AveragePool)]
    y = g.Flatten(g.GlobalAveragePool(g.Concat(*pooled, axis=1)))
    y = g.MatMul(g.Gemm(y, g.normal(24, 32), g.normal(24), transB=1), g.normal(24, 10, scale=0.05))
    return save(g, g.Softmax(y), tmp_path / "float.onnx"), g.normal(8, 3, 12, 12)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_each_node_gives_what_onnx_runtime_gives_for_the_same_inputs(network, form, per_channel):
    source, x = network
    path = source.with_name("quantized.onnx")
    # Weights by channel are signed, and with all eight bits ONNX Runtime's sums saturate on AVX2.
    options = {
        "per_channel": per_channel,
        "reduce_range": per_channel,
        "weight_type": QuantType.QUInt8,
    }
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        options |= {"quant_format": QuantFormat[form], "activation_type": QuantType.QUInt8}
        quantization.quantize_static(source, path, Samples(x), **options)

    # One value that rounds the other way changes all that follows, so nodes are compared singly.
    proto, model = onnx.load(path), smalti.load(path)
    values = model.run({"x": x}, outputs=["x", *(value.name for value in model.values())])
    assert any(array.dtype == np.uint8 for array in values.values())
    for node in proto.graph.node:
        g = Graph(opset=17)
        g.nodes, g.constants = [node], [c for c in proto.graph.initializer if c.name in node.input]
        feeds = {name: values[name] for name in node.input if name in values}
        for name, array in feeds.items():
            g.input(name, array.shape, array.dtype)
        results = oracle(g.model(*node.output)).run(None, feeds)
        for name, expected in zip(node.output, results, strict=True):
            error = np.abs(values[name].astype(np.float64) - expected)
            assert values[name].dtype == expected.dtype
            if expected.dtype == np.uint8:
                assert error.max() <= 1, node.op_type
                assert error.mean() < 0.01, node.op_type
            else:
                bound = 1e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
                assert error.max() <= bound, node.op_type
    [final] = model.run({"x": x}).values()
    np.testing.assert_allclose(final, oracle(path).run(None, {"x": x})[0], atol=2 / 255)


def save(g, output, path):
    model = g.model(output)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def wide_network(g):
    """Wide enough for integers to pay, with each kind of chain, a residual and a gate."""
    x = g.Relu(g.conv(g.input("x", ["n", 3, 40, 40]), 3, 64, 3, 3, pads=[1] * 4))
    for stride, channels in [(1, 64), (2, 96), (1, 96)]:
        y = g.Clip(g.conv(x, 96 if stride == 1 and channels == 96 else 64, 192, 1, 1), 0.0, 6.0)
        y = g.conv(y, 192, 192, 3, 3, group=192, pads=[1] * 4, strides=[stride] * 2)
        y = g.conv(g.Mul(y, g.Sigmoid(y)), 192, channels, 1, 1)
        x = g.Relu(g.Add(x, y)) if stride == 1 else y
    x = g.MaxPool(g.conv(x, 96, 130, 5, 5, group=2), kernel_shape=[2, 2], strides=[2, 2])
    x = g.Transpose(g.Reshape(x, [0, 130, -1]), perm=[0, 2, 1])
    x = g.Add(g.MatMul(x, g.normal(130, 70, scale=0.1)), g.normal(70))
    return g.Gemm(g.Flatten(x), g.normal(90, 64 * 70, scale=0.02), g.normal(90), transB=1)


@pytest.mark.parametrize("signed", ["nothing", "weights", "all", "seven bits"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_files_run_in_integers_and_stay_as_near_to_their_originals(form, signed, tmp_path):
    g = Graph(opset=17)
    source, path = save(g, wide_network(g), tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    feeds = {"x": g.normal(16, 3, 40, 40)}
    options = {
        "weight_type": QuantType.QUInt8 if signed == "nothing" else QuantType.QInt8,
        "per_channel": signed != "nothing",
        "reduce_range": signed == "seven bits",
    }
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        kind = QuantType.QInt8 if signed == "all" else QuantType.QUInt8
        options |= {"quant_format": QuantFormat[form], "activation_type": kind}
        quantization.quantize_static(source, path, Samples(feeds["x"]), **options)

    exact = onnxruntime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    is_unsigned = signed != "all" or form == "dynamic"  # That setting takes no signed inputs.
    peer = onnxruntime.InferenceSession(path, exact) if is_unsigned else oracle(path)
    [theirs] = peer.run(None, feeds)
    [original] = oracle(source).run(None, feeds)
    model = smalti.load(path)
    [ours] = model.run(feeds).values()
    assert np.linalg.norm(ours - original) < 1.15 * np.linalg.norm(theirs - original)
    [alone] = smalti.load(path, threads=1).run({"x": feeds["x"][2:3]}).values()
    np.testing.assert_array_equal(alone, ours[2:3])
    kernels = [step.kernel for step in model.profile(feeds, runs=1).steps]
    assert "elementwise" not in kernels
    # With AVX-512 but no VNNI, few of these layers gain from the other forms.
    gains = signed == "seven bits" or (signed != "nothing" and form != "dynamic")
    assert not gains or sum(kernel.endswith("int8") for kernel in kernels) > 3


def decoder(g):
    """With what a U-Net, a detector and a transformer have beside their weights."""
    x = g.conv(g.input("x", ["n", 3, 12, 12]), 3, 32, 3, 3, pads=[1] * 4)
    for mode, padding in [("nearest", ("constant", 0.5)), ("linear", ("reflect", ""))]:
        x = g.Resize(
            g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), "", [1, 1, 2, 2.0], mode=mode
        )
        x = g.conv(g.Pad(x, [0, 0, 1, 1] * 2, padding[1], mode=padding[0]), 32, 32, 3, 3)
    heads = g.Reshape(x, [0, 2, 16, -1])
    tokens = g.Transpose(heads, perm=[0, 1, 3, 2])
    return g.MatMul(g.Softmax(g.Mul(g.MatMul(tokens, heads), 0.05)), tokens)


@pytest.mark.parametrize("kind", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_resizing_padding_and_attention_need_no_detour_through_bytes(form, kind, tmp_path):
    g = Graph(opset=17)
    source, path = save(g, decoder(g), tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    feeds = {"x": g.normal(4, 3, 12, 12)}
    options = {"quant_format": QuantFormat[form], "activation_type": kind, "reduce_range": True}
    quantization.quantize_static(source, path, Samples(feeds["x"]), **options)
    [original], [theirs] = (oracle(file).run(None, feeds) for file in (source, path))
    model = smalti.load(path)
    [ours] = model.run(feeds).values()
    assert np.linalg.norm(ours - original) < 1.15 * np.linalg.norm(theirs - original)
    kernels = [step.kernel for step in model.profile(feeds, runs=1).steps]
    assert "attention" in kernels
    assert "elementwise" not in kernels


@pytest.mark.parametrize("is_transposed", [0, 1])
def test_transposed_and_volumetric_convolutions_keep_their_bytes(is_transposed):
    in_integers = 0
    for seed in range(12):
        g = Graph(seed=seed)
        rank, groups = 1 + seed % 3 if is_transposed else 3, 1 + seed % 2
        shape, grid = [2, 128 * groups, *[6] * rank], (0.25, np.uint8(128))
        x = g.DequantizeLinear(g.QuantizeLinear(g.Floor(g.input("x", shape)), *grid), *grid)
        kernel = g.random.integers(2, 5, rank)
        whole = g.random.integers(-60, 61, (128 * groups, 128, *kernel), np.int8)
        scales = (2.0 ** g.random.integers(-9, -6, whole.shape[is_transposed])).astype("f")
        zeros = np.full(len(scales), 3 * (seed % 5 == 0), np.int8)
        weights = g.DequantizeLinear(whole, scales, zeros, axis=is_transposed)
        window = {"strides": g.random.integers(1, 3, rank).tolist(), "pads": [1] * 2 * rank}
        layer = g.ConvTranspose if is_transposed else g.Conv
        y = layer(x, weights, g.normal(128 * groups), group=groups, **window)
        feeds = {"x": g.normal(*shape, scale=3)}
        steps = check(g, y, feeds).profile(feeds, runs=1).steps
        in_integers += any(step.kernel.endswith("int8") for step in steps)
    assert in_integers >= 4  # Without VNNI, floats are faster for some.


@pytest.mark.parametrize("kind", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize(
    ("shape", "dilation", "filters", "group"),
    [
        ((64, 6, 7, 8), 1, 48, 1),
        ((64, 9, 11), 8, 48, 1),
        ((64, 9, 11), 1, 3, 1),
        ((16, 9, 11), 1, 32, 16),
        ((3, 70, 11), 1, 3, 3),
    ],
)
def test_expanded_convolutions_take_any_form(shape, dilation, filters, group, form, kind, tmp_path):
    g, rank = Graph(opset=17), len(shape) - 1
    window = {"dilations": [dilation] * rank, "pads": [dilation] * 2 * rank, "group": group}
    y = g.conv(g.input("x", [2, *shape]), shape[0], filters, *[3] * rank, **window)
    source, path = save(g, y, tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    feeds = {"x": g.normal(2, *shape)}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=kind)
    else:
        options = {"activation_type": QuantType.QUInt8, "weight_type": kind, "reduce_range": True}
        options["per_channel"] = True
        quantization.quantize_static(
            source, path, Samples(feeds["x"]), QuantFormat[form], **options
        )
    [original], [theirs] = (oracle(file).run(None, feeds) for file in (source, path))
    [ours] = smalti.load(path).run(feeds).values()
    assert np.linalg.norm(ours - original) < 1.15 * np.linalg.norm(theirs - original)


@pytest.mark.parametrize("zero", [0, 40])
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_the_casts_of_pytorch_cost_nothing(kind, zero):
    g, grid = Graph(), (0.01, kind(zero))
    x = g.conv(g.input("x", [2, 3, 9, 9]), 3, 16, 1, 1)
    bytes_ = g.Cast(g.QuantizeLinear(x, *grid), to=2 if kind is np.uint8 else 3)
    x = g.conv(g.DequantizeLinear(bytes_, *grid), 16, 16, 3, 3, group=16)
    feeds = {"x": g.normal(2, 3, 9, 9)}
    steps = check(g, x, feeds).profile(feeds, runs=1).steps
    assert "elementwise" not in [step.kernel for step in steps]


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_quantised_transformer_from_the_optimiser_equals_onnx_runtime(is_dynamic):
    g, microsoft = Graph(), {"domain": "com.microsoft"}
    ids, mask = (g.input(name, [1, 7], np.int32) for name in ("ids", "mask"))
    shapes = [(5, 64), (7, 64), (5, 64), 64, 64]
    tables = [g.random.integers(0, 256, shape, np.uint8) for shape in shapes]
    grids = [*np.float32([0.1, 0.2, 0.3, 0.01, 0.02]), *np.uint8([120, 130, 140, 20, 128])]
    x, count = g.QEmbedLayerNormalization(ids, ids, *tables, mask, *grids, outputs=2, **microsoft)
    # Whole numbers that span the bytes are the same on any row's grid.
    whole = g.Clip(g.Round(g.Mul(x, 100.0)), -100.0, 155.0)
    grid = 1.0, np.uint8(100)
    levels, scale, zero = (
        g.DynamicQuantizeLinear(whole, outputs=3)
        if is_dynamic
        else (g.QuantizeLinear(whole, *grid), *grid)
    )
    weights, steps = g.random.integers(-60, 60, (64, 192), np.int8), g.normal(192, scale=3e-5)
    inputs = levels, weights, g.normal(192), scale, np.abs(steps), count, zero
    y = g.QAttention(*inputs, num_heads=4, **microsoft)
    feeds = {"ids": np.int32([[0, 4, 1, 2, 3, 1, 0]]), "mask": np.int32([[1] * 5 + [0] * 2])}
    check(g, [x, y], feeds)


def test_attention_keeps_its_roundings():
    g = Graph()

    def rounded(x, step):
        return g.DequantizeLinear(g.QuantizeLinear(x, step, np.uint8(9)), step, np.uint8(9))

    feeds = {name: np.round(g.normal(2, 40, 40)) for name in "qkv"}
    q, k, v = (g.input(name, [2, 40, 40]) for name in feeds)
    scores = rounded(g.Add(rounded(g.MatMul(q, k), 4.0), np.round(g.normal(40))), 0.5)
    y = g.MatMul(rounded(g.Softmax(scores), 0.07), v)
    assert len(steps_of(check(g, y, feeds), feeds)) == 1


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_bytes_are_interpolated_as_in_the_reference(kind, mode):
    g = Graph()
    y = g.Resize(g.input("x", [1, 3, 7, 9], kind), "", [1, 1, 2, 0.5], mode=mode)
    feeds = {"x": g.random.integers(0, 256, (1, 3, 7, 9)).astype(kind)}
    [expected] = ReferenceEvaluator(g.model(y)).run(None, feeds)
    np.testing.assert_array_equal(g.load(y).run(feeds)[y], expected, strict=True)


def test_where_of_bytes_equals_onnx_runtime():
    g = Graph()
    feeds = {name: g.random.integers(0, 256, (5, 9), np.uint8) for name in "ab"}
    a, b = (g.input(name, [5, 9], np.uint8) for name in feeds)
    grids = [(0.11, np.uint8(7)), (0.07, np.uint8(130)), (0.13, np.uint8(60))]
    chosen = g.random.random(9) < 0.5
    y = g.QLinearWhere(chosen, a, *grids[0], b, *grids[1], *grids[2], domain="com.microsoft")
    check(g, y, feeds)


@pytest.mark.parametrize("seed", range(30))
def test_every_rounding_of_a_fused_layer_is_kept(seed):
    """With whole weights and steps that are powers of two, nothing is left to rounding errors."""
    g = Graph(seed=seed)

    def rounded(x, step):
        kind = g.random.choice([np.uint8, np.int8])
        zero = kind(np.iinfo(kind).min + g.random.choice([0, 101, 128]))
        return g.DequantizeLinear(g.QuantizeLinear(x, step, zero), step, zero)

    x = rounded(g.Mul(g.Floor(g.input("x", [2, 128, 5, 7])), 0.25), 0.25)
    whole = g.random.integers(-60, 61, (128, 128, 1, 1)).astype(np.int8)
    scales = (2.0 ** g.random.integers(-10, -7, 128)).astype("f")
    y = rounded(g.Conv(x, g.DequantizeLinear(whole, scales, axis=0)), 0.5)
    if seed % 2:
        y = rounded(g.Add(*[x, y][:: g.random.choice([1, -1])]), 1.0)
    if seed % 3:
        y = rounded(g.Clip(y, -3.3, 20.2) if seed % 3 == 1 else g.LeakyRelu(y, alpha=0.25), 0.125)
    feeds = {"x": g.normal(2, 128, 5, 7, scale=40)}
    assert len(steps_of(check(g, y, feeds), feeds)) <= 4


@pytest.mark.parametrize("bounds", [(0.0, np.inf), (-3.3, 20.2), (1.25, 99.0)])
@pytest.mark.parametrize("channels", [5, 128])
def test_a_clip_may_have_one_grid_on_both_sides(bounds, channels):
    g = Graph()

    def rounded(x):
        return g.DequantizeLinear(g.QuantizeLinear(x, 0.5, np.int8(0)), 0.5, np.int8(0))

    whole = g.random.integers(-60, 61, (channels, channels, 1, 1), np.int8)
    y = g.Conv(rounded(g.input("x", [2, channels, 5, 7])), g.DequantizeLinear(whole, 2.0**-7))
    check(g, rounded(g.Clip(rounded(y), *bounds)), {"x": g.normal(2, channels, 5, 7, scale=40)})


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("channels", [[], [3]])
def test_a_computed_grid_rounds_ties_to_even_and_saturates(kind, channels):
    g = Graph(opset=21)
    zero = np.full(channels, 7, kind)
    y = g.QuantizeLinear(g.input("x", [2, 3, 101]), g.input("step", channels), zero)
    x = g.random.integers(-600, 600, (2, 3, 101)).astype("f") / 4
    x[:, :, -7:] = [np.nan, -1e9, -3e6, -16383.75, 16383.25, 3e6, 1e9]
    feeds = {"x": x, "step": np.full(channels, 0.5, "f")}
    levels = np.nan_to_num(np.rint(2 * x) + 7)
    expected = np.clip(levels, np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)
    (actual,) = g.load(y).run(feeds).values()
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("joined_step", [0.25, 2.0])
@pytest.mark.parametrize("channels", [4, 6, 12, 15, 16, 21])
def test_the_parts_of_a_concat_are_rounded_twice(channels, joined_step):
    """As in GhostNet. The finer grid clips both parts, and the coarser one neither."""
    g = Graph(seed=channels)

    def rounded(x, step):
        grid = step, np.uint8(101)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)

    def whole(*shape):
        return g.DequantizeLinear(g.random.integers(-60, 61, shape, np.int8), 2.0**-6)

    image = rounded(g.input("x", [2, 3, 41, 37]), 0.5)
    x = rounded(g.Conv(image, whole(channels, 3, 1, 1)), 0.5)
    y = rounded(g.Conv(x, whole(channels, 1, 3, 3), group=channels, pads=[1] * 4), 1.0)
    both = rounded(g.Concat(x, y, axis=1), joined_step)
    check(g, both, {"x": g.normal(2, 3, 41, 37, scale=40)})


@pytest.mark.parametrize("name", ["Sigmoid", "HardSigmoid", "Erf"])
@pytest.mark.parametrize("is_clipped", [False, True])
def test_roundings_within_an_activation_are_dropped_unless_they_clip(name, is_clipped):
    g = Graph()

    def rounded(x, high, zero=128):
        grid = high / (255 - zero), np.uint8(zero)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)

    x = g.Reshape(rounded(g.input("x", [2, 128]), 4), [-1])
    top = 0.7 if is_clipped else 1
    if name == "Erf":
        gate = rounded(g.Add(rounded(g.Erf(g.Div(x, 2**0.5)), top), 1.0), 2, 0)
        y = g.Mul(rounded(g.Mul(x, gate), 8, 16), 0.5)
    else:
        y = g.Mul(x, rounded(getattr(g, name)(x), top, 0))
    feeds = {"x": np.linspace(-4, 4, 256, dtype="f").reshape(2, 128)}
    model = g.load(y)
    assert_close(model.run(feeds), oracle(g.model(y)).run(None, feeds), 0.01)
    assert (len(steps_of(model, feeds)) == 1) != is_clipped


def test_layers_may_share_weights_whatever_their_inputs_grids():
    g = Graph()
    x = g.Floor(g.input("x", [1, 256, 6, 6]))
    weights = g.DequantizeLinear(g.random.integers(-128, 128, (256, 256, 1, 1), np.int8), 0.5)
    inputs = [g.DequantizeLinear(g.QuantizeLinear(x, 1.0, z), 1.0, z) for z in np.uint8([0, 120])]
    y = g.Concat(*(g.Conv(one, weights) for one in inputs), axis=1)
    check(g, y, {"x": g.normal(1, 256, 6, 6, scale=60)})


def test_thin_layers_may_share_weights_whatever_their_strides_and_widths():
    g = Graph()
    grid = 1.0, np.uint8(120)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input("x", [1, 8, 9, "w"]), *grid), *grid)
    weights = g.DequantizeLinear(g.random.integers(-128, 128, (4, 8, 3, 3), np.int8), 0.5)
    ys = [g.Conv(x, weights, strides=[1, stride], pads=[1] * 4) for stride in (1, 2)]
    model, peer = g.load(*ys), oracle(g.model(*ys))
    for width in (32, 31, 36):
        feeds = {"x": g.normal(1, 8, 9, width, scale=60)}
        assert_close(model.run(feeds), peer.run(None, feeds), 0)


@pytest.mark.parametrize("zero", np.uint8([0, 120]))
def test_a_single_pixel_is_multiplied_as_bytes_only_if_the_file_says_so(zero):
    g = Graph()
    x = g.input("x", [1, 640, 1, 1])
    whole = g.random.integers(-128, 128, (520, 640, 1, 1), np.int8)
    levels = g.DequantizeLinear(g.QuantizeLinear(x, 1.0, zero), 1.0, zero)
    feeds = {"x": g.normal(1, 640, 1, 1, scale=60)}

    def is_int8(model):
        return any(step.kernel.endswith("int8") for step in model.profile(feeds, runs=1).steps)

    assert is_int8(check(g, g.Conv(levels, g.DequantizeLinear(whole, 0.5)), feeds))
    assert not is_int8(g.load(g.Conv(x, whole.astype("f")), precision="int8"))


def test_files_give_the_same_without_a_dot_product():
    chosen = "run_in_integers or single_pixel or every_rounding or share_weights or True-MixedStack"
    files = [__file__, os.path.join(os.path.dirname(__file__), "test_convolution_stacks.py")]
    command = [sys.executable, "-m", "pytest", "-q", *files, "-k", chosen]
    subprocess.run(command, env=os.environ | {"SMALTI_DISABLE": "amx,vnni"}, check=True)


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, np.uint8), (4, "f"), (8, np.uint8)])
def test_matmul_n_bits_equals_onnx_runtime(bits, zeros):
    g = Graph()
    operands = [g.random.integers(0, 256, (9, 3, 4 * bits), np.uint8), g.normal(27), "", ""]
    if zeros:
        count = 27 if zeros == "f" or bits == 8 else 18
        operands[2] = g.random.integers(0, 16 if zeros == "f" else 256, count).astype(zeros)
    sizes = {"K": 70, "N": 9, "bits": bits, "block_size": 32, "domain": "com.microsoft"}
    y = g.MatMulNBits(g.input("x", [2, 5, 70]), *operands, g.normal(9), **sizes)
    check(g, y, {"x": g.normal(2, 5, 70)})


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm_is_as_near_to_its_original(per_channel, tmp_path):
    g = Graph(opset=17)
    weights = [g.normal(2, 64, 24, scale=0.2), g.normal(2, 64, 16, scale=0.2), g.normal(2, 128)]
    y = g.LSTM(g.input("x", [9, 3, 24]), *weights, hidden_size=16, direction="bidirectional")
    source, path = save(g, y, tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    quantization.quantize_dynamic(source, path, per_channel=per_channel, reduce_range=True)
    assert onnx.load(path).graph.node[0].op_type == "DynamicQuantizeLSTM"
    feeds = {"x": g.normal(9, 3, 24)}
    [original], [theirs] = (oracle(file).run(None, feeds) for file in (source, path))
    [ours] = smalti.load(path).run(feeds).values()
    assert np.linalg.norm(ours - original) <= np.linalg.norm(theirs - original)
