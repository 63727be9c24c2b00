"""Operators on each element or along one axis, in any type, layout and broadcast."""

import numpy as np
import pytest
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


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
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
            g.CumSum(x, axis): values.cumsum(axis),
            g.CumSum(x, axis, exclusive=1, reverse=1): values.sum(axis, keepdims=True)
            - values.cumsum(axis),
        }
        for y, expected in cases.items():
            np.testing.assert_array_equal(run(g, y, feeds), expected, f"{y}, seed {seed}")


def test_a_denormal_ranks_as_zero_on_either_side():
    g = Graph()
    y = g.ArgMax(g.input("x", [20]))
    assert run(g, y, {"x": np.float32([0] + [-1e-40] * 19)}) == 0


@pytest.mark.parametrize(("op", "peak"), [("Sin", np.pi / 2), ("Cos", np.pi), ("Tanh", 8)])
def test_a_bounded_function_stays_within_one(op, peak):
    g = Graph()
    x = np.linspace(0.999, 1.001, 50_000, dtype="f") * np.float32(peak)
    assert abs(run(g, getattr(g, op)(g.input("x", x.shape)), {"x": x})).max() <= 1


def test_a_remainder_of_floats_is_exact():
    g = Graph()
    edges = np.float32([0, -0.0, 1, -3, 0.1, 2**24, 3e38, np.inf, np.nan])
    a, b = g.normal(2, 50_000) * np.float32(2.0) ** g.random.integers(-15, 15, (2, 50_000), np.int8)
    a[::2] = np.nextafter(np.round(a / b) * b, a)[::2]  # beside a multiple
    a[:81], b[:81] = edges.repeat(9), np.tile(edges, 9)
    a[(abs(a) < 1e-30) & (a != 0)] = 0
    y = g.Mod(g.input("a", a.shape), g.input("b", b.shape), fmod=1)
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
