"""Activations with a scale for each channel, as NNCF writes them."""

import numpy as np
import pytest
from support.graphs import Graph, check, steps_of


def rounded(g, x, step, zero, **attributes):
    levels = g.QuantizeLinear(x, step, zero, **attributes)
    return g.DequantizeLinear(levels, step, zero, **attributes)


def whole(g, *shape):
    return g.DequantizeLinear(g.random.integers(-60, 61, shape, np.int8), 2.0**-7)


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_ties_round_to_even_before_the_zero_point_is_added(kind):
    g = Graph()
    row = [0.5, 1.5, 2.5, -0.5, 1.4999999, 0.50000006, 1e9, -1e9]
    x, grid = g.input("x", [2, len(row)]), (np.float32([1, 1]), kind([101, 100]))
    outputs = [g.QuantizeLinear(x, *grid, axis=0), rounded(g, x, *grid, axis=0)]
    check(g, outputs, {"x": np.float32([row, row])})


@pytest.mark.parametrize("seed", range(100))
def test_a_depthwise_layer_gets_what_the_grids_give(seed):
    """With whole weights and steps that are powers of two, nothing is left to rounding errors."""
    g = Graph(seed=seed)

    def pick(*options):
        return options[g.random.integers(len(options))]

    channels, multiplier, kind = pick(3, 16, 40), pick(1, 1, 2), pick(np.uint8, np.int8)
    x = rounded(g, g.input("x", [2, 8, 9, 7]), 0.5, np.uint8(128))
    x = pick(
        g.Identity,
        g.Relu,
        lambda x: g.Clip(x, pick(0.0, 0.0, -2.0), pick(6.0, 99.0)),
        lambda x: g.LeakyRelu(x, alpha=0.25),
        lambda x: g.PRelu(x, g.random.integers(-4, 5, (channels, 1, 1)).astype("f") / 4),
        lambda x: g.HardSigmoid(x, alpha=0.125),
    )(g.Conv(x, whole(g, channels, 8, 1, 1)))
    steps = (2.0 ** g.random.integers(-6, -1, channels)).astype("f")
    zeros = np.full(channels, pick(0, 0, 101, g.random.integers(0, 256, channels)))
    levels = rounded(g, x, steps, (zeros + np.iinfo(kind).min).astype(kind), axis=pick(1, -3))
    filters = whole(g, channels * multiplier, 1, 3, 3)
    y = g.Conv(levels, filters, group=channels, pads=[1] * 4, strides=[pick(1, 2)] * 2)
    outputs = [pick(y, rounded(g, y, 0.25, np.uint8(99))), *pick([], [], [], [x], [levels])]
    check(g, outputs, {"x": g.normal(2, 8, 9, 7, scale=10)})


@pytest.mark.parametrize(("spread", "roundings"), [(1, 0), (40, 1)])
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_only_unequal_zero_points_cost_a_step(kind, spread, roundings):
    g = Graph()
    x = g.Clip(g.conv(g.input("x", [2, 3, 9, 9]), 3, 16, 1, 1), 0.0, 6.0)
    steps = g.random.uniform(0.01, 6 / 255, 16).astype("f")
    zeros = (g.random.integers(0, spread, 16) + np.iinfo(kind).min).astype(kind)
    y = g.conv(rounded(g, x, steps, zeros), 16, 16, 3, 3, group=16)
    feeds = {"x": g.normal(2, 3, 9, 9)}
    kernels = [step.kernel for step in check(g, y, feeds).profile(feeds, runs=1).steps]
    assert kernels.count("elementwise") == roundings


@pytest.mark.parametrize("name", ["Relu", "LeakyRelu", "HardSwish"])
def test_the_steps_pass_any_activation_without_a_step_of_their_own(name):
    g = Graph()
    x = getattr(g, name)(g.conv(g.input("x", [2, 3, 9, 9]), 3, 16, 1, 1))
    steps = g.random.uniform(0.01, 0.03, 16).astype("f")
    y = g.conv(rounded(g, x, steps, np.zeros(16, np.int8)), 16, 16, 3, 3, group=16)
    feeds = {"x": g.normal(2, 3, 9, 9)}
    assert all(step.startswith("Conv") for step in steps_of(check(g, y, feeds), feeds))
