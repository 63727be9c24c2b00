"""Stacks of convolutions at awkward shapes, which meet every algorithm and every chain."""

import math

import numpy as np
import pytest
import smalti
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
            self.choose(self.pointwise, self.depthwise, self.grouped, self.dense)()

    def choose(self, *options):
        return options[self.g.random.integers(len(options))]

    def width(self):
        return self.choose(1, 3, 4, 7, 8, 12, 16, 21, *([] if self.is_large else [64, 72]))

    def rounded(self, x):
        grid = 0.25, np.uint8(self.choose(100, 128))
        g = self.g
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid) if self.is_quantised else x

    def pointwise(self):
        self.add(self.width(), [1, 1], 1)

    def depthwise(self):
        kernel = [self.choose(1, 3, 3, 5, 7, 9, 11, 13) for _ in "yx"]
        self.add(self.channels, kernel, self.channels)

    def grouped(self):
        groups = self.channels // math.gcd(self.channels, self.choose(2, 4, 8, 8))
        self.add(self.channels, [self.choose(1, 3, 3, 3, 5) for _ in "yx"], groups)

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
        y = g.Conv(self.y, weights, bias, group=group, **window)
        if stride == 1 and filters == self.channels and self.choose(False, True):
            y = g.Add(self.y, self.rounded(y))
        self.channels = filters
        activate = self.choose(g.Identity, g.Identity, g.Relu, g.Relu, self.prelu, self.scaled)
        self.y = self.rounded(activate(self.choose(y, self.rounded(y), self.rounded(y))))

    def factors(self):
        return self.g.random.choice(np.float32([-1, 0.5, 1, 2]), (self.channels, 1, 1))

    def prelu(self, x):
        return self.g.PRelu(x, self.factors())

    def scaled(self, x):
        return self.g.Mul(self.g.HardSigmoid(x, alpha=0.125), 8 * self.factors())


class MixedStack(Stack):
    """With the steps that lie between convolutions. Their factors are powers of two."""

    def add(self, *layer):
        super().add(*layer)
        for _ in range(self.choose(1, 2)):
            step = self.choose(
                self.by_channel, self.function, self.padded, self.shuffled, self.gated
            )
            self.y = self.rounded(step(self.y))
            if self.choose(False, False, True):
                self.y = self.rounded(self.function(self.y))

    def by_channel(self, x):
        g, name = self.g, self.choose("Add", "Sub", "Mul", "Div", "PRelu", "BatchNormalization")
        if name == "BatchNormalization":
            scale, bias, mean = (self.factors().ravel() for _ in range(3))
            return g.BatchNormalization(x, scale, bias, mean, scale * scale, epsilon=0.0)
        operands = [x, self.factors()]
        return getattr(g, name)(*operands[:: 1 if name in ("Div", "PRelu") else self.choose(1, -1)])

    def function(self, x):
        g = self.g
        return self.choose(
            lambda: g.LeakyRelu(x, alpha=0.25),
            lambda: g.Clip(x, -3.3, 20.2),
            lambda: g.HardSigmoid(x, alpha=0.125),
            lambda: g.Relu(g.Add(x, x)),
            lambda: g.LeakyRelu(g.Sub(0.5, x), alpha=0.5),
        )()

    def padded(self, x):
        mode, value = self.choose(
            ("constant", ""), ("constant", 0.0), ("constant", 1.5), ("edge", "")
        )
        pads = [0, 0, self.choose(0, 1), 2, 0, 0, 1, self.choose(0, 3)]
        return self.g.Pad(x, pads, value, mode=mode)

    def shuffled(self, x):
        g = self.g
        both = g.Concat(
            g.Unsqueeze(x, [1]), g.Unsqueeze(self.rounded(self.function(x)), [1]), axis=1
        )
        shape = g.Concat([0, 2 * self.channels], g.Shape(x, start=2), axis=0)
        both = self.rounded(g.Reshape(g.Transpose(both, perm=[0, 2, 1, 3, 4]), shape))
        return g.Slice(both, [1], [1 + self.channels], [1])

    def gated(self, x):
        g = self.g
        # Scaled so that a mean's last bit cannot decide which way it rounds.
        mean = g.Add(g.Mul(g.GlobalAveragePool(x), 0.03), 0.61803)
        return g.Mul(x, self.rounded(mean))


@pytest.mark.parametrize("kind", [Stack, MixedStack])
@pytest.mark.parametrize("is_quantised", [False, True])
def test_matches_onnx_runtime_with_the_same_bits_for_any_threads_and_batch(is_quantised, kind):
    for seed in range(250):
        print("seed", seed)
        net = kind(seed, is_quantised)
        x = net.g.normal(2, *net.shape, scale=20)
        outputs = net.g.load(net.y, threads=1).run({"x": x})
        expected = oracle(net.g.model(net.y)).run(None, {"x": x})
        assert_close(outputs, expected, 0 if is_quantised else 1e-4)
        single = net.g.load(net.y, threads=3, op_threads={"Conv": 0}).run({"x": x[1:]})
        np.testing.assert_array_equal(single[net.y], outputs[net.y][1:])


