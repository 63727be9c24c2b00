"""Corners of operators that engines have got wrong."""

import numpy as np
import pytest
import smalti
from support.graphs import Graph, check


def run(op, x, *inputs, opset=19, **attributes):
    g = Graph(opset)
    x = np.asarray(x)
    y = getattr(g, op)(g.input("x", x.shape, x.dtype), *inputs, **attributes)
    return g.load(y).run({"x": x})[y]


@pytest.mark.parametrize(("op", "expected"), [("MaxPool", 4), ("AveragePool", 2.5)])
def test_ceil_mode_drops_a_window_that_would_start_in_the_padding(op, expected):
    x = np.float32([[[[1, 2], [3, 4]]]])
    y = run(op, x, kernel_shape=[3, 3], strides=[3, 3], pads=[1] * 4, ceil_mode=1)
    assert y.tolist() == [[[[expected]]]]


def test_average_counts_declared_padding_but_not_the_overhang():
    attributes = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    y = run("AveragePool", np.full((1, 1, 4), 6, np.float32), count_include_pad=1, **attributes)
    assert y.tolist() == [[[4, 6, 3]]]


def test_zeros_padded_before_max_pool_count():
    g = Graph()
    padded = g.Pad(g.input("x", [1, 1, 2, 2]), [0, 0, 1, 1, 0, 0, 1, 1])
    y = g.MaxPool(padded, kernel_shape=[2, 2])
    result = g.load(y).run({"x": -np.ones((1, 1, 2, 2), np.float32)})[y]
    assert result[0, 0].tolist() == [[0, 0, 0], [0, -1, 0], [0, 0, 0]]


def test_negative_pads_crop():
    assert run("Pad", [1, 2, 3, 4], [-1, 2], np.int64(9)).tolist() == [2, 3, 4, 9, 9]
    assert run("Pad", [1, 2, 3, 4], [1, -2], mode="edge").tolist() == [1, 1, 2]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_may_be_many_times_as_long_as_the_data(mode):
    for seed in range(40):
        g = Graph(seed=seed)
        x = g.random.integers(1, 200, g.random.integers(1, 5, 3)).astype("Bfq"[seed % 3])
        pads, order = g.random.integers(0, 12, (2, 3)), g.random.permutation(3)
        y = g.Pad(g.Transpose(g.input("x", x.shape, x.dtype), perm=order), pads.ravel(), mode=mode)
        expected = np.pad(x.transpose(order), pads.T, mode)
        np.testing.assert_array_equal(g.load(y).run({"x": x})[y], expected, strict=True)


def test_a_point_outside_the_image_takes_nothing_from_its_edge():
    image = np.full((1, 1, 2, 2), np.inf, "f")
    points = np.float32([[[[5, 0], [0, -np.inf], [np.nan, 0], [0, 0]]]])
    assert run("GridSample", image, points).ravel().tolist() == [0, 0, 0, np.inf]


@pytest.mark.parametrize("groups", [1, 3, 6])
@pytest.mark.parametrize("kind", ["f", "d"])
def test_a_large_mean_does_not_spoil_a_groups_variance(kind, groups):
    g = Graph(opset=21)
    x = (g.normal(2, 6, 30, 20) + g.normal(2, 6, 1, 1) + 1000).astype(kind)
    ones = np.ones(6, kind)
    y = g.GroupNormalization(g.input("x", x.shape, kind), ones, 0 * ones, num_groups=groups)
    rows = x.reshape(2, groups, -1).astype("d")
    expected = (rows - rows.mean(2, keepdims=True)) / rows.std(2, keepdims=True)
    np.testing.assert_allclose(g.load(y).run({"x": x})[y], expected.reshape(x.shape), atol=1e-3)


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12, 13, 18])
def test_attributes_that_became_inputs(opset):
    g = Graph(opset)

    def either(op, since, x, outputs=1, **given):
        add = getattr(g, op)
        if opset < since:
            return add(x, outputs=outputs, **given)
        return add(x, *given.values(), outputs=outputs)

    x = g.Softmax(g.input("x", [2, 3, 4]), axis=1)  # Spans two axes before opset 13.
    x = either("Slice", 10, x, starts=[1], ends=[2**63 - 1], axes=[2])
    x = either("Clip", 11, x, min=0.05, max=0.4)
    x = either("Pad", 11, x, pads=[0, 1, 0, 0, 0, 2], value=0.5)
    x = either("Squeeze", 13, either("Unsqueeze", 13, x, axes=[0, 2]), axes=[2])
    x = either("Split", 13, either("ReduceMean", 18, x, axes=[1]), outputs=2, split=[1, 0])[0]
    check(g, x, {"x": g.normal(2, 3, 4)})


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [2.0, 1.7])
def test_resizing_before_opset_11(op, opset, mode, scale):
    g = Graph(opset)
    y = getattr(g, op)(g.input("x", [1, 2, 10, 7]), [1.0, 1.0, scale, 3.0], mode=mode)
    check(g, y, {"x": g.normal(1, 2, 10, 7)})


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scale", [0.6, 1.7])
def test_aligned_corners_stay_corners_where_the_scale_does_not_divide(mode, scale):
    g = Graph()
    x, scales = g.input("x", [1, 1, 7, 9]), np.float32([1, 1, scale, scale])
    y = g.Resize(x, "", scales, mode=mode, coordinate_transformation_mode="align_corners")
    check(g, y, {"x": g.normal(1, 1, 7, 9)})


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_slicing_backwards_to_the_largest_integer_reaches_the_start(end):
    g = Graph()
    check(g, g.Slice(g.input("x", [5]), [-1], [end], [0], [-1]), {"x": g.normal(5)})


