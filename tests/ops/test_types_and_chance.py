"""float16, Fourier transforms and random operators, against NumPy."""

import numpy as np
import pytest
from onnx import TensorProto
from support.graphs import Graph, check, steps_of


def one_output(g, output, **feeds):
    return g.load(output).run(feeds)[output]


def test_every_half_widens_as_in_numpy():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    g = Graph()
    y = g.Cast(g.input("x", ["n"], np.float16), to=TensorProto.FLOAT)
    np.testing.assert_array_equal(
        one_output(g, y, x=halves), halves.astype(np.float32), strict=True
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_beside_every_tie_round_to_the_half_that_numpy_gives(dtype):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype)
    ties = (halves + np.append(halves[1:], dtype(65536))) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.inf]])
    x = np.concatenate([x, -x]).astype(dtype)
    g = Graph()
    y = g.Cast(g.input("x", ["n"], dtype), to=TensorProto.FLOAT16)
    with np.errstate(over="ignore"):
        assert one_output(g, y, x=x).tobytes() == x.astype(np.float16).tobytes()


def test_a_float16_model_computes_in_float32_and_is_fused():
    g = Graph()
    x, weights, bias = (g.normal(*s).astype(np.float16) for s in [(5, 300), (300, 9), (9,)])
    y = g.Relu(g.Add(g.MatMul(g.input("x", x.shape, np.float16), weights), bias))
    exact = np.maximum(x.astype(np.float64) @ weights + bias, 0)
    actual = one_output(g, y, x=x)
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, exact, rtol=2**-11, atol=1e-5)
    assert steps_of(g.load(y), {"x": x}) == ["Cast", "MatMul+Add+Relu", "Cast"]


def test_halves_are_moved_as_onnx_runtime_moves_them():
    g = Graph()
    x = g.input("x", ["n", 4, 5], np.float16)
    moved = [
        *g.Split(x, axis=1, num_outputs=2, outputs=2),
        g.Identity(x),
        g.Concat(x, g.Tile(x, [1, 2, 1]), axis=1),
        g.Concat(x, g.Neg(x), axis=2),
        g.Gather(g.normal(6, 5).astype(np.float16), [[5, 0], [-1, 2]]),
        g.Gather(x, [3, 0], axis=1),
        g.Expand(g.Unsqueeze(x, [0]), [2, 1, 1, 1]),
        g.Flatten(g.Transpose(x)),
        g.Reshape(g.Cast(g.Cast(x, to=1), to=10), g.Shape(g.Transpose(x))),
        g.Squeeze(g.Slice(x, [1], [2], [2]), [2]),
        g.Trilu(x, upper=0),
    ]
    check(g, moved + [g.Add(y, y) for y in moved], {"x": g.normal(3, 4, 5).astype(np.float16)})


def test_only_the_rows_that_are_looked_up_are_widened():
    g = Graph()
    table = g.normal(50_000, 8).astype(np.float16)
    y = g.Cast(g.Gather(table, g.input("rows", ["n"], np.int64)), to=TensorProto.FLOAT)
    feeds = {"rows": np.array([7, 49_999])}
    assert steps_of(check(g, y, feeds), feeds) == ["Gather", "Cast"]


def test_a_cast_to_float16_rounds_even_inside_a_model():
    g = Graph()
    y = g.Cast(g.Cast(g.input("x", [1]), to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    assert one_output(g, y, x=np.float32([2049])) == 2048


@pytest.mark.parametrize("length", [1, 2, 7, 64, 400, 1021])
def test_fourier_transforms_match_numpy(length):
    g = Graph(opset=20)
    x = g.random.standard_normal((3, length, 1))
    half = g.DFT(g.input("x", x.shape, np.float64), onesided=1)
    whole = g.DFT("x", inverse=1)
    back = g.DFT(half, length, onesided=1, inverse=1)
    y = g.load(half, whole, back).run({"x": x})
    np.testing.assert_allclose(y[half].view(np.complex128), np.fft.rfft(x, axis=1), atol=1e-11)
    np.testing.assert_allclose(y[whole].view(np.complex128), np.fft.ifft(x, axis=1), atol=1e-13)
    np.testing.assert_allclose(y[back], x, atol=1e-13)


def test_random_operators_have_their_distributions():
    g = Graph()
    count = 100_001
    normal = g.RandomNormal(shape=[count], mean=3.0, scale=2.0, seed=1.0)
    uniform = g.RandomUniform(shape=[count], low=-1.0, high=3.0, seed=7.0, dtype=TensorProto.DOUBLE)
    coins = g.Bernoulli(np.full(count, 0.2, np.float32), seed=2.0)
    dice = g.Multinomial(np.log([[0.1, 0.6, 0.3]]).astype(np.float32), sample_size=count, seed=3.0)
    y = g.load(normal, uniform, coins, dice).run({})
    quantiles = np.quantile(y[normal], [0.02275, 0.15866, 0.5, 0.84134, 0.97725])
    np.testing.assert_allclose(quantiles, [-1, 1, 3, 5, 7], atol=0.06)
    np.testing.assert_allclose(y[uniform], np.random.RandomState(7).uniform(-1, 3, count))
    assert y[coins].mean() == pytest.approx(0.2, abs=0.005)
    np.testing.assert_allclose(np.bincount(y[dice][0]) / count, [0.1, 0.6, 0.3], atol=0.005)


def test_only_a_seed_makes_runs_repeat():
    g = Graph()
    seeded, free = (g.RandomNormalLike(g.normal(50), **seed) for seed in ({"seed": 5.0}, {}))
    model = g.load(seeded, free)
    first, second = model.run({}), model.run({})
    assert (first[seeded] == second[seeded]).all()
    assert (first[free] != second[free]).any()
