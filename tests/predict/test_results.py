"""What the job computes, against Pillow and ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from onnx import TensorProto
from onnx.helper import make_node
from support.jobs import (
    CLASSES,
    RECIPE,
    SIDE,
    classifier,
    images,
    predicted,
    report,
    save_model,
    tensors,
    write,
)
from support.pictures import assert_same_bits, upright

SAMPLE = [3, SIDE, SIDE]


def oracle(model, batch):
    session = onnxruntime.InferenceSession(model)
    rows = [session.run(None, {session.get_inputs()[0].name: row[None]}) for row in batch]
    names = [output.name for output in session.get_outputs()]
    return {name: np.concatenate([row[i] for row in rows]) for i, name in enumerate(names)}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_parquet_output(model, dataset, tmp_path):
    summary = smalti.predict(model, dataset, tmp_path / "out.parquet", preprocess=RECIPE)
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.column_names == ["id", "logits", "error"]
    assert (table["id"].to_pylist(), table["error"].null_count) == (list(range(11)), 11)
    assert table["logits"].type == pa.list_(pa.float32())
    assert json.loads(table.schema.field("logits").metadata[b"shape"]) == [CLASSES]
    assert table.schema.metadata[b"smalti.format_version"] == b"1"
    recipe = table.schema.metadata[b"smalti.preprocess"].decode()
    assert smalti.Preprocess(recipe) == smalti.Preprocess(RECIPE)
    assert_close(table["logits"].to_pylist(), oracle(model, tensors(images(11)))["logits"])
    assert (summary.rows, summary.failed, summary.resumed, summary.first_error) == (11, 0, 0, None)
    assert sum(summary.stages.values()) == pytest.approx(summary.threads * summary.seconds, 0.05)
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "in.parquet", "out.parquet"}


def test_work_that_the_system_saw_is_not_called_idle(tmp_path):
    def seconds_on_workers():
        tasks = [
            t for t in Path("/proc/self/task").iterdir() if "worker" in (t / "comm").read_text()
        ]
        times = [(task / "stat").read_text().split()[13:15] for task in tasks]
        return np.array(times, float).sum() / os.sysconf("SC_CLK_TCK")

    model = smalti.load(classifier(tmp_path / "model.onnx", side=128, channels=64))
    dataset = smalti.open_dataset(pa.table({"image": images(30) * 40}))
    before = seconds_on_workers()
    job = smalti.predict(model, dataset, tmp_path / "out.parquet", preprocess='{"size": 128}')
    worked = seconds_on_workers() - before
    assert worked > 0.1
    # A busy machine only widens the gap. The system counts in ticks, and sees spinning as work.
    assert job.stages["idle"] < job.threads * job.seconds - 0.9 * worked + 0.03


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mnist/mnist-7.onnx", {"size": 28, "channels": "gray"}),
        (
            "ultraface/version-RFB-320.onnx",
            {"size": (240, 320), "scale": 1, "mean": 127, "std": 128},
        ),
    ],
)
def test_real_models_on_real_photos(test_data, name, options):
    model, folder = test_data / "onnx-models" / name, test_data / "photos/targets"
    recipe = smalti.Preprocess(fit="stretch", **options)
    batch = predicted(model, folder, preprocess=recipe)
    inputs = recipe([upright((folder / path).read_bytes()) for path in batch["path"]])
    for output, expected in oracle(model, inputs).items():
        assert_close(batch[output], expected)


@pytest.mark.parametrize("rows", [1, 3, 300])
def test_same_bits_for_any_threads_batch_and_budget(tmp_path, rows):
    cells = (images(29) * 11)[:rows]
    cells[1::17] = [b"damaged"] * len(cells[1::17])
    dataset = write(tmp_path / "in.parquet", {"image": cells}, row_group_size=64)
    single = smalti.load(classifier(tmp_path / "one.onnx", batch=1))
    recipe = smalti.Preprocess(RECIPE)
    expected = [
        single.run({"x": recipe(cell)})["logits"][0] if cell != b"damaged" else [np.nan] * CLASSES
        for cell in cells
    ]
    for batch in ["n", None, 1, 4, 7]:
        model = smalti.load(classifier(tmp_path / f"{batch}.onnx", batch))
        for options in [{"threads": 1}, {"threads": 2}, {"threads": 64}, {"memory_budget": 1}]:
            logits = predicted(model, dataset, **options)["logits"]
            assert_same_bits(np.asarray(logits), np.float32(expected), (batch, options))


def test_top_k(model, dataset):
    logits = predicted(model, dataset)["logits"]
    order = np.argsort(-logits)[:, :3]
    labels = np.array([f"class {i}" for i in range(CLASSES)])
    raw = predicted(model, dataset, top_k=3, labels=labels.tolist())
    assert list(raw) == ["id", "top_indices", "top_scores", "top_labels", "error"]
    assert_same_bits(raw["top_indices"], order)
    assert_same_bits(raw["top_scores"], np.take_along_axis(logits, order, 1))
    assert raw["top_labels"].tolist() == labels[order].tolist()

    softmax = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    scores = predicted(model, dataset, top_k=3, softmax=True)["top_scores"]
    np.testing.assert_allclose(scores, np.take_along_axis(softmax, order, 1), rtol=1e-6)
    assert predicted(model, dataset, top_k=99)["top_indices"].shape == (11, CLASSES)


def test_top_k_puts_ties_in_order_and_nan_last(dataset, tmp_path):
    nodes = [make_node("Flatten", ["x"], ["f"]), make_node("Gemm", ["f", "w", "b"], ["y"])]
    weights = {
        "w": np.zeros((np.prod(SAMPLE), 5), "f"),
        "b": np.float32([np.nan, 1, 2, 1, -np.inf]),
    }
    model = save_model(tmp_path / "m.onnx", nodes, ["n", *SAMPLE], {"y": ["a", "b"]}, weights)
    assert predicted(model, dataset, top_k=5)["top_indices"][0].tolist() == [2, 1, 3, 4, 0]


@pytest.mark.parametrize(
    "spell",
    [
        lambda lines: "\n".join(lines),
        lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n\r\n",
        lambda lines: " \r".join(lines) + "\n \n",
    ],
)
def test_labels_files(model, dataset, tmp_path, spell):
    labels = ["tench, Tinca", "", *[f"é{i}" for i in range(CLASSES - 2)]]
    (tmp_path / "labels.txt").write_bytes(spell(labels).encode())
    batch = predicted(model, dataset, top_k=CLASSES, labels=tmp_path / "labels.txt")
    assert batch["top_labels"].tolist() == np.array(labels)[batch["top_indices"]].tolist()


@pytest.mark.parametrize("line", ["{0}: '{1}',", '"{1}"', "{0},{1}", "{1};{0}", "{0}\t{1}"])
def test_labels_with_punctuation_are_refused(model, dataset, tmp_path, line):
    path = tmp_path / "labels.txt"
    path.write_text("\n".join(line.format(n, f"name {n}x") for n in range(CLASSES)))
    with pytest.raises(smalti.InvalidInputError, match="line 1: expected a bare name"):
        predicted(model, dataset, top_k=1, labels=path)


def test_labels_as_json(model, dataset, tmp_path):
    names, path = [f'"{n}", or so' for n in range(CLASSES)], tmp_path / "labels.json"
    by_number = dict(reversed(list(enumerate(names))))
    for content in (names, by_number, {"id2label": by_number}):
        path.write_text(json.dumps(content, indent=1))
        batch = predicted(model, dataset, top_k=3, labels=path)
        assert batch["top_labels"].tolist() == np.array(names)[batch["top_indices"]].tolist()


@pytest.mark.parametrize("batch", ["n", 4])
@pytest.mark.parametrize("op", ["ReduceMax", "Softmax", "DynamicQuantizeLinear"])
def test_rows_of_a_model_that_mixes_them_do_not_depend_on_their_neighbours(tmp_path, op, batch):
    nodes = {
        "ReduceMax": [make_node(op, ["x"], ["m"]), make_node("Div", ["x", "m"], ["y"])],
        "Softmax": [make_node(op, ["x"], ["y"], axis=0)],
        "DynamicQuantizeLinear": [
            make_node(op, ["x"], ["q", "s", "z"]),
            make_node("DequantizeLinear", ["q", "s", "z"], ["y"]),
        ],
    }[op]
    model = save_model(tmp_path / "m.onnx", nodes, [batch, *SAMPLE], {"y": [batch, *SAMPLE]})
    dataset = smalti.open_dataset(pa.table({"image": images(9)}))
    alone = [predicted(model, dataset.shard(row, 9))["y"][0] for row in range(9)]
    assert_same_bits(predicted(model, dataset)["y"], alone)


@pytest.mark.parametrize("declared", [["n", 3, 2, 2], ["n", "n", "n", "n"], [1, 192]])
def test_stored_shape_is_the_real_one_whatever_the_model_declares(dataset, tmp_path, declared):
    nodes = [make_node("Relu", ["x"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, ["n", *SAMPLE], {"y": declared})
    smalti.predict(model, dataset, tmp_path / "out.parquet", preprocess=RECIPE)
    rows = smalti.open_dataset(tmp_path / "out.parquet").rows()
    # Axes that are declared free stay so, and each row then has its shape beside it.
    assert {tuple(row.get("y_shape", row["y"].shape)) for row in rows} == {tuple(SAMPLE)}


def test_outputs_of_other_types_and_free_shapes(dataset, tmp_path):
    nodes = [
        make_node("Greater", ["x", "level"], ["bright"]),
        make_node("NonZero", ["bright"], ["where"]),
        make_node("Relu", ["x"], ["free"]),
        make_node("ReduceMax", ["x"], ["peak"], keepdims=0),
    ]
    outputs = {
        "bright": (TensorProto.BOOL, [1, *SAMPLE]),
        "where": (TensorProto.INT64, [4, "found"]),
        "free": [1, 3, "h", "w"],
        "peak": [],
    }
    weights = {"level": np.float32(0.7)}
    model = save_model(tmp_path / "m.onnx", nodes, [1, 3, "h", "w"], outputs, weights)
    batch, inputs = predicted(model, dataset), tensors(images(11))
    assert_same_bits(batch["bright"], inputs > 0.7)
    assert_same_bits(batch["peak"], inputs.max((1, 2, 3)))
    for row, sample in enumerate(inputs):
        assert_same_bits(batch["where"][row], np.nonzero(sample[None] > 0.7))
        assert_same_bits(batch["free"][row], sample)
    assert list(predicted(model, dataset, outputs=["peak"], keep=[])) == ["peak", "error"]
    with pytest.raises(smalti.InvalidInputError, match="needs one output"):
        predicted(model, dataset, top_k=1)
    with pytest.raises(smalti.InvalidInputError, match="one score for each class"):
        predicted(model, dataset, top_k=1, outputs=["bright"])


def test_model_without_a_batch_axis(dataset, tmp_path):
    model = save_model(
        tmp_path / "m.onnx", [make_node("Relu", ["x"], ["y"])], SAMPLE, {"y": SAMPLE}
    )
    assert_same_bits(predicted(model, dataset)["y"], tensors(images(11)))


def test_geometry(model, dataset):
    recipe = smalti.Preprocess(size=SIDE, fit="letterbox")
    batch = predicted(model, dataset, preprocess=recipe, geometry=True)
    columns = [batch[f"geometry_{name}"] for name in smalti.Geometry._fields]
    assert list(zip(*columns, strict=True)) == recipe.with_geometry(images(11))[1]
    assert batch["geometry_width"].tolist() == [upright(file).width for file in images(11)]


def test_failed_rows_stay_aligned(model, tmp_path):
    files = images(4)
    cells = [files[0], files[1], None, files[1][:200], b"", files[3]]
    dataset = write(tmp_path / "in.parquet", {"id": range(6), "image": cells}, row_group_size=2)
    summary = smalti.predict(model, dataset, tmp_path / "out.parquet", preprocess=RECIPE)
    assert summary.failed == 3
    assert summary.first_error == f'{dataset}, row 2, column "image": the image is null'
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert [row["id"] for row in rows if row["error"] and row["logits"] is None] == [2, 3, 4]
    assert_close(rows[5]["logits"], oracle(model, tensors(files[3:]))["logits"][0])
    assert predicted(model, dataset)["logits"].mask.all(1).tolist() == [0, 0, 1, 1, 1, 0]

    with pytest.raises(smalti.InvalidInputError, match="row 2"):
        smalti.predict(model, dataset, tmp_path / "no.csv", preprocess=RECIPE, on_error="fail")
    assert list(tmp_path.glob("no.*")) == []


def test_empty_dataset(model, tmp_path):
    dataset = write(tmp_path / "in.parquet", {"image": pa.array([], pa.binary())})
    assert smalti.predict(model, dataset, tmp_path / "out.parquet", preprocess=RECIPE).rows == 0
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"logits": [], "error": []}
    assert list(smalti.predict_batches(model, dataset, preprocess=RECIPE)) == []


def test_batches_have_the_size_asked_for(model, dataset):
    batches = list(smalti.predict_batches(model, dataset, preprocess=RECIPE, batch_size=5))
    assert [batch["id"].tolist() for batch in batches] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10]]
    assert batches[0]["logits"].flags.writeable


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preprocess": "imagenet"}, r"float32\[n,3,8,8\].*float32\[3,224,224\]"),
        ({"preprocess": '{"size": 8, "dtype": "uint8"}'}, r"uint8\[3,8,8\]"),
        ({"top_k": 1, "labels": ["a", "b"]}, "10 classes, but there are 2 labels"),
        ({"top_k": 0}, "1 or more"),
        ({"softmax": True}, "need top_k"),
        ({"keep": ["idx"]}, 'no column "idx".*id, image'),
        ({"keep": ["id", "id"]}, 'two columns named "id"'),
        ({"outputs": ["scores"]}, 'no value "scores".*logits'),
        ({"on_error": "skip"}, "record"),
        ({"threads": -1}, "threads"),
        ({"memory_budget": 0}, "budget"),
    ],
)
def test_refused_before_work(model, dataset, tmp_path, options, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.predict(model, dataset, tmp_path / "out.csv", **{"preprocess": RECIPE} | options)
    assert list(tmp_path.glob("out*")) == []


@pytest.mark.parametrize("name", ["error", "logits"])
def test_clash_of_names_is_refused(model, tmp_path, name):
    dataset = write(tmp_path / "in.parquet", {name: [1], "image": images(1)})
    with pytest.raises(smalti.InvalidInputError, match=f'two columns named "{name}"'):
        smalti.predict_batches(model, dataset, preprocess=RECIPE)


def test_the_summary_names_a_memory_budget_that_holds_threads_back(tmp_path, monkeypatch):
    monkeypatch.setenv("SMALTI_THREADS", "4")
    model = classifier(tmp_path / "model.onnx", side=128, channels=64)
    dataset = write(tmp_path / "in.parquet", {"image": images(20) * 20})
    job = ["profile", model, dataset, "--preprocess", '{"size": 128}']
    assert report(*job, "--memory-budget", 1)["bottleneck"] == "memory budget"
    assert report(*job)["bottleneck"] != "memory budget"
