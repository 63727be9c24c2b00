"""Operators on seeded random attributes and on sizes that ONNX's own cases are too small to reach.

Each function below adds one node to a graph. Its first input is fed, and the rest are weights.
"""

import numpy as np
import pytest
from support.graphs import Graph, assert_close, oracle

MICROSOFT = {"domain": "com.microsoft"}
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


class Draw(Graph):
    def __init__(self, seed):
        super().__init__(opset=23, seed=seed)
        self.feeds = {}

    def size(self, least, most, count=None):
        return self.random.integers(least, most + 1, count).tolist()

    def pick(self, *choices):
        return choices[self.size(0, len(choices) - 1)]

    def maybe(self, value):
        return self.pick(value, "")

    def fed(self, array):
        name = self.input(f"x{len(self.feeds)}", array.shape, array.dtype)
        self.feeds[name] = array
        return name

    def x(self, *shape):
        return self.fed(self.normal(*shape))

    def whole(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


@case
def conv_transpose(g):
    rank, groups, inputs, outputs = g.size(1, 3), g.pick(1, 1, 2, 9), g.size(1, 9), g.size(1, 20)
    kernel, strides = g.size(1, 5, rank), g.size(1, 4, rank)
    options = {"dilations": g.size(1, 2, rank), "pads": g.size(0, 2, 2 * rank)}
    options["output_padding"] = [g.size(0, stride - 1) for stride in strides]
    x = g.x(g.size(1, 2), groups * inputs, *g.size(5, 7, rank))
    weights, bias = g.normal(groups * inputs, outputs, *kernel), g.normal(groups * outputs)
    return g.ConvTranspose(x, weights, g.maybe(bias), group=groups, strides=strides, **options)


@case
def conv_3d_with_batch_norm(g):
    groups = g.pick(1, 2)
    channels, filters = groups * g.size(1, 17), groups * g.size(1, 17)
    options = {name: g.size(1, 2, 3) for name in ("strides", "dilations")}
    x = g.x(g.size(1, 2), channels, *g.size(5, 8, 3))
    y = g.conv(
        x, channels, filters, *g.size(1, 3, 3), group=groups, pads=g.size(0, 2, 6), **options
    )
    return g.Relu(g.batch_norm(y, filters))


@case
def pools(g):
    g.opset = 21
    rank = g.size(1, 3)
    x = g.x(2, g.size(1, 11), *g.size(5, 9, rank))
    options = {"kernel_shape": g.size(2, 3, rank), "strides": g.size(1, 3, rank)}
    options["pads"] = g.size(0, 1, 2 * rank)
    return [
        *g.MaxPool(x, outputs=2, ceil_mode=g.size(0, 1), storage_order=g.size(0, 1), **options),
        g.AveragePool(x, count_include_pad=g.size(0, 1), **options),
        g.LpPool(x, p=g.size(1, 3), **options),
        g.GlobalLpPool(x, p=g.size(1, 3)),
    ]


@case
def recurrent(g):
    op, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = g.pick("forward", "reverse", "bidirectional")
    sides = 1 + (direction == "bidirectional")
    time, batch, width, hidden = g.size(1, 6), g.size(1, 8), g.size(1, 20), g.size(1, 40)
    inputs = [
        g.x(time, batch, width),
        g.normal(sides, gates * hidden, width, scale=0.3),
        g.normal(sides, gates * hidden, hidden, scale=0.5 * hidden**-0.5),
        g.maybe(g.normal(sides, 2 * gates * hidden)),
        g.maybe(np.array(g.size(1, time, batch), np.int32)),
        g.maybe(g.normal(sides, batch, hidden)),
    ]
    options = {"hidden_size": hidden, "direction": direction} | g.pick({}, {"clip": 0.8})
    if op == "GRU":
        options["linear_before_reset"] = g.size(0, 1)
    if op == "LSTM":
        inputs += [
            g.maybe(g.normal(sides, batch, hidden)),
            g.maybe(g.normal(sides, 3 * hidden, scale=0.2)),
        ]
        options["input_forget"] = g.size(0, 1)
        options["activations"] = [g.pick("Sigmoid", "Tanh"), g.pick("Relu", "Tanh"), "Tanh"] * sides
    return getattr(g, op)(*inputs, outputs=2 + (op == "LSTM"), **options)


@case
def einsum(g):
    equation = g.pick(
        "bhid,bhjd->bhij", "bqc,bchw->bqhw", "ij,jk,kl->li", "...ij,...jk", "iij,jk->ki",
        "i,j->ij", "bij,bij->b", "abc->ca", "a...b,b->...a", "ca,ab", "abc,cba->cb",
    )  # fmt: skip
    sizes = {}
    terms = equation.split("->")[0].replace("...", "yz").split(",")
    shapes = [[sizes.setdefault(label, g.size(1, 9)) for label in term] for term in terms]
    return g.Einsum(g.x(*shapes[0]), *(g.normal(*s) for s in shapes[1:]), equation=equation)


@case
def grid_sample(g):
    rank = g.size(2, 3)
    options = {
        "mode": g.pick("linear", "nearest", "cubic" if rank == 2 else "linear"),
        "padding_mode": g.pick("zeros", "border", "reflection"),
        "align_corners": g.size(0, 1),
    }
    grid = g.normal(2, *g.size(1, 6, rank), rank)
    return g.GridSample(g.x(2, g.size(1, 20), *g.size(2, 7, rank)), grid, **options)


@case
def regions(g):
    g.opset = 21
    x = g.x(2, g.size(1, 20), 12, 15)
    corners = g.random.uniform(-2, 20, (5, 2))
    boxes = np.hstack([corners, corners + g.random.uniform(0, 14, (5, 2))]).astype(np.float32)
    images = np.array(g.size(0, 1, 5))
    options = {
        "coordinate_transformation_mode": g.pick("half_pixel", "output_half_pixel"),
        "output_height": g.size(1, 4),
        "output_width": g.size(1, 4),
        "sampling_ratio": g.size(0, 2),
    }
    numbered = np.hstack([images[:, None].astype(np.float32), boxes])
    return [
        g.RoiAlign(x, boxes, images, spatial_scale=0.5, **options),
        g.MaxRoiPool(x, numbered, spatial_scale=0.5, pooled_shape=g.size(1, 4, 2)),
    ]


@case
def suppression(g):
    boxes = g.random.uniform(0, 1, (2, 200, 4)).astype(np.float32)
    settings = [g.size(1, 50)], [0.3], g.maybe([0.1])
    return g.NonMaxSuppression(
        g.fed(boxes), g.x(2, 3, 200), *settings, center_point_box=g.size(0, 1)
    )


@case
def orderings(g):
    shape, axis = g.size(2, 30, 3), g.size(-3, 2)
    # Few distinct values, so that ties are many.
    x = g.fed(g.random.integers(-5, 5, shape).astype(g.pick(np.float32, np.int64, np.int32)))
    x = g.Transpose(g.Transpose(x, perm=[2, 0, 1]), perm=[1, 2, 0])
    flags = {"exclusive": g.size(0, 1), "reverse": g.size(0, 1)}
    return [
        *g.TopK(x, [g.size(1, shape[axis])], outputs=2, axis=axis, largest=g.size(0, 1)),
        g.ArgMax(x, axis=axis, select_last_index=g.size(0, 1), keepdims=g.size(0, 1)),
        g.CumSum(x, axis, **flags),
        *g.Unique(g.Cast(x, to=1), outputs=4, sorted=g.size(0, 1)),
    ]


@case
def gathers(g):
    shape, axis = g.size(2, 7, 3), g.size(0, 2)
    x = g.x(*shape)
    places = [g.size(1, size) for size in shape]
    indices = g.random.integers(-shape[axis], shape[axis], places)
    pairs = g.random.integers(-2, 2, (shape[0], 5, g.size(1, 2)))
    reduction = g.pick("none", "add", "mul", "max", "min")
    return [
        g.GatherElements(x, indices, axis=axis),
        g.ScatterElements(x, indices, g.normal(*places), axis=axis, reduction=reduction),
        g.GatherND(x, pairs, batch_dims=g.size(0, 1)),
        g.Tile(x, g.size(1, 3, 3)),
        g.Compress(x, g.normal(shape[axis]) > 0, axis=axis),
    ]


@case
def normalizations(g):
    channels = 4 * g.size(1, 9)
    x = g.conv(g.x(2, 3, *g.size(2, 9, 2)), 3, channels, 1, 1)
    return [
        g.InstanceNormalization(x, *g.normal(2, channels)),
        g.GroupNormalization(x, *g.normal(2, channels), num_groups=g.pick(1, 2, 4, channels)),
        g.LRN(x, size=g.pick(1, 3, 5), alpha=0.5),
        g.LpNormalization(x, axis=g.size(-4, 3), p=g.size(1, 2)),
        g.LogSoftmax(x, axis=g.size(-4, 3)),
        g.DepthToSpace(x, blocksize=2, mode=g.pick("DCR", "CRD")),
    ]


@case
def attention(g):
    heads, group, size, queries, keys = *g.size(1, 3, 2), *g.size(2, 40, 3)
    q, k, v = g.x(2, heads * group, queries, size), *(g.x(2, heads, keys, size) for _ in "kv")
    return g.Attention(q, k, v, g.maybe(g.normal(queries, keys)), is_causal=g.size(0, 1))


@case
def doubles(g):
    x, weights = g.fed(g.random.standard_normal((2, 5, 7))), g.random.standard_normal((7, 6))
    y = g.LayerNormalization(g.Tanh(g.MatMul(x, weights)), weights[0], weights[1])
    return g.Softmax(g.Mul(y, g.Sigmoid(y)))


@case
def integer_products_that_float32_cannot_hold(g):
    depth = g.pick(7, 300, 5000)
    # Bytes near one end of their range make the largest sums.
    a = g.fed(g.whole(np.uint8, 3, depth) | np.uint8(g.pick(0, 224)))
    image = g.fed(g.whole(np.uint8, 1, depth // 9 + 16, 8, 8) | np.uint8(224))
    filters = g.whole(np.uint8, 16, depth // 9 + 16, 3, 3) | np.uint8(192)
    return [
        g.MatMulInteger(
            a, g.whole(np.uint8, depth, 19) | np.uint8(192), np.uint8(3), g.whole(np.uint8, 19) // 8
        ),
        g.ConvInteger(image, filters, np.uint8(9), np.uint8(2), pads=[1] * 4),
    ]


@case
def fused_by_onnx_runtime(g):
    heads, size, tokens = g.size(1, 4), g.size(2, 9), g.size(2, 30)
    width = heads * size
    lengths = np.array(g.size(1, tokens, 2), np.int32)
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int32)
    ids = g.fed(g.random.integers(0, 2, (2, tokens), np.int32))
    tables = (g.normal(rows, width) for rows in (2, tokens, 2))
    x, counts = g.EmbedLayerNormalization(
        ids, ids, *tables, *g.normal(2, width), mask, outputs=2, **MICROSOFT
    )
    options = {"num_heads": heads, "unidirectional": g.size(0, 1)} | MICROSOFT
    weights, bias = g.normal(width, 3 * width, scale=0.2), g.normal(3 * width)
    y = g.Attention(x, weights, bias, g.pick(counts, mask, ""), **options)
    z = g.MultiHeadAttention(x, y, y, g.maybe(bias), g.maybe(mask), **options)
    image = g.Unsqueeze(z, [1])
    return [
        g.SkipLayerNormalization(x, z, *g.normal(3, width), **MICROSOFT),
        g.SkipSimplifiedLayerNormalization(x, z, *g.normal(2, width), **MICROSOFT),
        g.SimplifiedLayerNormalization(z, g.normal(width)),
        g.BiasGelu(g.FastGelu(z, g.normal(width), **MICROSOFT), g.normal(width), **MICROSOFT),
        g.QuickGelu(g.Gelu(z, **MICROSOFT), **MICROSOFT),
        g.FusedMatMul(y, z, alpha=0.3, transB=1, **MICROSOFT),
        g.FusedConv(
            image,
            g.normal(3, 1, 2, 2),
            activation="Clip",
            activation_params=[0.0, 2.0],
            **MICROSOFT,
        ),
        g.FusedGemm(
            g.Flatten(z, axis=2),
            weights,
            bias,
            activation="LeakyRelu",
            activation_alpha=0.1,
            **MICROSOFT,
        ),
    ]


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_onnx_runtime(name):
    for seed in range(25):
        print("seed", seed)
        g = Draw(seed)
        outputs = CASES[name](g)
        outputs = [outputs] if isinstance(outputs, str) else outputs
        actual = g.load(*outputs).run(g.feeds)
        tolerance = 1e-12 if name == "doubles" else 1e-5
        assert_close(actual, oracle(g.model(*outputs)).run(None, g.feeds), tolerance)
        for output, array in g.load(*outputs, threads=1).run(g.feeds).items():
            assert array.tobytes() == actual[output].tobytes()
