"""Operators on each element or along one axis, in any type, layout and broadcast."""

import numpy as np
import pytest
import smalti
from onnx.helper import np_dtype_to_tensor_dtype
from support.graphs import Graph, check

SIDES = [1, 2, 3, 5, 16, 17, 70, 513]
TYPES = [np.float32, np.float64, np.int64, np.int32, np.uint8]


def random_shape(g):
    while np.prod(shape := g.random.choice(SIDES, g.random.integers(1, 5))) > 40_000:
        pass
    return shape


def scattered(g, feeds, values):
    """A value of the graph that equals these, as a transposed view with gaps."""
    order, step = g.random.permutation(values.ndim), g.random.choice([1, 1, 2])
    name = f"x{len(feeds)}"
    feeds[name] = np.repeat(values.transpose(order), step, axis=-1)
    x = g.Slice(g.input(name, feeds[name].shape, values.dtype), [0], [2**31], [-1], [step])
    return g.Transpose(x, perm=np.argsort(order))


def run(g, y, feeds):
    return g.load(y, threads=3, op_threads={"*": 0}).run(feeds)[y]


@pytest.mark.parametrize("dtype", TYPES)
def test_each_element_is_what_numpy_gives(dtype):
    for seed in range(100):
        g, feeds = Graph(seed=seed), {}
        shape = random_shape(g)
        shapes = [np.where(g.random.random(len(shape)) < 0.3, 1, shape) for _ in range(3)]
        a, b, c = values = [g.random.integers(0, 9, own).astype(dtype) for own in shapes]
        p, q, r = (scattered(g, feeds, own) for own in values)
        y = g.Where(g.And(g.Less(p, q), g.Not(g.Equal(q, r))), g.Max(p, q, r), g.Mul(p, r))
        expected = np.where((a < b) & (b != c), np.maximum(np.maximum(a, b), c), a * c)
        actual = run(g, g.Cast(y, to=3), feeds)
        np.testing.assert_array_equal(actual, expected.astype(np.int8), f"seed {seed}", strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_ranks_and_totals_along_any_axis_are_numpys(dtype):
    for seed in range(150):
        g, feeds = Graph(seed=seed), {}
        values = g.random.integers(-9, 9, random_shape(g)).astype(dtype)
        x, axis = scattered(g, feeds, values), g.random.integers(values.ndim)
        k = g.random.integers(1, min(values.shape[axis], 12) + 1)
        last = values.shape[axis] - 1 - np.flip(values, axis).argmin(axis, keepdims=True)
        cases = {
            g.ArgMax(x, axis=axis): values.argmax(axis, keepdims=True),
            g.ArgMin(x, axis=axis, select_last_index=1): last,
            g.TopK(x, [k], axis=axis, outputs=2)[1]: np.argsort(-values, axis, "stable").take(
                range(k), axis
            ),
            g.ReduceMin(x, [axis]): values.min(axis, keepdims=True),
            g.ReduceMax(x, [axis]): values.max(axis, keepdims=True),
            g.ReduceSum(x, [axis]): values.sum(axis, keepdims=True),
            g.CumSum(x, axis): values.cumsum(axis),
            g.CumSum(x, axis, exclusive=1, reverse=1): values.sum(axis, keepdims=True)
            - values.cumsum(axis),
        }
        for y, expected in cases.items():
            np.testing.assert_array_equal(run(g, y, feeds), expected, f"{y}, seed {seed}")


@pytest.mark.parametrize("dtype", [np.float64, np.uint64, np.int64, np.uint32, np.int16])
def test_extremes_of_a_type_are_told_apart(dtype):
    edges = [np.nan, -np.inf, 1, 1 + 2**-52]
    if dtype != np.float64:
        edges = [np.iinfo(dtype).min, 1, np.iinfo(dtype).max - 1, np.iinfo(dtype).max]
    for seed in range(40):
        g, feeds = Graph(seed=seed), {}
        values = g.random.choice(np.array(edges, dtype), random_shape(g), p=[0.02, 0.3, 0.66, 0.02])
        x, axis = scattered(g, feeds, values), g.random.integers(values.ndim)
        cases = {
            g.ArgMax(x, axis=axis): values.argmax(axis, keepdims=True),
            g.ReduceMin(x, [axis]): values.min(axis, keepdims=True),
            g.ReduceMax(x, [axis]): values.max(axis, keepdims=True),
        }
        for y, expected in cases.items():
            np.testing.assert_array_equal(run(g, y, feeds), expected, f"{y}, seed {seed}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
def test_products_norms_and_logarithms_along_any_axis_are_numpys(dtype):
    for seed in range(100):
        g, feeds = Graph(seed=seed), {}
        values = g.random.choice(np.array([-1, 1, 2], dtype), random_shape(g), p=[0.5, 0.48, 0.02])
        x, axis = scattered(g, feeds, values), g.random.integers(values.ndim)
        feeds["axes"], along = np.array([axis]), {"axis": axis, "keepdims": True}
        axes = g.input("axes", [1], np.int64) if seed % 4 == 0 else feeds.pop("axes")
        cases = {
            g.ReduceProd(x, axes): values.prod(**along),
            g.ReduceL1(x, axes): np.abs(values).sum(**along),
            g.ReduceSumSquare(x, axes): np.square(values).sum(**along),
            g.ReduceL2(x, axes): np.linalg.norm(values, **along),
            g.ReduceLogSumExp(x, axes): np.logaddexp.reduce(values.astype(float), **along),
            g.ReduceL1(x, noop_with_empty_axes=1): np.abs(values),
        }
        for y, expected in cases.items():
            actual, place = run(g, y, feeds), f"{y}, seed {seed}"
            np.testing.assert_allclose(actual, expected.astype(dtype), 1e-6, 1e-6, err_msg=place)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_whose_factors_cancel_in_their_own_order_does_not_overflow(dtype):
    g, large = Graph(), 2.0 ** (np.finfo(dtype).maxexp - 9)
    rows = np.array([[large, 1 / large] * 99, [0] + [large] * 197], dtype)
    y = g.ReduceProd(g.input("x", rows.shape, dtype), [1], keepdims=0)
    assert run(g, y, {"x": rows}).tolist() == [1, 0]


@pytest.mark.parametrize("power", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
def test_squares_and_cubes_of_whole_numbers_are_exact(dtype, power):
    g = Graph()
    most = int((2**53 if dtype == np.float64 else np.iinfo(dtype).max) ** (1 / power)) - 1
    x = g.random.integers(-most, most, 99)
    y = g.Pow(g.input("x", [99], dtype), float(power))
    np.testing.assert_array_equal(run(g, y, {"x": x.astype(dtype)}), (x**power).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32, np.uint32, np.int8])
def test_products_in_other_types_are_numpys(dtype):
    for seed in range(60):
        g, feeds = Graph(seed=seed), {}
        rows, depth, columns = g.random.choice(SIDES[:-1], 3)
        batches = [[], [3], [2, 1], [2, 3]]
        shapes = [[*batches[seed % 4], rows, depth], [*batches[seed // 4 % 4], depth, columns]]
        shapes = [[depth] if g.random.random() < 0.2 else shape for shape in shapes]
        a, b = (g.random.integers(-(2**20), 2**20, shape).astype(dtype) for shape in shapes)
        y = g.MatMul(scattered(g, feeds, a), scattered(g, feeds, b))
        np.testing.assert_array_equal(run(g, y, feeds), a @ b, f"seed {seed}", strict=True)


@pytest.mark.parametrize("depth", [1, 256, 257, 700, 4097, 20_000])
@pytest.mark.parametrize("columns", [[], [5]])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_product_of_bytes_is_exact_at_any_depth(depth, columns, is_constant):
    g, feeds = Graph(), {}
    a, b = (g.random.integers(200, 256, s, np.uint8) for s in ([3, depth], [depth, *columns]))
    y = g.MatMulInteger(scattered(g, feeds, a), b if is_constant else scattered(g, feeds, b))
    np.testing.assert_array_equal(run(g, y, feeds), a.astype(np.int32) @ b, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64])
def test_whole_numbers_divide_exactly_up_to_their_limits(dtype):
    g, limits = Graph(), np.iinfo(dtype)
    a, b = g.random.integers(limits.min, limits.max, (2, 3000), dtype, endpoint=True)
    b >>= g.random.integers(0, limits.bits, b.shape, dtype)
    a[::7], a[1::7], b[b == 0] = limits.min, limits.max, 1
    pairs = zip(a.tolist(), b.tolist(), strict=True)
    exact = [abs(p) // abs(q) * (-1 if (p < 0) != (q < 0) else 1) % 2**64 for p, q in pairs]
    y = g.Div(g.input("a", a.shape, dtype), g.input("b", b.shape, dtype))
    np.testing.assert_array_equal(run(g, y, {"a": a, "b": b}), np.uint64(exact).astype(dtype))
    b[2001] = 0
    with pytest.raises(smalti.Error, match="division by zero"):
        run(g, y, {"a": a, "b": b})


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("whole", [np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_casts_are_right_on_both_sides_of_int32(real, whole):
    sizes = 2.0 ** np.linspace(-2, 40, 5000)
    x = np.concatenate([sizes, -sizes, [2**31, -(2**31)] * 600]).astype(real)
    n = x.astype(np.int64).astype(whole)
    for given, expected in (x, n), (n, n.astype(real)):
        g = Graph()
        y = g.Cast(g.input("x", x.shape, given.dtype), to=np_dtype_to_tensor_dtype(expected.dtype))
        np.testing.assert_array_equal(run(g, y, {"x": given}), expected, strict=True)


def test_a_cast_to_halves_can_be_both_returned_and_read():
    g = Graph()
    x = g.normal(99)
    half = g.Cast(g.input("x", x.shape), to=10)
    wide = g.Cast(half, to=1)
    results = g.load(half, wide).run({"x": x})
    np.testing.assert_array_equal(results[half], x.astype(np.float16), strict=True)
    np.testing.assert_array_equal(results[wide], x.astype(np.float16).astype("f"), strict=True)


def test_selections_along_any_axis_are_numpys():
    for seed in range(60):
        g, feeds = Graph(seed=seed), {}
        values = g.random.integers(-1, 1, g.random.choice([1, 2, 3, 30], 3)).astype(np.float32)
        x, axis = scattered(g, feeds, values), seed % 3
        mask = g.random.random(values.shape[axis]) < 0.5
        found = np.unique(values, True, True, True, axis)
        cases = dict(zip(g.Unique(x, axis=axis, outputs=4), found, strict=True))
        cases[g.Compress(x, mask, axis=axis)] = values.compress(mask, axis)
        cases[g.NonZero(x)] = np.nonzero(values)
        for y, expected in cases.items():
            np.testing.assert_array_equal(run(g, y, feeds), expected, f"{y}, seed {seed}")


def test_indices_may_be_repeated_along_any_axes():
    for seed in range(150):
        g, feeds = Graph(seed=seed), {}
        values = g.random.integers(0, 99, random_shape(g)).astype(TYPES[seed % len(TYPES)])
        axis = g.random.integers(values.ndim)
        shape = np.where(g.random.random(values.ndim) < 0.8, values.shape, 1)
        shape[axis], length = g.random.integers(1, 5), values.shape[axis]
        given = np.where(g.random.random(values.ndim) < 0.6, 1, shape)
        indices = g.random.integers(-length, length, given, [np.int32, np.int64][seed % 2])
        repeated = g.Expand(scattered(g, feeds, indices), shape)
        y = g.GatherElements(scattered(g, feeds, values), repeated, axis=axis)
        places = list(np.indices(shape))
        places[axis] = indices
        expected = np.broadcast_to(values[tuple(places)], shape)
        np.testing.assert_array_equal(run(g, y, feeds), expected, f"seed {seed}", strict=True)
        feeds["x0"][...] = length
        with pytest.raises(smalti.InvalidInputError, match=f"index {length} is out of range"):
            run(g, y, feeds)


@pytest.mark.parametrize(("bias", "large"), [(0.0, 2**62 + 1), (1.5, 100)])
def test_whole_numbers_shrink_towards_zero(bias, large):
    g, x = Graph(), np.array([-large, -3, -2, 0, 2, 3, large])
    y = g.Shrink(g.input("x", x.shape, x.dtype), bias=bias, lambd=2.0)
    expected = [-98, -1, 0, 0, 0, 1, 98] if bias else [-large, -3, 0, 0, 0, 3, large]
    assert run(g, y, {"x": x}).tolist() == expected


def test_doubles_are_normalised_in_any_layout():
    for seed in range(20):
        g, feeds = Graph(seed=seed), {}
        values = g.random.normal(size=(2, *random_shape(g)))
        given = g.random.uniform(0.5, 2, (4, values.shape[1]))
        y = g.BatchNormalization(scattered(g, feeds, values), *given, epsilon=0.25)
        scale, shift, mean, variance = given.reshape(4, -1, *[1] * (values.ndim - 2))
        expected = (values - mean) / np.sqrt(variance + 0.25) * scale + shift
        np.testing.assert_allclose(run(g, y, feeds), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling_in_any_rank_is_onnx_runtimes(op):
    for seed in range(120):
        g, rank = Graph(seed=seed), seed % 3 + 1
        kernel = g.random.integers(1, 4, rank)
        sides = [*g.random.integers(3, 9, rank - 1), g.random.integers(3, 70)]
        shape = np.array([g.random.integers(1, 3), g.random.choice([1, 3, 9]), *sides]).tolist()
        window = {"kernel_shape": kernel, "strides": g.random.integers(1, 4, rank)}
        window["pads"] = g.random.integers(0, np.tile(kernel, 2))
        if op == "MaxPool":
            window |= {"outputs": 2, "storage_order": seed // 3 % 2}
        if op == "AveragePool":
            window["count_include_pad"] = seed // 3 % 2
        y = getattr(g, op)(g.input("x", shape), **window)
        check(g, y, {"x": g.random.integers(-4, 4, shape).astype(np.float32)})


def test_a_denormal_ranks_as_zero_on_either_side():
    g = Graph()
    y = g.ArgMax(g.input("x", [20]))
    assert run(g, y, {"x": np.float32([0] + [-1e-40] * 19)}) == 0


@pytest.mark.parametrize(("op", "peak"), [("Sin", np.pi / 2), ("Cos", np.pi), ("Tanh", 8)])
def test_a_bounded_function_stays_within_one(op, peak):
    g = Graph()
    x = np.linspace(0.999, 1.001, 50_000, dtype="f") * np.float32(peak)
    assert abs(run(g, getattr(g, op)(g.input("x", x.shape)), {"x": x})).max() <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_remainder_of_reals_is_exact(dtype):
    g, shape = Graph(), (2, 50_000)
    edges = dtype([0, -0.0, 1, -3, 0.1, 2**24, 3e38, np.inf, np.nan])
    a, b = dtype(g.random.normal(size=shape) * 2.0 ** g.random.integers(-15, 15, shape))
    a[::2] = np.nextafter(np.round(a / b) * b, a)[::2]  # beside a multiple
    a[::3] = (np.round(a / b) * b)[::3]
    a[:81], b[:81] = edges.repeat(9), np.tile(edges, 9)
    a[(abs(a) < 1e-30) & (a != 0)] = 0
    y = g.Mod(g.input("a", a.shape, dtype), g.input("b", b.shape, dtype), fmod=1)
    with np.errstate(invalid="ignore"):
        actual, expected = run(g, y, {"a": a, "b": b}), np.fmod(a, b)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def test_a_residual_stream_leaves_a_layout_that_interleaves_samples():
    g = Graph()
    x = g.Transpose(g.input("x", [9, 16, 4]), perm=[2, 0, 1])
    for _ in range(3):
        x = g.Add(x, g.Softmax(x))
    feeds = {"x": g.normal(9, 16, 4)}
    kernels = [step.kernel for step in check(g, x, feeds).profile(feeds, runs=1).steps]
    assert "copy" not in kernels[kernels.index("arithmetic") : -1]
