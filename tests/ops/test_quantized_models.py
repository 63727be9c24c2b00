"""A network in each form that ONNX Runtime's quantiser writes."""

import numpy as np
import onnx
import pytest
import smalti
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.graphs import Graph, oracle


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.feeds = iter([{"x": x}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture
def network(tmp_path):
    g = Graph(opset=17)
    x = g.Relu(g.conv(g.input("x", ["n", 3, 12, 12]), 3, 16, 3, 3, pads=[1] * 4))
    y = g.LeakyRelu(g.conv(x, 16, 16, 3, 3, pads=[1] * 4))
    y = g.Add(x, g.Mul(y, g.Sigmoid(g.conv(y, 16, 16, 3, 3, group=16, pads=[1] * 4))))
    pooled = [pool(y, kernel_shape=[2, 2], strides=[2, 2]) for pool in (g.MaxPool, g.AveragePool)]
    y = g.Flatten(g.GlobalAveragePool(g.Concat(*pooled, axis=1)))
    y = g.MatMul(g.Gemm(y, g.normal(24, 32), g.normal(24), transB=1), g.normal(24, 10, scale=0.05))
    model = g.model(g.Softmax(y))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "float.onnx")
    return tmp_path / "float.onnx", g.normal(8, 3, 12, 12)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_each_node_gives_what_onnx_runtime_gives_for_the_same_inputs(network, form, per_channel):
    source, x = network
    path = source.with_name("quantized.onnx")
    # Weights by channel are signed, and with all eight bits ONNX Runtime's sums saturate on AVX2.
    options = {
        "per_channel": per_channel,
        "reduce_range": per_channel,
        "weight_type": QuantType.QUInt8,
    }
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        options |= {"quant_format": QuantFormat[form], "activation_type": QuantType.QUInt8}
        quantization.quantize_static(source, path, Samples(x), **options)

    # One value that rounds the other way changes all that follows, so nodes are compared singly.
    proto, model = onnx.load(path), smalti.load(path)
    values = model.run({"x": x}, outputs=["x", *(value.name for value in model.values())])
    assert any(array.dtype == np.uint8 for array in values.values())
    for node in proto.graph.node:
        g = Graph(opset=17)
        g.nodes, g.constants = [node], [c for c in proto.graph.initializer if c.name in node.input]
        feeds = {name: values[name] for name in node.input if name in values}
        for name, array in feeds.items():
            g.input(name, array.shape, array.dtype)
        results = oracle(g.model(*node.output)).run(None, feeds)
        for name, expected in zip(node.output, results, strict=True):
            error = np.abs(values[name].astype(np.float64) - expected)
            assert values[name].dtype == expected.dtype
            if expected.dtype == np.uint8:
                assert error.max() <= 1, node.op_type
                assert error.mean() < 0.01, node.op_type
            else:
                bound = 1e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
                assert error.max() <= bound, node.op_type
    [final] = model.run({"x": x}).values()
    np.testing.assert_allclose(final, oracle(path).run(None, {"x": x})[0], atol=2 / 255)
