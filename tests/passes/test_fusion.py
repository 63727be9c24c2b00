"""Each rewrite fires where it should, declines where it must, and keeps the answer."""

import numpy as np
import pytest
from support.graphs import Graph, check, steps_of


def steps(g, outputs, *shape):
    feeds = {"x": g.normal(*shape)}
    return steps_of(check(g, outputs, feeds), feeds)


def test_batch_norm_bias_residual_and_activation_join_the_convolution():
    g = Graph()
    x = g.input("x", [2, 20, 9, 9])
    y = g.Add(g.Identity(g.conv(x, 20, 20, 3, 3, bias=False, pads=[1] * 4)), g.normal(20, 1, 1))
    y = g.Relu(g.Add(x, g.batch_norm(y, 20)))
    assert steps(g, y, 2, 20, 9, 9) == ["Conv+Add+BatchNormalization+Add+Relu"]


def test_a_value_with_another_use_is_not_fused_away():
    g = Graph()
    y = g.conv(g.input("x", [1, 4, 5, 5]), 4, 4, 1, 1)
    assert steps(g, [y, g.Relu(y)], 1, 4, 5, 5) == ["Conv", "Relu"]


def test_a_constant_along_the_width_is_no_bias_even_if_it_is_as_long():
    g = Graph()
    y = g.Add(g.conv(g.input("x", [1, 4, 4, 4]), 4, 4, 1, 1), g.normal(4))
    assert steps(g, y, 1, 4, 4, 4) == ["Conv", "Add"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([4, 1, 1], "Conv+PRelu"),
        ([1, 4, 1, 1], "Conv+PRelu"),
        ([1], "Conv+PRelu"),
        ([4], "Conv PRelu"),
        ([4, 4, 4], "Conv PRelu"),
    ],
)
def test_only_slopes_for_channels_join_the_convolution(shape, expected):
    g = Graph()
    y = g.PRelu(g.conv(g.input("x", [1, 4, 4, 4]), 4, 4, 1, 1), g.normal(*shape))
    assert " ".join(steps(g, y, 1, 4, 4, 4)) == expected


@pytest.mark.parametrize("second", ["PRelu", "Mul"])
@pytest.mark.parametrize("first", ["Relu", "LeakyRelu", "Sigmoid", "PRelu"])
def test_a_convolution_takes_one_row_of_factors_at_most(first, second):
    g = Graph()
    y = g.conv(g.input("x", [1, 4, 4, 4]), 4, 4, 1, 1)
    y = g.PRelu(y, g.normal(4, 1, 1)) if first == "PRelu" else getattr(g, first)(y)
    y = g.Mul(getattr(g, second)(y, g.normal(4, 1, 1)), g.normal(4, 1, 1))
    assert len(steps(g, y, 1, 4, 4, 4)) == (2 if (first, second) == ("Sigmoid", "Mul") else 3)


def test_shared_weights_keep_their_own_scales():
    g = Graph()
    x = g.input("x", [1, 4, 5, 5])
    weights = g.constant(g.normal(4, 4, 3, 3))
    outputs = [g.batch_norm(g.Conv(x, weights), 4) for _ in range(2)]
    assert steps(g, outputs, 1, 4, 5, 5) == ["Conv+BatchNormalization"] * 2


def test_shared_weights_are_packed_for_each_stride():
    g = Graph()
    small, large = g.input("small", [1, 64, 6, 6]), g.input("large", [1, 64, 24, 24])
    weights = g.constant(g.normal(64, 64, 3, 3))
    # Winograd's tiles have the same size in both.
    outputs = [
        g.Conv(x, weights, pads=[1] * 4, strides=[s, s]) for x, s in [(small, 1), (large, 2)]
    ]
    feeds = {"small": g.normal(1, 64, 6, 6), "large": g.normal(1, 64, 24, 24)}
    assert steps_of(check(g, outputs, feeds), feeds) == ["Conv"] * 2