def test_query_that_may_see_no_key_gives_zeros():
    g = Graph(opset=23)
    x, mask = g.input("x", [1, 1, 2, 4]), np.array([[True, False], [False, False]])
    values = g.normal(1, 1, 2, 4)
    (y,) = g.load(g.Attention(x, x, x, mask)).run({"x": values}).values()
    np.testing.assert_array_equal(y[0, 0], [values[0, 0, 0], np.zeros(4)])


def test_integer_division_truncates_and_never_traps():
    lowest = np.iinfo(np.int64).min
    assert run("Div", [-7, 7, lowest], [2, -2, -1]).tolist() == [-3, -3, lowest]
    assert run("Mod", [-7, 7, lowest], [2, -2, -1]).tolist() == [1, -1, 0]
    with pytest.raises(smalti.InvalidInputError, match=r'Div "div0": integer division by zero'):
        run("Div", [1], [0])


def test_an_index_out_of_range_is_named():
    with pytest.raises(smalti.InvalidInputError, match=r"index 3 is out of range .* size 3"):
        run("Gather", [1, 2, 3], [0, 3])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((4, 0), (0, 3)),
        ((0, 5), (5, 3)),
    ],
)
@pytest.mark.parametrize("constant", [False, True])
def test_matmul_broadcasts_as_numpy_does(a, b, constant):
    g = Graph()
    feeds = {"a": g.normal(*a), "b": g.normal(*b)}
    expected = feeds["a"] @ feeds["b"]
    y = g.MatMul(g.input("a", a), feeds.pop("b") if constant else g.input("b", b))
    np.testing.assert_allclose(g.load(y).run(feeds)[y], expected, atol=1e-5, strict=True)


def test_large_products_of_bytes_and_selections_are_exact():
    g = Graph()
    weights = g.random.integers(0, 256, (300, 160), np.uint8)
    image = g.random.integers(0, 256, (1, 300, 6, 6), np.uint8)
    rows = image.reshape(300, 36).T
    spread = g.normal(36, 300) * np.float32(10) ** g.random.integers(-9, 9, 300, np.int8)
    spread[0] *= np.float32(1e-24)
    outputs = [
        g.MatMulInteger(g.input("rows", rows.shape, np.uint8), weights),
        g.ConvInteger(g.input("image", image.shape, np.uint8), weights.T[..., None, None]),
        g.MatMul(g.input("spread", spread.shape), np.eye(300, 160, dtype=np.float32)),
    ]
    feeds = {"rows": rows, "image": image, "spread": spread}
    product, convolved, selected = g.load(*outputs).run(feeds).values()
    np.testing.assert_array_equal(product, rows.astype(np.int32) @ weights)
    np.testing.assert_array_equal(convolved.reshape(160, 36).T, product)
    np.testing.assert_array_equal(selected, spread[:, :160])