@pytest.mark.parametrize(
    ("channels", "side", "dilation", "taps"),
    [(128, 1, 1, 1), (128, 14, 12, 9), (128, 14, 14, 1), (128, 14, 6, 0), (2048, 14, 6, 9)],
)
def test_taps_are_not_multiplied_by_padding_where_it_is_much_of_the_work(
    channels, side, dilation, taps
):
    g = Graph()
    window = {"dilations": [dilation] * 2, "pads": [dilation] * 4}
    y = g.conv(g.input("x", [2, channels, side, side]), channels, 96, 3, 3, **window)
    y = g.Relu(g.batch_norm(y, 96))
    feeds = {"x": g.normal(2, channels, side, side)}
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


@pytest.mark.parametrize("channels", [3, 16])
def test_a_short_clip_may_lie_anywhere_in_its_padding(channels):
    for seed in range(40):
        g = Graph(seed=seed)
        frames, stride, dilation = g.random.integers(1, 3, 3).tolist()
        before = int(g.random.integers(0, 5))
        window = {"strides": [stride, 1, 1], "dilations": [dilation, 1, 1]}
        window["pads"] = [before, 1, 1, 4 - before, 1, 1]
        y = g.conv(g.input("x", [2, channels, frames, 4, 5]), channels, 6, 3, 3, 3, **window)
        check(g, y, {"x": g.normal(2, channels, frames, 4, 5)})


@pytest.mark.parametrize("seed", range(24))
def test_a_few_filters_are_spread_over_a_vector(seed):
    g = Graph(seed=seed)
    filters, kernel = 1 + seed % 4, [g.random.choice([1, 2, 3, 9]), g.random.choice([3, 4, 9])]
    window = {"dilations": [1 + seed % 2, 1 + seed // 12], "pads": g.random.integers(0, 5, 4)}
    y = g.conv(g.input("x", ["n", 20, 34, 66]), 20, filters, *kernel, bias=seed % 3, **window)
    y = g.Sigmoid(g.batch_norm(y, filters) if seed % 5 else y)
    feeds = {"x": g.normal(2, 20, 34, 66)}
    model = check(g, y, feeds)
    assert len(steps_of(model, feeds)) >= kernel[1]
    np.testing.assert_array_equal(model.run({"x": feeds["x"][1:]})[y], model.run(feeds)[y][1:])
    assert_close(g.load(y, precision="int8").run(feeds), [model.run(feeds)[y]], 0.05)


@pytest.mark.parametrize(("channels", "each"), [(1, 1), (1, 3), (2, 1), (3, 1), (3, 4), (21, 2)])
def test_filters_of_one_channel_become_a_depthwise_layer(channels, each):
    for seed in range(12):
        g = Graph(seed=seed)
        stride, shape = 1 + seed % 2, [channels, *g.random.integers([270, 11], [300, 30]).tolist()]
        kernel = g.random.integers(1 + 2 * stride, 7, 2)
        window = {"strides": [stride] * 2, "dilations": g.random.integers(1, 3, 2)}
        window |= {"pads": g.random.integers(0, 5, 4)} if seed % 3 else {"auto_pad": "VALID"}
        x, filters = g.input("x", ["n", *shape]), channels * each
        y = g.conv(x, channels, filters, *kernel, group=channels, bias=seed % 5, **window)
        y = g.Relu(g.batch_norm(y, filters) if seed % 4 else y)
        feeds = {"x": g.normal(2, *shape)}
        model = check(g, y, feeds)
        assert "depthwise" in [step.kernel for step in model.profile(feeds, runs=1).steps]
        np.testing.assert_array_equal(model.run({"x": feeds["x"][1:]})[y], model.run(feeds)[y][1:])


@pytest.mark.parametrize("name", ["Conv", "ConvTranspose"])
def test_a_kernel_shape_that_contradicts_the_weights_is_refused(name):
    g = Graph()
    y = getattr(g, name)(g.input("x", [1, 2, 5, 5]), g.normal(2, 2, 3, 3), kernel_shape=[3, 2])
    with pytest.raises(smalti.InvalidInputError, match=r"kernel_shape is \[3,2\]"):
        g.load(y).run({"x": g.normal(1, 2, 5, 5)})


@pytest.mark.parametrize(("filters", "sides"), [(3, [20, 20]), (8, [4, 4, 4])])
def test_an_error_speaks_of_the_convolution_and_not_of_its_parts(filters, sides):
    for channels, biases, cause in [
        (5, filters, "expect 16 input"),
        (16, 1, f"the {filters} filt"),
    ]:
        g = Graph()
        weights = g.normal(filters, 16, *[3] * len(sides))
        y = g.Conv(g.input("x", [1, channels, *sides]), weights, g.normal(biases))
        with pytest.raises(smalti.InvalidInputError, match=cause):
            g.load(y).run({"x": g.normal(1, channels, *sides)})
