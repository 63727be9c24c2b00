"""Stacks of convolutions at awkward shapes, which meet every algorithm and every chain."""

import math

import numpy as np
import pytest
from support.graphs import Graph, assert_close, check, oracle, steps_of


class Stack:
    """If it `is_quantised`, sums lie well between ties, so every algorithm rounds them alike."""

    def __init__(self, seed, is_quantised):
        self.g, self.is_quantised = Graph(seed=seed), is_quantised
        self.is_large = seed % 8 == 0
        self.channels = self.width()
        self.sides = self.g.random.integers(*((90, 130) if self.is_large else (1, 20)), 2)
        self.shape = [self.channels, *self.sides.tolist()]
        self.y = self.rounded(self.g.Mul(self.g.Floor(self.g.input("x", ["n", *self.shape])), 0.25))
        for _ in range(4):
            self.choose(self.pointwise, self.depthwise, self.dense)()

    def choose(self, *options):
        return options[self.g.random.integers(len(options))]

    def width(self):
        return self.choose(3, 4, 7, 8, 12, 16, 21, *([] if self.is_large else [64, 72]))

    def rounded(self, x):
        grid = 0.25, np.uint8(self.choose(100, 128))
        g = self.g
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid) if self.is_quantised else x

    def pointwise(self):
        self.add(self.width(), [1, 1], 1)

    def depthwise(self):
        kernel = [self.choose(1, 3, 3, 5, 7, 9, 11, 13) for _ in "yx"]
        self.add(self.channels, kernel, self.channels)

    def dense(self):
        self.add(self.width(), [3, self.choose(1, 3, 3)], 1)

    def add(self, filters, kernel, group):
        g, stride = self.g, self.choose(1, 1, 1, 2)
        dilation = self.choose(1, 1, 2, 3, 12) if max(kernel) > 1 else 1
        shape = (filters, self.channels // group, *kernel)
        step = 2.0 ** -round(6 + math.log2(math.prod(shape[1:])) / 2)
        whole = 16 * g.random.integers(-8, 8, shape, np.int8)
        weights = g.DequantizeLinear(whole, step) if self.is_quantised else np.float32(whole * step)
        bias = np.floor(g.normal(filters)) + np.float32(2 * step)
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2}
        window["pads"] = [size // 2 * dilation for size in kernel * 2]
        y = self.rounded(g.Conv(self.y, weights, bias, group=group, **window))
        if stride == 1 and filters == self.channels and self.choose(False, True):
            y = self.rounded(g.Add(self.y, y))
        self.y, self.channels = self.choose(y, self.rounded(g.Relu(y))), filters


@pytest.mark.parametrize("is_quantised", [False, True])
def test_matches_onnx_runtime_with_the_same_bits_for_any_threads_and_batch(is_quantised):
    for seed in range(250):
        print("seed", seed)
        net = Stack(seed, is_quantised)
        x = net.g.normal(2, *net.shape, scale=20)
        outputs = net.g.load(net.y, threads=1).run({"x": x})
        expected = oracle(net.g.model(net.y)).run(None, {"x": x})
        assert_close(outputs, expected, 0 if is_quantised else 1e-4)
        single = net.g.load(net.y, threads=3, op_threads={"Conv": 0}).run({"x": x[1:]})
        np.testing.assert_array_equal(single[net.y], outputs[net.y][1:])


@pytest.mark.parametrize(("side", "dilation", "taps"), [(1, 1, 1), (14, 12, 9), (14, 14, 1)])
def test_taps_are_not_multiplied_by_padding_where_it_is_most_of_the_work(side, dilation, taps):
    g = Graph()
    window = {"dilations": [dilation] * 2, "pads": [dilation] * 4}
    y = g.conv(g.input("x", [2, 128, side, side]), 128, 96, 3, 3, **window)
    y = g.Relu(g.batch_norm(y, 96))
    feeds = {"x": g.normal(2, 128, side, side)}
    exact = check(g, y, feeds)
    kernels = [step.kernel for step in exact.profile(feeds, runs=1).steps]
    assert sum(kernel.startswith("pointwise") for kernel in kernels) == taps
    assert_close(g.load(y, precision="int8").run(feeds), [exact.run(feeds)[y]], 0.05)


@pytest.mark.parametrize("group", [1, 6])
def test_a_convolution_along_a_videos_time_is_one_step(group):
    g = Graph()
    window = {"strides": [2, 1, 1], "dilations": [2, 1, 1], "pads": [2, 0, 0, 1, 0, 0]}
    y = g.conv(g.input("x", [2, 6, 9, 4, 5]), 6, 6, 3, 1, 1, group=group, **window)
    feeds = {"x": g.normal(2, 6, 9, 4, 5)}
    assert steps_of(check(g, y, feeds), feeds) == ["Conv"]
