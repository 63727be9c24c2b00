"""Building ONNX models in a few lines, and comparing Smalti with ONNX Runtime on them."""

import numpy as np
import onnx
import onnxruntime
import smalti
from onnx import helper, numpy_helper


class Graph:
    """`g.Relu(x)` adds a node. An argument that is not a name becomes a constant."""

    def __init__(self, opset=19, seed=0, prefix=""):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.prefix = prefix
        self.nodes, self.inputs, self.constants, self.functions = [], [], [], []

    def input(self, name, shape, dtype=np.float32):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def normal(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def conv(self, x, channels, filters, *kernel, group=1, bias=True, **attributes):
        depth = channels // group * np.prod(kernel)
        weights = self.normal(filters, channels // group, *kernel, scale=depth**-0.5)
        rest = [self.normal(filters)] if bias else []
        return self.Conv(x, weights, *rest, group=group, **attributes)

    def batch_norm(self, x, channels):
        gamma, beta, mean, spread = self.normal(4, channels)
        return self.BatchNormalization(x, gamma, beta, mean, np.abs(spread) + np.float32(0.5))

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*inputs, outputs=1, name=None, **attributes):
            stem = f"{self.prefix}{op.lower()}{len(self.nodes)}"
            names = [f"{stem}_{index}" for index in range(outputs)]
            inputs = [self.constant(value) for value in inputs]
            self.nodes.append(helper.make_node(op, inputs, names, name or stem, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def graph(self, *outputs):
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, declared, self.constants)

    def model(self, *outputs):
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid(domain, 1) for domain in sorted(domains)]
        opsets.append(helper.make_opsetid("", self.opset))
        graph = self.graph(*outputs)
        return helper.make_model(
            graph, opset_imports=opsets, functions=self.functions, ir_version=10
        )

    def load(self, *outputs, **options):
        return smalti.load(self.model(*outputs).SerializeToString(), **options)


def oracle(model):
    """ONNX Runtime with no optimisation, on a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def assert_close(outputs, expected, tolerance=1e-5):
    """Within `tolerance` of each output's largest magnitude."""
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            bound = tolerance * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=bound)
        else:
            np.testing.assert_array_equal(actual, wanted)


def check(graph, outputs, feeds, **options):
    """Holds the model to ONNX Runtime, and returns it."""
    outputs = [outputs] if isinstance(outputs, str) else outputs
    model = graph.load(*outputs, **options)
    assert_close(model.run(feeds), oracle(graph.model(*outputs)).run(None, feeds))
    return model


def steps_of(model, feeds):
    """The operators of each step, other than copies, joined by +."""
    steps = model.profile(feeds, runs=1).steps
    return ["+".join(step.operators) for step in steps if step.kernel != "copy"]
