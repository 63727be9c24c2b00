"""Products and attention on the device "cuda", in each precision. test_cuda.py runs it."""

import numpy as np
import pytest
import smalti
from support.checkpoints import photos
from support.graphs import Graph, assert_close, oracle
from support.jobs import run

FORMATS = {
    "float32": {"device": "cuda"},
    "tf32": {"device": "cuda+tf32"},
    "float16": {"device": "cuda", "precision": "float16"},
    "bfloat16": {"device": "cuda", "precision": "bfloat16"},
}
# A few units in the last place of each.
TOLERANCES = {"float32": 1e-5, "tf32": 4e-3, "float16": 4e-3, "bfloat16": 3e-2}
in_each_format = pytest.mark.parametrize("name", FORMATS)


def whole(g, *shape):
    """Every format holds these, and float32 their sums, so no result is rounded."""
    return g.random.integers(-4, 5, shape).astype(np.float32)


def operand(g, feeds, *shape):
    """A constant or an input."""
    if g.random.random() < 0.7:
        return whole(g, *shape)
    feeds[name := f"input{len(feeds)}"] = whole(g, *shape)
    return g.input(name, shape)


def assert_agrees(g, y, feeds, name, tolerance=0):
    outputs = g.load(y, **FORMATS[name]).run(feeds)
    assert_close(outputs, oracle(g.model(y)).run(None, feeds), tolerance)


@in_each_format
def test_convolutions_of_whole_numbers_are_exact(name):
    for seed in range(60):
        print("seed", seed)
        g = Graph(seed=seed)
        pick = lambda *choices, g=g: int(g.random.choice(choices))  # noqa: E731
        groups, channels, filters = pick(1, 1, 2, 5), pick(1, 3, 8, 20, 72), pick(1, 3, 16, 70, 132)
        shape = (pick(1, 3), groups * channels, pick(7, 9, 20), pick(7, 13))
        feeds = {"x": whole(g, *shape)}
        y = g.Conv(
            g.input("x", shape),
            operand(g, feeds, groups * filters, channels, pick(1, 2, 3), pick(1, 3)),
            operand(g, feeds, groups * filters),
            group=groups,
            strides=[pick(1, 2), pick(1, 3)],
            dilations=[pick(1, 2), pick(1, 3)],
            pads=[pick(0, 1, 4) for _ in range(4)],
        )
        [sums] = oracle(g.model(y)).run(None, feeds)
        assert_agrees(g, g.Relu(g.Add(y, operand(g, feeds, *sums.shape))), feeds, name)


@in_each_format
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((1, 2050), (2050, 10)),  # cut along the depth
        ((3, 5, 900), (3, 900, 7)),
        ((2, 1, 70, 33), (3, 33, 65)),
        ((4, 0), (0, 5)),
        ((130, 400), (400, 200)),
        ((700, 350), (350, 260)),
    ],
)
def test_products_of_whole_numbers_are_exact(a, b, name):
    for seed in range(2):
        g = Graph(seed=seed)
        feeds = {"x": whole(g, *a), "w": whole(g, *b)}
        y = g.MatMul(g.input("x", a), g.input("w", b) if seed else feeds.pop("w"))
        assert_agrees(g, g.Add(y, whole(g, b[-1])), feeds, name)


@pytest.mark.parametrize("depth", [64, 4608])
def test_float32_is_as_near_to_float64_as_numpys_is(depth):
    g = Graph()
    x, weights = np.abs(g.normal(70, depth)), np.abs(g.normal(depth, 70))  # Errors do not cancel.
    y = g.MatMul(g.input("x", x.shape), weights)
    exact = x.astype(np.float64) @ weights
    error = g.load(y, device="cuda").run({"x": x})[y] / exact - 1
    assert abs(error.mean()) < 2**-23
    assert abs(error).max() < 2**-24 * 2 * depth**0.5


@in_each_format
def test_infinities_and_nans_stay_what_they_are(name):
    g = Graph()
    x = np.float32([[np.inf, 1], [-np.inf, 1], [np.nan, 1], [np.inf, -np.inf], [1, 2]])
    weights = np.float32([[1, -1.3, 0], [2, 0.7, 1]])
    y = g.MatMul(g.input("x", x.shape), weights)
    with np.errstate(invalid="ignore"):
        expected = (x[:, :, None] * weights).sum(1)
    np.testing.assert_allclose(g.load(y, **FORMATS[name]).run({"x": x})[y], expected, atol=0.02)


