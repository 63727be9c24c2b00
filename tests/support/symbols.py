"""Writing MXNet's two files in a few lines, with no MXNet."""

import json
import struct

import numpy as np
import smalti

from bench.predict_api import DTYPES, Predictor, smalti_library

MAGIC = {1: 0xF993FAC8, 2: 0xF993FAC9, 3: 0xF993FACA}


def shape_bytes(shape):
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def record(array, version=2):
    if version == 0:
        head = struct.pack(f"<{array.ndim + 1}I", array.ndim, *array.shape)
    else:
        storage = struct.pack("<i", 0) if version > 1 else b""
        head = struct.pack("<I", MAGIC[version]) + storage + shape_bytes(array.shape)
    return head + struct.pack("<3i", 1, 0, DTYPES.index(array.dtype)) + array.tobytes()


def params_file(records, names=()):
    counted = [struct.pack("<Q", len(name.encode())) + name.encode() for name in names]
    header = struct.pack("<3Q", 0x112, 0, len(records))
    return b"".join([header, *records, struct.pack("<Q", len(names)), *counted])


class Symbol:
    """`s.op("relu", x)` adds a node and returns its entry. An array becomes a stored weight."""

    def __init__(self):
        self.nodes, self.stored = [], {}

    def variable(self, name, **attributes):
        return self.op("null", name=name, **attributes)

    def weight(self, name, array, prefix="arg:"):
        self.stored[prefix + name] = array
        return self.variable(name)

    def op(self, op, *inputs, name=None, **attributes):
        name = name or f"node{len(self.nodes)}"
        entries = [
            self.weight(f"{name}_{i}_weight", x, "aux:" if "BatchNorm" in op and i > 2 else "arg:")
            if isinstance(x, np.ndarray)
            else x
            for i, x in enumerate(inputs)
        ]
        texts = {key: str(value) for key, value in attributes.items()}
        self.nodes.append({"op": op, "name": name, "attrs": texts, "inputs": entries})
        return [len(self.nodes) - 1, 0, 0]

    def json(self, *heads):
        graph = {
            "nodes": self.nodes,
            "arg_nodes": [i for i, node in enumerate(self.nodes) if node["op"] == "null"],
            "heads": heads or [[len(self.nodes) - 1, 0, 0]],
            "attrs": {"mxnet_version": ["int", 10901]},
        }
        return json.dumps(graph, indent=1).encode()

    def params(self, version=2):
        return params_file([record(x, version) for x in self.stored.values()], list(self.stored))

    def save(self, folder, *heads):
        (folder / "net-symbol.json").write_bytes(self.json(*heads))
        (folder / "net-0000.params").write_bytes(self.params())
        return folder / "net-symbol.json"

    def load(self, folder, *heads, **options):
        return smalti.load(self.save(folder, *heads), **options)

    def predictor(self, shapes, **options):
        return Predictor.create(smalti_library(), self.json(), self.params(), shapes, **options)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def classifier():
    """A small network for [batch, 3, 8, 8], with batch norm and a label."""
    s = Symbol()
    x = s.variable("data")
    filters = s.weight("conv_weight", normal(4, 3, 3, 3))
    x = s.op("Convolution", x, filters, name="conv", kernel=(3, 3), num_filter=4, no_bias=True)
    gamma, beta, mean, spread = normal(4, 4)
    statistics = [s.weight("bn_gamma", gamma), s.weight("bn_beta", beta)]
    statistics.append(s.weight("bn_moving_mean", mean, "aux:"))
    statistics.append(s.weight("bn_moving_var", np.abs(spread) + 10, "aux:"))
    x = s.op("BatchNorm", x, *statistics, name="bn", fix_gamma=False)
    x = s.op("Activation", x, name="relu", act_type="relu")
    dense = s.weight("fc_weight", normal(5, 144) / 12), s.weight("fc_bias", normal(5))
    x = s.op("FullyConnected", x, *dense, name="fc", num_hidden=5)
    s.op("SoftmaxOutput", x, s.variable("prob_label"), name="prob")
    return s


def classify(stored, x):
    """The classifier's values by node, in NumPy."""
    w = {name[4:]: array.astype(np.float64) for name, array in stored.items()}
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    conv = np.einsum("nchwij,fcij->nfhw", windows, w["conv_weight"])
    scale = w["bn_gamma"] / np.sqrt(w["bn_moving_var"] + 1e-3)
    bn = conv * scale[:, None, None] + (w["bn_beta"] - w["bn_moving_mean"] * scale)[:, None, None]
    relu = np.maximum(bn, 0)
    fc = relu.reshape(len(x), -1) @ w["fc_weight"].T + w["fc_bias"]
    prob = np.exp(fc) / np.exp(fc).sum(1, keepdims=True)
    return {"conv": conv, "bn": bn, "relu": relu, "fc": fc, "prob": prob}


def assert_near(actual, expected, tolerance=1e-5):
    """Within `tolerance` of the largest magnitude, in the same shape."""
    assert actual.shape == expected.shape
    finite = np.abs(expected[np.abs(expected) < 1e30])
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * finite.max(initial=0))