@pytest.mark.parametrize(
    ("normalised", "window", "expected"),
    [
        (lambda g, x: g.Div(g.Sub(x, 127.5), 128.0), {}, "Sub+Div+Conv"),
        (lambda g, x: g.Add(-1.0, g.Mul(0.01, x)), {"auto_pad": "VALID"}, "Mul+Add+Conv"),
        (lambda g, x: g.Div(g.Sub(x, 127.5), 128.0), {"pads": [0, 0, 0, 1]}, "Sub Div+Conv"),
        (lambda g, x: g.Add(g.Mul(x, 0.01), 1.0), {"auto_pad": "SAME_LOWER"}, "Mul Add Conv"),
        (lambda g, x: g.Div(9.0, g.Sub(-1.0, x)), {}, "Sub Div Conv"),
        (lambda g, x: g.Mul(x, g.normal(3, 1, 1, scale=0.01)), {}, "Mul Conv"),
        (lambda g, x: g.Mul(g.Div(x, 1e-30), 1e-32), {}, "Div Mul Conv"),
        (lambda g, x: g.Div(g.Sub(g.Add(x, 1e7), 1e7), 255.0), {}, "Add Sub Div+Conv"),
    ],
)
def test_normalising_pixels_joins_the_convolution_where_that_is_safe(normalised, window, expected):
    g = Graph()
    y = g.batch_norm(g.conv(normalised(g, g.input("x", [2, 3, 7, 7])), 3, 8, 3, 3, **window), 8)
    feeds = {"x": np.random.default_rng(0).integers(0, 256, (2, 3, 7, 7)).astype(np.float32)}
    assert " ".join(steps_of(check(g, y, feeds), feeds)) == f"{expected}+BatchNormalization"


def test_a_factor_that_adds_an_axis_stays():
    g = Graph()
    y = g.conv(g.Mul(g.input("x", [3, 7, 7]), g.normal(1, 1, 1, 1)), 3, 8, 3, 3)
    assert steps(g, y, 3, 7, 7) == ["Mul", "Conv"]


def gate(g, x):
    return g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)


@pytest.mark.parametrize(
    "activation",
    [
        lambda g, x: g.Mul(x, g.Sigmoid(x)),
        lambda g, x: g.Mul(g.HardSigmoid(x, alpha=0.3), x),
        lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
        lambda g, x: g.Mul(g.Mul(x, gate(g, x)), 0.5),
        lambda g, x: g.Mul(g.Mul(x, 0.5), gate(g, x)),
        lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(1.0, g.Erf(g.Mul(x, 0.5**0.5))))),
    ],
)
def test_spelled_out_activations_join_a_linear_layer(activation):
    g = Graph()
    y = g.Add(g.normal(7), g.MatMul(g.input("x", [2, 3, 5]), g.normal(5, 7)))
    assert len(steps(g, activation(g, y), 2, 3, 5)) == 1


def test_what_only_looks_like_gelu_is_left_alone():
    g = Graph()
    x = g.input("x", [9])
    assert len(steps(g, g.Mul(g.Mul(x, gate(g, x)), 0.6), 9)) > 1


