"""Any value of a model can be listed and asked for."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import smalti
from support.graphs import Graph, assert_close, oracle


@pytest.fixture
def g():
    g = Graph()
    x = g.Relu(g.batch_norm(g.conv(g.input("x", ["n", 3, "side", "side"]), 3, 16, 3, 3), 16))
    features = g.Flatten(g.GlobalAveragePool(x))
    weights = g.Transpose(g.normal(5, 16))
    g.result = g.NonZero(g.Relu(g.MatMul(features, weights)))
    return g


def test_each_value_is_right_though_it_would_be_fused_or_folded_away(g):
    model, feeds = g.load(g.result), {"x": g.normal(2, 3, 6, 6)}
    names = [value.name for value in model.values()]
    assert names == [node.output[0] for node in g.nodes]
    for chosen in [*([name] for name in names), names[::-1]]:
        actual = model.run(feeds, outputs=chosen)
        assert list(actual) == chosen
        assert_close(actual, oracle(g.model(*chosen)).run(None, feeds))
    assert list(model.run(feeds)) == [g.result]


def test_shapes_are_free_where_the_inputs_are_and_absent_where_data_decides(g):
    model = g.load(g.result)
    shapes = {value.name: value.shape for value in model.values()}
    assert shapes["conv0_0"] == ("n", 16, None, None)
    assert shapes["flatten4_0"] == ("n", 16)
    assert shapes["transpose5_0"] == (16, 5)
    assert shapes[g.result] is None
    assert model.values({"x": (4, 3, 9, 9)})[0] == ("conv0_0", np.float32, (4, 16, 7, 7))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["nope"], 'no value "nope".*list of values'),
        ([], "at least one"),
        (["x", "x"], "twice"),
        ([""], "no value"),
    ],
)
def test_a_wrong_choice_is_named(g, outputs, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        g.load(g.result).run({"x": g.normal(1, 3, 4, 4)}, outputs=outputs)


def test_the_command_lists_values(g, tmp_path):
    onnx.save(g.model(g.result), tmp_path / "model.onnx")
    command = [sys.executable, "-m", "smalti", "inspect", tmp_path / "model.onnx", "--values"]
    assert "flatten4_0: float32[n,16]" in subprocess.check_output(command, text=True)
    report = json.loads(subprocess.check_output([*command, "--shape", "x=1x3x8x8", "--json"]))
    assert report["values"][0] == {"name": "conv0_0", "dtype": "float32", "shape": [1, 16, 6, 6]}


def test_other_outputs_and_other_shapes_share_the_packed_weights(tmp_path):
    g = Graph()
    x = g.input("x", ["n", 1024, 1, 1])
    x = g.batch_norm(g.conv(x, 1024, 4096, 1, 1), 4096)
    inner = g.ConvTranspose(x, g.normal(4096, 256, 2, 2), strides=[2, 2])
    onnx.save(g.model(g.Relu(inner)), tmp_path / "model.onnx")
    script = f"""
import numpy as np, smalti
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
def feeds(rows): return {{"x": np.ones((rows, 1024, 1, 1), np.float32)}}
model = smalti.load("model.onnx")
model.run(feeds(1))
before = resident()
for rows in range(1, 6):
    model.run(feeds(rows))
    model.run(feeds(rows), outputs=["{inner}"])
print(resident() - before)
"""
    growth = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert growth < 8 << 20  # Each layer's weights are 16 MB.