@in_each_format
@pytest.mark.parametrize(
    ("heads", "queries", "keys", "depth", "width"),
    [
        ((), 1, 1, 1, 1),
        ((2, 3), 70, 130, 64, 64),
        ((2,), 5, 64, 72, 80),
        ((2, 1, 2, 2), 9, 7, 5, 3),
    ],
)
@pytest.mark.parametrize("is_masked", [False, True])
def test_attention_is_one_step(is_masked, heads, queries, keys, depth, width, name):
    g = Graph()
    shapes = {"q": (queries, depth), "k": (depth, keys), "v": (keys, width)}
    feeds = {key: g.normal(*heads, *shape) for key, shape in shapes.items()}
    q, k, v = (g.input(key, value.shape) for key, value in feeds.items())
    if is_masked:
        mask = g.normal(queries, keys)
        mask[0], mask[1:, : keys - 2] = -np.inf, -np.inf  # a whole row, and whole tiles of others
        weights = g.Softmax(g.Add(g.Div(g.MatMul(q, k), depth**0.5), mask))
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    else:
        weights = g.Softmax(g.Mul(g.MatMul(q, k), depth**-0.5))
    y = g.MatMul(weights, v)
    assert_agrees(g, y, feeds, name, TOLERANCES[name])
    steps = g.load(y, **FORMATS[name]).profile(feeds, runs=1).steps
    assert {step.kernel.split()[0] for step in steps} <= {"transfer", "pad", "copy", "attention"}


def small_network():
    """Its values pass through each kind of step that takes 16 bits."""
    g = Graph()
    stem = g.Relu(g.conv(g.input("x", ["n", 3, 16, 16]), 3, 16, 3, 3))
    stem = g.MaxPool(stem, kernel_shape=[2, 2], strides=[2, 2])
    x = g.conv(g.Relu(g.conv(stem, 16, 16, 3, 3, group=16, pads=[1] * 4)), 16, 16, 1, 1)
    x = g.Concat(g.Add(x, stem), g.conv(stem, 16, 8, 1, 1), axis=1)
    x = g.Transpose(g.Reshape(g.conv(x, 24, 32, 1, 1), [0, 32, -1]), perm=[0, 2, 1])
    tokens = g.MatMul(g.LayerNormalization(x, g.normal(32)), g.normal(32, 96, scale=0.1))
    q, k, v = g.Split(tokens, axis=2, num_outputs=3, outputs=3)
    x = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v)
    g.Flatten(g.MatMul(x, g.normal(32, 2)))
    g.nodes[-1].output[0] = "y"
    return g


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_values_stay_in_16_bits_between_steps(name):
    g = small_network()
    feeds = {"x": g.normal(2, 3, 16, 16)}
    assert_agrees(g, "y", feeds, name, TOLERANCES[name])
    kernels = [step.kernel for step in g.load("y", **FORMATS[name]).profile(feeds, runs=1).steps]
    assert kernels.count("pad") == 1
    assert {f"{one} {name}" for one in ("convolution", "depthwise", "product", "attention")} < {
        *kernels
    }


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_job_checks_its_precision_and_the_record_is_for_gpus(name, tmp_path):
    path, folder, record = tmp_path / "m.onnx", tmp_path / "photos", tmp_path / "record.json"
    path.write_bytes(small_network().model("y").SerializeToString())
    photos(folder)

    def rows(**options):
        model = smalti.load(path, device="cuda", **options)
        [batch] = smalti.predict_batches(model, folder, preprocess={"size": 16})
        return batch["y"]

    options = ["--preprocess", '{"size": 16}', "--device", "cuda", "--precision", name]
    assert f"{name}: least cosine" in run("calibrate", path, folder, "-o", record, *options).stderr
    np.testing.assert_array_equal(rows(calibration=record), rows(precision=name))
    assert 0 < np.abs(rows(precision=name) - rows()).max() < 0.1
    with pytest.raises(smalti.InvalidInputError, match='the instructions "cuda"'):
        smalti.load(path, calibration=record)


def test_layers_that_overflow_float16_go_back_to_float32(tmp_path):
    g = Graph()
    x = g.conv(g.input("x", ["n", 3, 16, 16]), 3, 16, 3, 3)
    x = g.Conv(g.Mul(g.Tanh(x), 1e6), g.normal(16, 16, 1, 1, scale=1e-6), name="large")
    y = g.conv(g.Tanh(x), 16, 64, 3, 3)
    photos(tmp_path / "photos")
    model = g.load(y, device="cuda", precision="float16")
    record = smalti.calibrate(model, tmp_path / "photos", preprocess={"size": 16})
    assert record["precision"] == "float16"
    assert "large" in record["float_layers"]
    assert record["least_cosine"] > 0.999
