"""Seeded random networks, which meet layouts, views and fusions in combinations nobody listed."""

from support.graphs import Graph


class Network:
    """Grows a graph on images of shape [n, channels, height, width], a random layer at a time."""

    def __init__(self, seed):
        self.g = Graph(seed=seed)
        self.shape = (self.pick(1, 24), self.pick(3, 14), self.pick(3, 14))
        self.values = [(self.g.input("x", ["n", *self.shape]), self.shape)]
        layers = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("layer_")]
        for _ in range(self.pick(3, 10)):
            x, shape = self.values[-1] if self.pick(0, 3) else self.choose(self.values)
            layer = self.layer_conv if self.pick(0, 3) == 0 else self.choose(layers)
            self.values.append(layer(x, *shape))
        self.outputs = list(dict.fromkeys([self.values[-1][0], self.choose(self.values[1:])[0]]))

    def pick(self, low, high):
        return int(self.g.random.integers(low, high + 1))

    def choose(self, options):
        return options[self.pick(0, len(options) - 1)]

    def window(self, h, w, dilate):
        kernel = [self.choose([1, 2, 3, 3, 3, 5])] * 2
        stride, dilation = self.choose([1, 1, 2]), self.choose([1, 1, 2]) if dilate else 1
        pad = kernel[0] // 2 * dilation
        size = [(n + 2 * pad - (kernel[0] - 1) * dilation - 1) // stride + 1 for n in (h, w)]
        return (
            kernel,
            {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [pad] * 4},
            size,
        )

    def layer_conv(self, x, c, h, w):
        kernel, attributes, size = self.window(h, w, dilate=True)
        group = self.choose([1, 1, c, self.choose([d for d in range(1, c + 1) if c % d == 0])])
        filters = c if group == c > 1 else group * self.pick(1, max(1, 36 // group))
        y = self.g.conv(x, c, filters, *kernel, group=group, bias=self.pick(0, 1), **attributes)
        return y, (filters, *size)

    def layer_pool(self, x, c, h, w):
        kernel, attributes, size = self.window(h, w, dilate=False)
        pool = self.choose([self.g.MaxPool, self.g.AveragePool])
        return pool(x, kernel_shape=kernel, **attributes), (c, *size)

    def layer_activation(self, x, *shape):
        g = self.g
        name = self.choose(["Relu", "LeakyRelu", "Tanh", "Softplus", "Sigmoid", "HardSigmoid"])
        y = getattr(g, name)(x)
        return self.choose([y, g.Mul(x, y), g.Clip(y, -0.2, 0.7)]), shape

    def layer_scaling(self, x, *shape):
        operand = self.g.normal(*[self.choose([1, size]) for size in shape][self.pick(0, 3) :])
        op = self.choose([self.g.Add, self.g.Mul, self.g.Sub])
        return self.choose([op(x, operand), op(operand, x), self.g.batch_norm(x, shape[0])]), shape

    def layer_residual(self, x, c, h, w):
        branch = self.g.conv(x, c, c, 3, 3, group=self.choose([1, c]), pads=[1] * 4)
        return self.g.Add(*self.choose([(x, branch), (branch, x)])), (c, h, w)

    def layer_squeeze_excite(self, x, c, h, w):
        pooled = self.choose([self.g.GlobalAveragePool(x), self.g.ReduceMean(x, [-1, 2])])
        return self.g.Mul(x, self.g.Sigmoid(self.g.conv(pooled, c, c, 1, 1))), (c, h, w)

    def layer_concat(self, x, c, h, w):
        axis = self.choose([1, 1, 2, 3])
        fresh = self.g.Relu(self.g.conv(x, c, c, 1, 1))
        parts = [self.choose([x, fresh, self.g.Tanh(x)]) for _ in range(self.pick(1, 3))]
        shape = [c, h, w]
        shape[axis - 1] *= len(parts)
        return self.g.Concat(*parts, axis=axis), tuple(shape)

    def along_an_axis(self, shape, length_of):
        axis = self.pick(1, 3)
        shape = list(shape)
        length, shape[axis - 1] = shape[axis - 1], length_of(shape[axis - 1])
        return axis, length, tuple(shape)

    def layer_split(self, x, *shape):
        axis, n, shape = self.along_an_axis(shape, lambda n: n - n // 3)
        return self.g.Split(x, [n // 3, n - n // 3], axis=axis, outputs=2)[1], shape

    def layer_slice(self, x, *shape):
        start, end, step = self.choose([(0, 2, 1), (-2, 99, 1), (0, 99, 2), (-1, -99, -1)])
        axis, _, shape = self.along_an_axis(shape, lambda n: len(range(n)[start:end:step]))
        return self.g.Slice(x, [start], [end], [axis], [step]), shape

    def layer_gather(self, x, *shape):
        count = self.pick(1, 5)
        axis, n, shape = self.along_an_axis(shape, lambda n: count)
        return self.g.Gather(x, [self.pick(-n, n - 1) for _ in range(count)], axis=axis), shape

    def layer_reduce(self, x, *shape):
        axis, _, shape = self.along_an_axis(shape, lambda n: 1)
        return self.choose([self.g.ReduceMean, self.g.ReduceMax])(x, [axis]), shape

    def layer_softmax(self, x, *shape):
        return self.g.Softmax(x, axis=self.pick(1, 3)), shape

    def layer_transpose(self, x, *shape):
        order = self.g.random.permutation(3).tolist()
        return self.g.Transpose(x, perm=[0, *[a + 1 for a in order]]), tuple(
            shape[a] for a in order
        )

    def layer_reshape(self, x, c, h, w):
        shape = self.choose([(c, w, h), (c, 1, h * w), (h, c, w)])
        batch = self.g.Slice(self.g.Shape(x), [0], [1])
        return self.g.Reshape(x, self.g.Concat(batch, list(shape), axis=0)), shape

    def layer_pad(self, x, c, h, w):
        mode = self.choose(["constant", "edge"] + ["reflect"] * (min(h, w) > 2))
        return self.g.Pad(x, [0, 0, 1, 0, 0, 0, 2, 1], mode=mode), (c, h + 3, w + 1)

    def layer_resize(self, x, c, h, w):
        mode = self.choose(["nearest", "linear", "cubic"])
        return self.g.Resize(x, "", [1.0, 1.0, 2.0, 1.0], mode=mode), (c, 2 * h, w)

    def layer_linear(self, x, c, h, w):
        width = self.pick(1, 20)
        y = self.g.MatMul(x, self.g.normal(w, width, scale=w**-0.5))
        return self.g.Add(y, self.g.normal(width)), (c, h, width)

    def layer_attention(self, x, *shape):
        g = self.g
        x = g.Tanh(x)
        scores = g.Div(g.MatMul(x, g.Transpose(x, perm=[0, 1, 3, 2])), float(shape[2]) ** 0.5)
        return g.MatMul(g.Softmax(scores), x), shape
