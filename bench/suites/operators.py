"""Single operators at shapes that fill vectors badly."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np

from bench import engines
from bench.engines import ONNX_RUNTIME, Engine, Settings, inference_task
from bench.harness import SMALTI, Contestant, best_of_each, race
from bench.options import Options
from bench.paths import cached
from bench.report import Table

_GREY, _RGB, _ODD = (1, 1, 255, 257), (1, 3, 255, 257), (1, 21, 57, 59)
_BOXES, _SCORES, _SOUND = (1, 8400, 5), (1, 85, 2100), (1, 2, 16001)

# The input x's shape, a node in ONNX's text, and the shape of any random weights w. Nodes before a
# semicolon make an input of another type.
_CASES: dict[str, tuple[tuple[int, ...], str, tuple[int, ...]]] = {
    "conv/blur": (_RGB, "Conv<group=3>(x, w)", (3, 1, 5, 5)),
    "conv/grey": (_GREY, "Conv(x, w)", (1, 1, 7, 7)),
    "conv/edges": (_GREY, "Conv(x, w)", (2, 1, 3, 3)),
    "conv/colours": (_RGB, "Conv(x, w)", (3, 3, 1, 1)),
    "conv/pointwise": (_ODD, "Conv(x, w)", (13, 21, 1, 1)),
    "conv/3x3": (_ODD, "Conv(x, w)", (5, 21, 3, 3)),
    "conv/depthwise": (_ODD, "Conv<group=21>(x, w)", (21, 1, 13, 13)),
    "conv/multiplier": (_ODD, "Conv<group=21>(x, w)", (42, 1, 3, 3)),
    "conv/sound": (_SOUND, "Conv<strides=[3]>(x, w)", (5, 2, 31)),
    "conv/transposed": (_ODD, "ConvTranspose<strides=[2,2]>(x, w)", (21, 3, 4, 4)),
    "pool/mean": (_GREY, "AveragePool<kernel_shape=[15,15]>(x)", ()),
    "pool/peaks": (_RGB, "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", ()),
    "pool/halve": (_ODD, "MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)", ()),
    "pool/bytes": (_RGB, "b = Cast<to=2>(x); MaxPool<kernel_shape=[3,3]>(b)", ()),
    "pool/sound": (_SOUND, "MaxPool<kernel_shape=[4], strides=[4]>(x)", ()),
    "pool/global": (_RGB, "GlobalMaxPool(x)", ()),
    "pool/volume": ((1, 3, 17, 33, 35), "AveragePool<kernel_shape=[3,3,3]>(x)", ()),
    "pool/indices": (_ODD, "v, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x); Identity(i)", ()),
    "product/thin": (_BOXES, "MatMul(x, w)", (5, 3)),
    "product/vector": ((1, 999, 301), "MatMul(x, w)", (301, 1)),
    "product/small": ((1, 2000, 3, 3), "MatMul(x, x)", ()),
    "product/dots": (_RGB, 'Einsum<equation="bchw,bchw->bhw">(x, x)', ()),
    "product/double": ((1, 199, 199), "d = Cast<to=11>(x); MatMul(d, d)", ()),
    "product/bytes": ((1, 301, 301), "b = Cast<to=2>(x); MatMulInteger(b, b)", ()),
    "product/recurrence": ((200, 300, 3), "RNN<hidden_size=3>(x, w, w)", (1, 3, 3)),
    "reduce/rows": (_BOXES, "ReduceSum<keepdims=0>(x, last)", ()),
    "reduce/columns": (_BOXES, "ReduceSum(x, second)", ()),
    "reduce/greatest": (_BOXES, "ReduceMax<axes=[2]>(x)", ()),
    "reduce/length": (_RGB, "ReduceL2<axes=[1]>(x)", ()),
    "reduce/argmax": (_ODD, "ArgMax<axis=1>(x)", ()),
    "reduce/running": (_SOUND, "CumSum(x, axis)", ()),
    "normalise/softmax": (_BOXES, "Softmax(x)", ()),
    "normalise/channels": (_ODD, "Softmax<axis=1>(x)", ()),
    "normalise/logarithm": (_BOXES, "LogSoftmax(x)", ()),
    "normalise/layer": (_BOXES, "LayerNormalization(x, w, w)", (5,)),
    "normalise/instance": (_RGB, "InstanceNormalization(x, w, w)", (3,)),
    "normalise/local": (_ODD, "LRN<size=5>(x)", ()),
    "arithmetic/row": (_BOXES, "Mul(x, w)", (5,)),
    "arithmetic/column": (_BOXES, "Div(x, w)", (8400, 1)),
    "arithmetic/greater": (_RGB, "Max(x, w)", (3, 1, 1)),
    "arithmetic/slopes": (_ODD, "PRelu(x, w)", (21, 1, 1)),
    "arithmetic/sine": (_SOUND, "Sin(x)", ()),
    "arithmetic/round": (_RGB, "Round(x)", ()),
    "arithmetic/cast": (_RGB, "Cast<to=6>(x)", ()),
    "arithmetic/tanh": (_RGB, "Tanh(x)", ()),
    "arithmetic/remainder": (_RGB, "Mod<fmod=1>(x, w)", ()),
    "arithmetic/threshold": (_RGB, "Greater(x, w)", ()),
    "arithmetic/logic": (_RGB, "a = Less(x, w) b = Not(a); Or(a, b)", ()),
    "arithmetic/indices": (_RGB, "i = Cast<to=7>(x) j = Mul(i, axis); Add(i, j)", ()),
    "arithmetic/quotient": (_RGB, "i = Cast<to=6>(x) j = Cast<to=6>(axis); Div(i, j)", ()),
    "arithmetic/double": (_RGB, "d = Cast<to=11>(x); Tanh(d)", ()),
    "arithmetic/quantise": (_RGB, "b, s, z = DynamicQuantizeLinear(x); Identity(b)", ()),
    "resize/nearest": (_RGB, "Resize(x, , twice)", ()),
    "resize/linear": (_ODD, 'Resize<mode="linear">(x, , twice)', ()),
    "resize/cubic": (_GREY, 'Resize<mode="cubic">(x, , twice)', ()),
    "move/to-pixels": (_RGB, "Transpose<perm=[0,2,3,1]>(x)", ()),
    "move/to-planes": ((1, 255, 257, 3), "Transpose<perm=[0,3,1,2]>(x)", ()),
    "move/scores": (_SCORES, "Transpose<perm=[0,2,1]>(x)", ()),
    "move/join": (_BOXES, "Concat<axis=2>(x, x)", ()),
    "move/pick": (_BOXES, "Gather<axis=2>(x, some)", ()),
    "move/reflect": (_RGB, 'Pad<mode="reflect">(x, border)', ()),
    "move/to-depth": ((1, 3, 256, 256), "SpaceToDepth<blocksize=2>(x)", ()),
    "move/unique": (_SCORES, "i = Cast<to=7>(x); Unique(i)", ()),
    "move/to-space": ((1, 12, 99, 101), "DepthToSpace<blocksize=2>(x)", ()),
}
_CONSTANTS = """int64[1] last = {-1}, int64[1] second = {1}, int64 axis = {2},
    int64[3] some = {3, 0, 1}, int64[8] border = {0, 0, 3, 3, 0, 0, 3, 3},
    float[4] twice = {1, 1, 2, 2}"""


def _write(name: str, path: Path) -> None:
    import onnx

    shape, nodes, weights = _CASES[name]
    before, _, node = nodes.rpartition(";")
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> case (float{list(shape)} x) => (y) '
        f"<{_CONSTANTS}> {{ {before} y = {node} }}"
    )
    values = np.random.default_rng(1).uniform(0.5, 1, weights).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


def operators(options: Options) -> Table:
    """single operators at awkward shapes, against ONNX Runtime"""
    table = Table("Operators: microseconds on one thread", ["Case", SMALTI, ONNX_RUNTIME, "Ratio"])
    ways: dict[str, Engine] = {
        SMALTI: engines.smalti_engine,
        ONNX_RUNTIME: engines.onnx_runtime_engine,
    }
    for name in options.chosen(_CASES):
        digest = hashlib.sha256(repr((_CASES[name], _CONSTANTS)).encode()).hexdigest()[:12]
        settings = Settings(cached(f"operators/{digest}.onnx", partial(_write, name)))
        x = np.random.default_rng(0).standard_normal(_CASES[name][0], np.float32)
        contestants = [
            Contestant(who, partial(inference_task, engine, settings, x))
            for who, engine in ways.items()
        ]
        results = best_of_each(race(contestants, 1, options.pace(3, 0.05, warm_up_runs=2)))
        ours, theirs = (results[who].median * 1e6 for who in ways)
        table.rows.append([name, ours, theirs, theirs / ours])
    return table
