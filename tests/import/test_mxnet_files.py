"""Reading MXNet's symbols and weights, of every generation and in every state of repair."""

import json
import re
import struct
import subprocess

import numpy as np
import onnx.helper
import pytest
import smalti
from support import symbols
from support.graphs import Graph, steps_of
from support.symbols import Symbol, assert_near, classifier, classify, normal, params_file, record

from bench.predict_api import CallError, smalti_library

IMAGES = normal(2, 3, 8, 8)


def assert_classifies(path, **options):
    outputs = smalti.load(path, **options).run({"data": IMAGES})
    assert_near(outputs["prob_output"], classify(classifier().stored, IMAGES)["prob"])


def test_model_describes_itself_and_fuses_like_any_other(tmp_path):
    model = classifier().load(tmp_path)
    assert model.inputs == [("data", np.float32, ("batch", 3, None, None))]
    assert model.outputs == [("prob_output", np.float32, ("batch", 5))]
    assert steps_of(model, {"data": IMAGES})[0] == "Convolution+BatchNorm+Activation"


@pytest.mark.parametrize("version", [0, 1, 2, 3])
@pytest.mark.parametrize("key", ["param", "attr", "attrs"])
def test_each_generation_loads(tmp_path, version, key):
    s = classifier()
    graph = json.loads(s.json())
    for node in graph["nodes"]:
        node[key] = node.pop("attrs")
        if key == "param":
            # The statistics were not inputs, entries were pairs, and notes were kept apart.
            node["inputs"] = [entry[:2] for entry in node["inputs"][:3]]
            node |= {"attr": {"owner": "a", "weight_lr_mult": "2"}, "backward_source_id": -1}
    path = s.save(tmp_path)
    path.write_text(json.dumps(graph))
    (tmp_path / "net-0000.params").write_bytes(s.params(version))
    assert_classifies(path)


def run_one(folder, op, x, *weights, **attributes):
    s = Symbol()
    s.op(op, s.variable("data"), *weights, **attributes)
    [y] = s.load(folder).run({"data": x}).values()
    return y


@pytest.mark.parametrize("text", ["(2,12)", "[2, 12]", "(2L, 12L)", " ( 2, -1, ) ", "2,+12"])
def test_each_spelling_of_a_tuple(tmp_path, text):
    assert run_one(tmp_path, "Reshape", normal(2, 3, 4), shape=text).shape == (2, 12)


def test_empty_shape_beside_target_shape(tmp_path):
    y = run_one(tmp_path, "Reshape", normal(2, 3, 4), shape="()", target_shape="(4,0)")
    assert y.shape == (4, 6)


def test_prelu_runs_along_the_channels_when_the_width_equals_them(tmp_path):
    x, gamma = -np.ones((1, 3, 2, 3), np.float32), np.array([1, 2, 3], np.float32)
    y = run_one(tmp_path, "LeakyReLU", x, gamma, act_type="prelu")
    assert y[0].reshape(3, -1).tolist() == [[-1] * 6, [-2] * 6, [-3] * 6]


def test_same_pooling_which_mxnet_1_9_itself_cannot_run(tmp_path):
    x, window = np.array([[[1, 5, 2, 0, -3]]], np.float32), {"kernel": 3, "stride": 2}
    y = run_one(tmp_path, "Pooling", x, pooling_convention="same", **window)
    assert y.tolist() == [[[5, 2, -3]]]


def test_argmax_over_axis_minus_one_meant_all_axes_in_old_files():
    s = Symbol()
    s.op("argmax", s.variable("data"), axis=-1)
    x = np.array([[0, 1], [5, 2]], np.float32)
    for version, expected in [(b"10901", [1, 0]), (b"904", [2])]:
        [y] = smalti.load(s.json().replace(b"10901", version)).run({"data": x}).values()
        assert y.tolist() == expected


def test_relu6_spelled_as_two_operators_is_one_step(tmp_path):
    s = Symbol()
    x = s.op(
        "Convolution",
        s.variable("data"),
        normal(4, 3, 1, 1) * 9,
        kernel=(1, 1),
        num_filter=4,
        no_bias=1,
    )
    s.op("_minimum_scalar", s.op("_maximum_scalar", x, scalar=0), scalar=6)
    model = s.load(tmp_path)
    [y] = model.run({"data": IMAGES}).values()
    assert (y.min(), y.max(), len(steps_of(model, {"data": IMAGES}))) == (0, 6, 1)