@pytest.mark.parametrize(("value", "expected"), [(0.0, "Pad+Conv+Slice"), (1.0, "Conv+Slice")])
def test_zero_padding_and_cropping_join_the_convolution(value, expected):
    g = Graph()
    padded = g.Pad(g.input("x", [1, 8, 5]), [0, 0, 2, 0, 0, 1], value)
    y = g.Slice(g.conv(padded, 8, 8, 3, pads=[0, 1]), [0], [5], [2])
    assert steps(g, y, 1, 8, 5) == [expected]


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "groups"),
    [(3, 1, 1, 68), (3, 2, 1, 68), (5, 2, 2, 68), (1, 3, 1, 68), (3, 1, 1, 34)],
)
def test_an_inverted_residual_runs_as_one_step_with_the_same_bits(kernel, stride, dilation, groups):
    g = Graph()
    x = g.input("x", ["n", 8, 47, 45])
    wide = g.Clip(g.conv(x, 8, 68, 1, 1), 0.0, 6.0)
    window = {
        "strides": [stride] * 2,
        "dilations": [dilation] * 2,
        "pads": [kernel // 2 * dilation] * 4,
    }
    middle = g.Relu(g.conv(wide, 68, 68, kernel, kernel, group=groups, **window))
    y = g.conv(middle, 68, 8, 1, 1)
    y = g.Add(x, y) if stride == 1 else y
    feeds = {"x": g.normal(3, 8, 47, 45)}
    chained = check(g, y, feeds, op_threads={"Conv": 0})
    assert len(steps_of(chained, feeds)) == 1
    np.testing.assert_array_equal(chained.run(feeds)[y], g.load(y, wide, middle).run(feeds)[y])


@pytest.mark.parametrize(
    ("channels", "kernel", "window"),
    [
        (32, 3, {"strides": [2, 2]}),
        (36, 3, {"strides": [2, 2], "pads": [1, 2, 2, 1]}),  # an odd number of rows
        (36, 3, {"strides": [2, 2], "pads": [4, 0, 5, 3]}),  # some read only padding
        (20, 3, {"strides": [2, 2], "pads": [1, 2, 0, 1]}),
        (20, 5, {"dilations": [2, 1], "pads": [4, 2, 4, 2], "group": 2}),
        (20, 1, {"strides": [3, 2]}),
    ],
)
@pytest.mark.parametrize("is_projected", [False, True])
def test_a_detectors_stem_runs_as_one_step_with_the_same_bits(
    channels, kernel, window, is_projected
):
    g = Graph()
    wide = g.Relu(g.conv(g.input("x", ["n", 3, 171, 167]), 3, channels, 3, 3))
    middle = g.Tanh(g.conv(wide, channels, 42, kernel, kernel, **window))
    y = g.conv(middle, 42, 9, 1, 1) if is_projected else g.Identity(middle)
    feeds = {"x": g.normal(3, 3, 171, 167)}
    chained = check(g, y, feeds, op_threads={"Conv": 0})
    assert len(steps_of(chained, feeds)) == 1
    np.testing.assert_array_equal(chained.run(feeds)[y], g.load(y, wide, middle).run(feeds)[y])


@pytest.mark.parametrize(("channels", "groups"), [(17, 17), (67, 67), (200, 200), (202, 101)])
def test_a_small_image_goes_through_both_convolutions_by_channels(channels, groups):
    g = Graph()
    wide = g.Tanh(g.conv(g.input("x", [3, 5, 9, 11]), 5, channels, 1, 1))
    y = g.Add(g.conv(wide, channels, channels, 5, 5, group=groups), g.input("z", None))
    feeds = {"x": g.normal(3, 5, 9, 11), "z": g.normal(3, channels, 5, 7)}
    chained = check(g, y, feeds, op_threads={"Conv": 0})
    assert steps_of(chained, feeds) == ["Conv+Tanh+Conv+Add"]
    np.testing.assert_array_equal(chained.run(feeds)[y], g.load(y, wide).run(feeds)[y])


def test_concat_and_split_between_convolutions_copy_nothing():
    g = Graph()
    x = g.conv(g.input("x", [1, 1, 6, 6]), 1, 8, 3, 3)
    halves = g.Split(x, [3, 5], axis=1, outputs=2)
    inner = g.Concat(g.conv(halves[0], 3, 4, 1, 1), g.Tanh(halves[1]), axis=1)
    joined = g.Concat(inner, g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    feeds = {"x": g.normal(1, 1, 6, 6)}
    model = check(g, g.conv(joined, 17, 1, 1, 1), feeds)
    assert "copy" not in [step.kernel for step in model.profile(feeds).steps]


@pytest.mark.parametrize("axis", [1, 2])
def test_a_dense_block_grows_in_place(axis):
    g = Graph()
    parts = [g.conv(g.input("x", [2, 1, 6, 6]), 1, 4, 1, 1)]
    for count in range(1, 6):
        parts.append(g.conv(g.Relu(g.Concat(*parts, axis=1)), 4 * count, 4, 3, 3, pads=[1] * 4))
    y = g.GlobalMaxPool(g.Concat(*parts, axis=axis))
    feeds = {"x": g.normal(2, 1, 6, 6)}
    kernels = [step.kernel for step in check(g, y, feeds).profile(feeds).steps]
    assert kernels.count("copy") == (0 if axis == 1 else len(parts))


def test_arithmetic_on_shapes_folds_away():
    g = Graph()
    x = g.input("x", ["n", 6])
    rows = g.Mul(g.Gather(g.Shape(x), [0]), 2)
    assert steps(g, g.Relu(g.Reshape(x, g.Concat(rows, [-1], axis=0))), 4, 6) == ["Relu"]


@pytest.mark.parametrize("mask_shape", [(2, 1, 1, 50), (50, 50), (50, 1)])
def test_attention_runs_as_one_step_with_no_copy_and_the_same_bits(mask_shape):
    g = Graph()
    x = g.input("x", [2, 50, 30])

    def heads(*order):
        split = g.Reshape(g.MatMul(x, g.normal(30, 30, scale=0.2)), [0, 0, 3, 10])
        return g.Transpose(split, perm=order)

    scores = g.MatMul(heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    weights = g.Softmax(g.Add(g.Div(scores, 10**0.5), g.input("mask", mask_shape)))
    mixed = g.Transpose(g.MatMul(weights, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
    y = g.Reshape(mixed, [0, 0, -1])
    feeds = {"x": g.normal(2, 50, 30), "mask": g.normal(*mask_shape)}
    fused = check(g, y, feeds, op_threads={"MatMul": 0})
    assert [step.kernel for step in fused.profile(feeds).steps] == ["gemm"] * 3 + ["attention"]
    np.testing.assert_array_equal(fused.run(feeds)[y], g.load(y, weights).run(feeds)[y])


@pytest.mark.parametrize("depth", [40, 129, 512, 513, 1100])
@pytest.mark.parametrize("side", [3, 19])
def test_a_product_may_overwrite_its_residual_at_any_depth(depth, side):
    g = Graph()
    x = g.input("x", [2, depth, side, side])
    y = g.Relu(g.Add(g.conv(x, depth, 140, 1, 1), g.Relu(g.conv(x, depth, 140, 1, 1))))
    check(g, g.Sigmoid(g.Neg(y)), {"x": g.normal(2, depth, side, side)})


def spelled_layer_norm(g, x, axis=-1, power=2.0):
    centred = g.Sub(x, g.ReduceMean(x, [axis]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, power), [axis]), 1e-3))
    return g.Add(g.Mul(g.Div(centred, deviation), g.normal(9)), g.normal(9))


def test_a_spelled_out_layer_norm_is_one_step_only_if_it_is_one():
    for options, is_one in [({}, True), ({"axis": 1}, False), ({"power": 4.0}, False)]:
        g = Graph()
        y = spelled_layer_norm(g, g.input("x", [2, 9, 9]), **options)
        assert (len(steps(g, y, 2, 9, 9)) == 1) == is_one


def test_attention_that_zeroes_wholly_masked_rows_is_one_step():
    g = Graph()
    x = g.input("x", [2, 5, 8])
    mask = np.where(np.tri(5, k=-1), 0, -np.inf).astype(np.float32)
    weights = g.Softmax(g.Add(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), mask))
    y = g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), x)
    assert steps(g, y, 2, 5, 8) == ["MatMul+Add+Softmax+IsNaN+Where+MatMul"]


