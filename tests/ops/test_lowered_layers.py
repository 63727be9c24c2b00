"""Layers of a float model that the user runs in int8."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.graphs import Graph, check

WIDTH = 384


def errors(actual, expected):
    """For each image, as a share of its length."""
    apart, whole = (x.reshape(len(x), -1).astype(float) for x in (actual - expected, expected))
    return np.linalg.norm(apart, axis=1) / np.linalg.norm(whole, axis=1)


def in_int8(g, y, x, layers=1):
    model = g.load(y, precision="int8", threads=1)
    kernels = [step.kernel for step in model.profile({"x": x}, runs=1).steps]
    assert sum(kernel.endswith("int8") for kernel in kernels) == layers
    return model.run({"x": x})[y]


@pytest.mark.parametrize("seed", range(8))
def test_each_image_is_rounded_to_its_own_range(seed):
    g = Graph()
    pick = np.random.default_rng(seed).choice
    groups, channels, side = pick([1, 2]), pick([96, 101, 128]), pick([13, 20])
    options = {"strides": [pick([1, 2])] * 2, "dilations": [pick([1, 2]), 1], "pads": [2] * 4}
    x = g.normal(4, groups * channels, side, side) + pick([0, 2, -2]).astype("f")
    x *= np.float32([1, 1e-9, 1e9, 1])[:, None, None, None]
    source = g.input("x", ["n", *x.shape[1:]])
    y = g.Conv(source, g.normal(256, channels, 5, 5), group=groups, **options)
    together = in_int8(g, y, x)
    assert errors(together, g.load(y).run({"x": x})[y]).max() < 0.04

    x[3, 5, 6, 6] = np.nan
    shared = g.load(y, precision="int8", threads=3, op_threads={"Conv": 0})
    beside_nan = shared.run({"x": x})[y]
    np.testing.assert_array_equal(beside_nan[:3], together[:3])
    assert np.isnan(beside_nan[3]).all()
    np.testing.assert_array_equal(shared.run({"x": x[1:2]})[y], together[1:2])


def test_the_errors_of_a_filters_taps_cancel_on_a_smooth_image():
    g = Graph()
    weights, pixel = g.normal(WIDTH, 128, 3, 3), g.random.integers(-127, 128, (1, 128, 1, 1))
    pixel[0, :2, 0, 0] = -128, 127  # so that its own rounding loses nothing

    def error_of(weights, x):
        g = Graph()
        y = g.Conv(g.input("x", x.shape), weights)
        return errors(in_int8(g, y, x), g.load(y).run({"x": x})[y])[0]

    as_taps = error_of(weights, np.tile(pixel, (7, 7)).astype("f"))
    unfolded = weights.transpose(0, 2, 3, 1).reshape(WIDTH, -1, 1, 1)
    assert as_taps < 0.6 * error_of(unfolded, np.tile(pixel, (9, 7, 7)).astype("f"))


@pytest.mark.parametrize("is_image", [True, False])
def test_a_residual_is_overwritten_only_when_nothing_else_needs_it(is_image):
    g = Graph()

    def layer(x):
        if is_image:
            return g.conv(x, WIDTH, WIDTH, 3, 1, pads=[1, 0, 1, 0])
        return g.MatMul(x, g.normal(WIDTH, WIDTH, scale=0.05))

    x = g.normal(2, WIDTH, 20, 20) if is_image else g.normal(2, 400, WIDTH)
    also_its_input = g.Relu(layer(g.input("x", x.shape)))
    needed_later = g.Relu(g.Add(layer(also_its_input), also_its_input))
    second = g.Relu(g.Add(layer(g.Relu(layer(needed_later))), needed_later))
    third = g.Relu(g.Add(layer(g.Relu(layer(second))), second))
    y = g.Add(layer(g.Relu(layer(third))), needed_later)
    assert errors(in_int8(g, y, x, layers=8), check(g, y, {"x": x}).run({"x": x})[y]).max() < 0.04


@pytest.mark.parametrize("without", ["amx,bf16", "amx,bf16,vnni"])
def test_all_of_that_holds_with_fewer_instructions(without):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not fewer"]
    subprocess.run(command, env=os.environ | {"SMALTI_DISABLE": without}, check=True)