def test_weights_are_found_beside_the_symbol_or_named(tmp_path):
    path = classifier().save(tmp_path)
    (tmp_path / "net-large-0000.params").touch()
    assert_classifies(path)

    (tmp_path / "net-0007.params").touch()
    with pytest.raises(smalti.Error, match=r"from net-0000.params to net-0007.params; name one"):
        smalti.load(path)
    named = (tmp_path / "net-0000.params").rename(tmp_path / "best.bin")
    assert_classifies(path, weights=named)
    assert_classifies(path.read_bytes(), weights=named)

    (tmp_path / "net-0007.params").unlink()
    with pytest.raises(smalti.Error, match=r'"conv_weight" is missing: no net-NNNN.params lies'):
        smalti.load(path)
    with pytest.raises(smalti.Error, match=r"these are an MXNet model's weights"):
        smalti.load(named)


@pytest.mark.parametrize(
    ("rename", "cause"),
    [
        (
            lambda name: name.replace(":", ":resnet0_"),
            "such as .resnet0_bn_beta., .* another graph",
        ),
        (lambda name: "features.0." + name[4:], "save_parameters"),
    ],
)
def test_foreign_weights_name_the_first_that_is_missing_and_the_cause(tmp_path, rename, cause):
    s = classifier()
    s.stored = {rename(name): value for name, value in s.stored.items()}
    message = f'the weight "conv_weight" is missing: .*{cause}'
    with pytest.raises(smalti.InvalidInputError, match=message):
        s.load(tmp_path)
    with pytest.raises(CallError, match=message):
        s.predictor({"data": IMAGES.shape})


def test_surplus_arrays_and_a_stored_batch_are_ignored(tmp_path):
    s = classifier()
    s.stored |= {"arg:fc7_weight": normal(3), "arg:data": normal(1, 3, 8, 8)}
    assert_classifies(s.save(tmp_path))


def test_inner_output_needs_nothing_that_follows_it(tmp_path):
    s = classifier()
    expected = classify(s.stored, IMAGES)
    del s.stored["arg:fc_weight"]
    s.op("Custom", [len(s.nodes) - 1, 0, 0])
    outputs = s.load(tmp_path, outputs=["relu", "conv_output"]).run({"data": IMAGES})
    assert_near(outputs["relu"], expected["relu"])
    assert_near(outputs["conv_output"], expected["conv"])


def test_inner_values_have_mxnets_names(tmp_path):
    outputs = classifier().load(tmp_path).run({"data": IMAGES}, outputs=["bn_output"])
    assert_near(outputs["bn_output"], classify(classifier().stored, IMAGES)["bn"])


def test_all_that_is_lacking_is_listed(tmp_path):
    s = Symbol()
    x = s.op("Dropout", s.op("Custom", s.variable("data")), mode="always")
    x = s.op("Pooling", s.op("Correlation", x), kernel=(2, 2), layout="NHWC")
    s.op("Activation", x, act_type="relu", colour="red")
    with pytest.raises(smalti.UnsupportedError) as raised:
        s.load(tmp_path)
    assert str(raised.value).split("\n  ")[1:] == [
        "Activation with the attribute colour",
        'Dropout with mode="always"',
        'Pooling with layout="NHWC"',
        "the operator Correlation",
        "the operator Custom, which calls Python code",
    ]


def test_onnx_cannot_reach_the_operators_for_mxnet():
    g = Graph()
    g.nodes.append(onnx.helper.make_node("mxnet::SwapAxes", [g.input("x", [2])], ["y"], axes=[0]))
    with pytest.raises(smalti.UnsupportedError, match="mxnet::SwapAxes"):
        g.load("y")


def test_every_truncation_of_the_weights_gives_the_offset():
    contents = params_file([record(normal(2, 3), v) for v in range(4)], ["a", "b", "c", "d"])
    assert len(smalti_library().read_list(contents)) == 4
    for length in range(len(contents)):
        with pytest.raises(CallError, match=r"^at offset \d+: the file is cut short") as raised:
            smalti_library().read_list(contents[:length])
        offset, left = re.search(r"offset (\d+).* (\d+) are left", str(raised.value)).groups()
        assert int(offset) + int(left) == length


def sparse_record(storage, values, shape, *indices):
    head = struct.pack("<Ii", symbols.MAGIC[2], storage)
    head += (
        symbols.shape_bytes(values.shape) + symbols.shape_bytes(shape) + struct.pack("<3i", 1, 0, 0)
    )
    head += b"".join(struct.pack("<i", 6) + symbols.shape_bytes([len(one)]) for one in indices)
    return head + values.tobytes() + b"".join(np.array(one, np.int64).tobytes() for one in indices)