def test_large_products_have_the_same_bits_in_any_batch_on_any_threads():
    g = Graph()
    x = g.conv(g.input("x", ["n", 40, 13, 13]), 40, 200, 3, 3, strides=[2, 2])
    x = g.Relu(g.Add(g.conv(g.Relu(x), 200, 200, 1, 1), x))
    y = g.MatMul(g.Transpose(x, perm=[0, 2, 3, 1]), g.normal(200, 130))
    images = g.normal(7, 40, 13, 13)
    together = check(g, y, {"x": images}, threads=2).run({"x": images})[y]
    np.testing.assert_array_equal(g.load(y, threads=1).run({"x": images[3:4]})[y], together[3:4])


def test_shapes_that_depend_on_data():
    g = Graph()
    x = g.Relu(g.input("x", ["n"]))
    positions = g.Reshape(g.NonZero(x), [-1])
    kept = g.Tanh(g.Gather(x, positions))
    table = g.Reshape(
        g.Concat(kept, kept, axis=0), g.Concat([2], g.Shape(kept), axis=0), allowzero=1
    )
    again = g.NonZero(g.Greater(table, 0.5))
    model = g.load(table, again, x)
    for values in ([1, -1, 0.1], [-1, 2, 3], [-1, -1, -1], [1, -1, 0.1]):
        values = np.float32(values)
        expected = np.tile(np.tanh(values[values > 0]), (2, 1))
        outputs = model.run({"x": values})
        np.testing.assert_allclose(outputs[table], expected, rtol=1e-6, strict=True)
        np.testing.assert_array_equal(outputs[again], np.nonzero(expected > 0.5))
        np.testing.assert_array_equal(outputs[x], np.maximum(values, 0))


def test_branches_read_outer_names_and_may_be_invalid_when_not_taken():
    g = Graph()
    x = g.Neg(g.input("x", ["n"]))
    offset = g.constant(10.0)
    pairs, shifted, same, otherwise = (Graph(prefix=name) for name in "abcd")
    inner = otherwise.If(
        g.input("shift", [], bool),
        then_branch=shifted.graph(shifted.Add(x, offset)),
        else_branch=same.graph(x),
    )
    is_four = g.Equal(g.Size(x), 4)
    y = g.If(
        is_four,
        then_branch=pairs.graph(pairs.Reshape(x, [2, 2])),
        else_branch=otherwise.graph(inner),
    )
    z = g.Abs(y)
    model = g.load(z)
    assert model.run({"x": np.float32([1, 2, 3, 4]), "shift": True})[z].tolist() == [[1, 2], [3, 4]]
    assert model.run({"x": np.float32([1, 2, 3]), "shift": True})[z].tolist() == [9, 8, 7]
    assert model.run({"x": np.float32([1, 2, 3]), "shift": False})[z].tolist() == [1, 2, 3]


@pytest.mark.parametrize("seed", range(8))
def test_deformable_convolution(seed):
    rng = np.random.default_rng(seed)
    (group, offset_group), kernel, strides, dilations = rng.integers(1, 3, (4, 2)).tolist()
    pads = rng.integers(0, 3, 4).tolist()
    size = [
        (n + pads[a] + pads[a + 2] - kernel[a] * dilations[a] - 1) // strides[a] + 1
        for a, n in enumerate((9, 7))
    ]
    taps = offset_group * (kernel[0] + 1) * (kernel[1] + 1)
    g = Graph(19)
    inputs = [
        g.input("x", [2, 4, 9, 7]),
        g.normal(6, 4 // group, kernel[0] + 1, kernel[1] + 1),
        g.input("offset", [2, 2 * taps, *size]),
    ]
    inputs += [g.normal(6), g.input("mask", [2, taps, *size])] if seed % 2 else []
    groups = {"group": group, "offset_group": offset_group}
    feeds = {"x": (2, 4, 9, 7), "offset": (2, 2 * taps, *size), "mask": (2, taps, *size)}
    feeds = {
        name: rng.standard_normal(feeds[name], np.float32) for name in [*feeds][: 2 + seed % 2]
    }
    check(
        g, g.DeformConv(*inputs, strides=strides, dilations=dilations, pads=pads, **groups), feeds
    )


@pytest.mark.parametrize("crop", [{}, {"scale": [3, 2]}])
def test_operators_of_models_from_core_ml(crop):
    g = Graph(7)
    x = g.ImageScaler(g.input("x", [2, 3, 8, 7]), scale=0.5, bias=[1.0, 2.0, 3.0])
    y = g.Affine(g.Crop(x, border=[1, 2, 3, 0], **crop), alpha=2.0, beta=1.0)
    check(g, y, {"x": np.random.default_rng(0).standard_normal((2, 3, 8, 7), np.float32)})
