import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import smalti
from onnx import TensorProto, helper
from support.graphs import Graph, assert_close, oracle

X = {"x": np.ones((1, 100), np.float32)}


def linear():
    g = Graph()
    return g.model(g.MatMul(g.input("x", [1, 100]), g.normal(100, 100)))


def save_external(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    onnx.save(linear(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    proto = onnx.load(folder / "model.onnx", load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("name", ["mnist/mnist-7.onnx", "ultraface/version-RFB-320.onnx"])
def test_pretrained_models_that_list_weights_as_inputs(test_data, name):
    path = test_data / "onnx-models" / name
    model = smalti.load(path, threads=1)
    (image,) = model.inputs
    feeds = {image.name: np.random.default_rng(0).random(image.shape, np.float32)}
    outputs = model.run(feeds)
    assert_close(outputs, oracle(path).run(None, feeds), 1e-4)
    for key, threaded in smalti.load(path, op_threads={"Conv": 0}).run(feeds).items():
        assert threaded.tobytes() == outputs[key].tobytes()


def test_external_data(tmp_path):
    assert_close(smalti.load(save_external(tmp_path)).run(X), oracle(linear()).run(None, X))


def test_model_and_data_may_be_links_into_a_hub_cache(tmp_path):
    save_external(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert_close(
        smalti.load(tmp_path / "snapshot/model.onnx").run(X), oracle(linear()).run(None, X)
    )


@pytest.mark.parametrize(
    "location", ["../secret.bin", "a/../../secret.bin", "{}/secret.bin", "link"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    path = save_external(tmp_path / "model", location.format(tmp_path))
    (path.parent / "weights.bin").rename(tmp_path / "secret.bin")
    (path.parent / "link").symlink_to(tmp_path / "secret.bin")
    with pytest.raises(smalti.InvalidInputError, match="outside the model's folder"):
        smalti.load(path)


def test_external_data_that_is_short_missing_or_out_of_reach(tmp_path):
    path = save_external(tmp_path)
    with pytest.raises(smalti.InvalidInputError, match="must be loaded by its path"):
        smalti.load(path.read_bytes())
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(smalti.InvalidInputError, match="needs 40000 bytes, but has 5"):
        smalti.load(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(smalti.FileError, match=r"cannot open .*weights\.bin"):
        smalti.load(path)


def test_a_file_that_is_rewritten_under_a_model_is_noticed(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(linear(), path)
    prepared, unprepared = smalti.load(path), smalti.load(path)
    prepared.prepare()
    path.write_bytes(b"")
    assert_close(prepared.run(X), oracle(linear()).run(None, X))
    with pytest.raises(smalti.FileError, match="rewritten after it was opened"):
        unprepared.run(X)


def test_a_newer_ir_version_and_unsorted_nodes_load():
    g = Graph()
    proto = g.model(g.Neg(g.Relu(g.input("x", [1, 100]))))
    proto.ir_version = 99
    proto.graph.node.reverse()
    assert_close(smalti.load(proto.SerializeToString()).run(X), [-X["x"]])


def test_constants_in_every_spelling():
    g = Graph()
    typed = [
        helper.make_tensor("t", code, [2], [1, 3])
        for code in (TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT8, TensorProto.UINT64)
    ]
    names = [g.Constant(value=tensor) for tensor in typed]
    names += [g.Constant(value_ints=[1, 3]), g.Constant(value_floats=[1.0, 3.0])]
    outputs = g.load(*names).run({}).values()
    assert [y.tolist() for y in outputs] == [[1, 3]] * 6
    assert " ".join(str(y.dtype) for y in outputs) == "float16 float64 int8 uint64 int64 float32"


def test_all_that_is_lacking_is_listed_at_load():
    g = Graph()
    branch = Graph(prefix="b")
    inner = branch.graph(branch.Det("x"))
    x = g.TfIdfVectorizer(g.input("x", [1, 1]))
    outputs = [
        g.Conv(g.input("wide", [1, 1, 2], np.float64), np.ones((1, 1, 2))),
        g.Relu(x, future=1),
        g.Cast(x, to=onnx.TensorProto.BFLOAT16),
        g.Resize(x, mode="area"),
        g.Fused(x, domain="com.example"),
        g.If(True, then_branch=inner, else_branch=inner),
    ]
    with pytest.raises(smalti.UnsupportedError) as caught:
        g.load(*outputs)
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "Cast with the element type bfloat16",
        "Conv with float64",
        "Relu with the attribute future",
        'Resize with mode="area"',
        "the operator Det",
        "the operator TfIdfVectorizer",
        "the operator com.example.Fused",
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not an ONNX model"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_files_that_are_no_model(tmp_path, contents, message):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(smalti.InvalidInputError, match=f"m.onnx: .*{message}"):
        smalti.load(tmp_path / "m.onnx")


def test_a_cycle_a_huge_tensor_and_deep_nesting_are_refused():
    g = Graph()
    with pytest.raises(smalti.InvalidInputError, match="cycle"):
        g.load(g.Relu("relu0_0"))
    g = Graph()
    with pytest.raises(smalti.LimitError, match="SMALTI_MAX_TENSOR_BYTES"):
        g.load(g.ConstantOfShape([1 << 20, 1 << 20]))

    proto = Graph().model("x")
    graph = proto.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    with pytest.raises(smalti.LimitError, match="SMALTI_MAX_NESTING"):
        smalti.load(proto.SerializeToString())


DAMAGE = """
import random, sys, numpy, smalti
random.seed(0)
contents = sys.stdin.buffer.read()
variants = [contents[:length] for length in range(len(contents) + 1)]
for _ in range(10000):
    variants.append(bytearray(contents))
    variants[-1][random.randrange(len(contents))] = random.choice([0, 1, 2, 3, 5, 8, 127, 255])
refused = 0
for variant in variants:
    try:
        smalti.load(variant).run({"x": numpy.ones((1, 2, 5, 5), "float32")})
    except smalti.Error:
        refused += 1
print(refused, len(variants))
"""


def test_damaged_files_raise_or_run():
    g = Graph()
    x = g.conv(g.Pad(g.input("x", [1, 2, 5, 5]), [0, 0, 1, 1] * 2), 2, 2, 2, 2, strides=[2, 1])
    x = g.MaxPool(g.Concat(g.batch_norm(x, 2), x, axis=1), kernel_shape=[2, 2], pads=[1] * 4)
    x = g.Resize(g.Slice(x, [1], [4], [2]), "", [1.0, 1.0, 2.0, 1.0], mode="linear")
    x = g.Gather(g.Transpose(g.ReduceMean(x, [3]), perm=[0, 2, 1, 3]), [0, -1], axis=1)
    contents = g.model(g.Gemm(g.Reshape(g.Softmax(x), [2, -1]), g.normal(4, 2))).SerializeToString()
    result = subprocess.run(
        [sys.executable, "-c", DAMAGE],
        input=contents,
        # A damaged size can ask for gigabytes, which is allowed but slow.
        env=os.environ | {"SMALTI_MAX_TENSOR_BYTES": "1000000"},
        stdout=subprocess.PIPE,
        check=True,
    )
    refused, tried = map(int, result.stdout.split())
    assert len(contents) <= refused < tried