@pytest.mark.parametrize(
    ("take", "rows"),
    [
        (lambda g, y: [g.Gather(y, 0, axis=1)], 1),
        (lambda g, y: [g.Slice(y, [1], [3], [1]), g.Gather(y, [0], axis=-2)], 3),
        (lambda g, y: [g.Gather(y, -1, axis=1)], 7),
        (lambda g, y: [g.Slice(y, [3], [1], [1], [-1])], 7),
        (lambda g, y: [g.Gather(y, 0, axis=2)], 7),
        (lambda g, y: [g.Gather(g.Softmax(y, axis=1), 0, axis=1)], 7),
        (lambda g, y: [g.Gather(y, 0, axis=1), y], 7),
    ],
)
def test_rows_that_nothing_reads_are_not_computed(take, rows):
    g = Graph()
    x = g.Add(g.input("x", [2, 7, 7]), g.normal(1, 7, 7))
    y = g.Relu(g.MatMul(g.LayerNormalization(x, g.normal(7)), g.normal(7, 7)))
    y = g.Add(g.Mul(g.Add(g.normal(7), g.MatMul(y, x)), g.normal(7)), x)
    feeds = {"x": g.normal(2, 7, 7)}
    steps = check(g, take(g, y), feeds).profile(feeds, runs=1).steps
    assert [step.outputs[0].shape for step in steps if "gemm" in step.kernel] == [(2, rows, 7)] * 2