UNUSUAL = [
    (sparse_record(1, np.ones((1, 2), "f4"), (3, 2), [1]), [[0, 0], [1, 1], [0, 0]]),
    (
        sparse_record(2, np.arange(1, 4, dtype="f4"), (3, 2), [0, 1, 1, 3], [1, 0, 1]),
        [[0, 1], [0, 0], [2, 3]],
    ),
    (struct.pack("<Iiiq3i2H", symbols.MAGIC[2], 0, 1, 2, 1, 0, 12, 0x3FC0, 0xC000), [1.5, -2]),
    (struct.pack("<Iii", symbols.MAGIC[2], 0, 0), []),
    (struct.pack("<Iii", symbols.MAGIC[3], 0, -1), []),
    (record(np.array(2.5), 3), 2.5),
    (record(np.array([0.25, -3], "f2")), [0.25, -3]),
    (record(np.array([-7], "i8")), [-7]),
]


def test_sparse_bfloat16_placeholder_and_scalar_arrays():
    arrays = smalti_library().read_list(params_file([contents for contents, _ in UNUSUAL]))
    assert [(key, array.tolist()) for key, array in arrays] == [("", one) for _, one in UNUSUAL]


def test_damaged_arrays_give_an_error_or_an_answer():
    random, refused = np.random.default_rng(0), 0
    original = np.frombuffer(params_file([contents for contents, _ in UNUSUAL]), np.uint8)
    for position in range(len(original)):
        damaged = original.copy()
        # Sizes of a sparse array that are large but within the limit would only be slow.
        damaged[position] = random.choice([0, 1, 2, 3] if position % 4 < 3 else [0, 128, 255])
        try:
            smalti_library().read_list(damaged.tobytes())
        except CallError:
            refused += 1
    assert 0 < refused < len(original)


def test_damaged_symbols_give_an_error_or_an_answer(tmp_path):
    path, random, outcomes = classifier().save(tmp_path), np.random.default_rng(0), set()
    tokens = re.split(r'("[^"]*"|\d+)', path.read_text())
    others = ['"-1"', '"(0,)"', '"99999999999"', '"()"', "[]", "{}", "-1", "40", "null", '"null"']
    for _ in range(1500):
        damaged = list(tokens)
        damaged[random.integers(len(tokens) // 2) * 2 + 1] = random.choice(
            others + tokens[1::2][:60]
        )
        try:
            model = smalti.load("".join(damaged).encode(), weights=tmp_path / "net-0000.params")
            outcomes.add(len(model.run({"data": IMAGES})))
        except smalti.Error as error:
            outcomes.add(type(error))
    assert outcomes >= {1, smalti.InvalidInputError, smalti.UnsupportedError}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"nodes": [', "invalid JSON: .*line 1, column 12"),
        (b'{"size": 224}', 'expected the array "nodes", as in an MXNet symbol'),
        (b'{"nodes": [{"op": "relu", "name": "a", "inputs": [[0, 0]]}]}', "node 0: .*names node 0"),
        (b'{"nodes": [], "heads": []}', "no outputs"),
        (b'{"nodes": [[[]]]}', 'node 0: expected the string "op"'),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
    ids=range(6),
)
def test_malformed_symbol_is_explained(text, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.load(text)


def test_deeply_nested_symbol_is_refused():
    with pytest.raises(smalti.LimitError, match="SMALTI_MAX_NESTING"):
        smalti.load(b'{"nodes": ' + b"[" * 100_000 + b"]" * 100_000 + b"}")


def test_commands_take_a_symbol(tmp_path):
    from PIL import Image

    s = classifier()
    path = s.save(tmp_path)
    weights = (tmp_path / "net-0000.params").rename(tmp_path / "best.params")
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "image.png")

    def command(name, *rest):
        line = ["smalti", name, path, *rest, "--weights", weights]
        return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)

    report = command("inspect", "--json")
    assert (report["format"], report["producer"], report["parameters"]) == (
        "MXNet",
        "MXNet 1.9.1",
        849,
    )
    timing = ["--json", "--shape", "data=1x3x8x8", "--runs", "1"]
    assert command("bench", *timing)["results"][0]["runs"] == 1
    assert ["fc"] in [step["nodes"] for step in command("profile", *timing)["steps"]]
    recipe = json.dumps({"size": [8, 8], "fit": "stretch", "scale": 1, "mean": 128, "std": 128})
    row = command("predict", tmp_path / "image.png", "--preprocess", recipe)
    expected = classify(s.stored, pixels.transpose(2, 0, 1)[np.newaxis] / 128 - 1)["prob"][0]
    assert_near(np.array(row["prob_output"]), expected)