def test_dropping_rows_changes_no_bit_of_a_random_chain():
    for seed in range(300):
        random, g = np.random.default_rng(seed), Graph()
        y = g.input("x", [4] * 4)
        for kind in random.integers(0, 7, 5):
            other = g.normal(*random.choice([1, 4], random.integers(1, 5)))
            if kind == 0:
                y = g.Transpose(y, perm=random.permutation(4).tolist())
            elif kind == 1:
                y = g.Reshape(g.Reshape(y, random.permutation([4, 8, 8]).tolist()), [4] * 4)
            elif kind == 2:
                y = g.MatMul(*random.permutation([y, g.Relu(y)]).tolist())
            elif kind == 3:
                y = g.Softmax(y, axis=int(random.integers(0, 4)))
            elif kind == 4:
                y = g.LayerNormalization(y, g.normal(4), axis=int(random.integers(1, 4)))
            else:
                y = g.Sub(other, y) if kind == 5 else g.Max(y, other)
        rows, feeds = g.Slice(y, [0], [2], [2]), {"x": g.normal(4, 4, 4, 4)}
        expected = g.load(y).run(feeds)[y][:, :, :2]
        np.testing.assert_array_equal(g.load(rows).run(feeds)[rows], expected, f"seed {seed}")


@pytest.mark.parametrize("tokens", [3, 10, 50])
@pytest.mark.parametrize("is_masked", [False, True])
def test_queries_that_nothing_reads_are_not_computed(tokens, is_masked):
    g = Graph()
    x = g.input("x", [2, tokens, 30])

    def heads(*order):
        split = g.Reshape(g.MatMul(x, g.normal(30, 30, scale=0.2)), [0, tokens, 3, 10])
        return g.Transpose(split, perm=order)

    scores = g.Mul(g.MatMul(heads(0, 2, 1, 3), heads(0, 2, 3, 1)), 0.3)
    weights = g.Softmax(g.Add(scores, g.normal(tokens, tokens)) if is_masked else scores)
    mixed = g.Transpose(g.MatMul(weights, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
    y = g.Slice(g.Reshape(mixed, [0, 0, -1]), [0], [2], [1])
    feeds = {"x": g.normal(2, tokens, 30)}
    cut = check(g, y, feeds, op_threads={"MatMul": 0})
    rows = sorted((one.kernel, one.outputs[0].shape[-2]) for one in cut.profile(feeds).steps)
    assert [row for row in rows if row[0] != "copy"] == [
        ("attention", 2),
        *(("gemm", count) for count in (2, tokens, tokens)),
    ]
    np.testing.assert_array_equal(cut.run(feeds)[y], g.load(y, weights).run(feeds)[y])


@pytest.mark.parametrize("order", [1, -1])
def test_a_layer_scale_joins_its_product_and_lets_the_residual_follow(order):
    g = Graph()
    x = g.input("x", [2, 7, 40])
    y = g.Add(*[g.MatMul(x, g.normal(40, 40)), g.normal(40)][::order])
    y = g.Add(x, g.Mul(*[y, g.normal(40)][::order]))
    feeds = {"x": g.normal(2, 7, 40)}
    assert len(steps_of(check(g, y, feeds), feeds)) == 1


def test_an_activation_is_fused_through_a_rearrangement():
    g = Graph()
    y = g.conv(g.input("x", [1, 8, 5, 6]), 8, 32, 1, 1)
    y = g.Tanh(g.Slice(g.DepthToSpace(y, blocksize=2), [1], [99], [3]))
    feeds = {"x": g.normal(1, 8, 5, 6)}
    assert steps_of(check(g, y, feeds), feeds) == ["Conv+Tanh"]
