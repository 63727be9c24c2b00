"""What each task makes of a model's outputs, and how that is written."""

import csv
import io
import json
import os
import pty
import subprocess

import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from support.checkpoints import photos, save_checkpoint, tiny_vit
from support.jobs import COMMAND, run
from support.pictures import encode, picture

CONFIG, WEIGHTS = tiny_vit()
STRETCH = {"size": 8, "fit": "stretch"}


@pytest.fixture
def job(tmp_path):
    """A classifier, and three photos before a damaged one."""
    photos(tmp_path / "photos")
    (tmp_path / "photos/3.png").write_bytes(b"damaged")
    return save_checkpoint(tmp_path / "model", CONFIG, WEIGHTS), tmp_path / "photos"


def raw(job, output):
    [batch] = smalti.predict_batches(*job, task="raw", limit=3)
    return batch[output]


def giving(path, inputs="", **outputs):
    """A model with these outputs for any image of 8 by 8 pixels."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[1, 3, 8, 8] pixel_values {inputs}) => (float[1] zero) {{
            sum = ReduceSum<keepdims = 0>(pixel_values)
            zero = Sub(sum, sum)
        }}""")
    graph = model.graph
    del graph.output[:]
    for name, values in outputs.items():
        tensor = onnx.numpy_helper.from_array(values[None], f"{name}_values")
        graph.initializer.append(tensor)
        graph.node.append(onnx.helper.make_node("CastLike", ["zero", tensor.name], [f"{name}_0"]))
        graph.node.append(onnx.helper.make_node("Add", [tensor.name, f"{name}_0"], [name]))
        graph.output.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    onnx.save(model, path / "given.onnx")
    return path / "given.onnx"


def answer(model, size=(80, 40), preprocess=STRETCH, **options):
    return smalti.Predictor(model, preprocess=preprocess, **options)(encode(picture(*size), "PNG"))


@pytest.mark.parametrize(
    ("problem", "score"),
    [
        (None, lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)),
        ("multi_label_classification", lambda x: 1 / (1 + np.exp(-x))),
        ("regression", lambda x: x),
    ],
)
def test_classify_scores_as_the_config_says(job, problem, score):
    save_checkpoint(job[0], CONFIG | {"problem_type": problem}, WEIGHTS)
    [batch] = smalti.predict_batches(*job, limit=3)
    expected = score(raw(job, "logits"))
    np.testing.assert_array_equal(batch["top_indices"], np.argsort(-expected))
    np.testing.assert_allclose(batch["top_scores"], -np.sort(-expected), rtol=1e-5)


def test_probabilities_are_not_made_twice(tmp_path):
    model = onnx.load(giving(tmp_path, logits=np.log(np.float32([0.1, 0.7, 0.2]))))
    model.graph.node.append(onnx.helper.make_node("Softmax", ["logits"], ["p"]))
    model.graph.output[0].name = "p"
    onnx.save(model, tmp_path / "soft.onnx")
    for name in ("given.onnx", "soft.onnx"):
        assert answer(tmp_path / name, task="classify")["top_scores"] == pytest.approx(
            [0.7, 0.2, 0.1]
        )


def test_embeddings_are_unit_vectors_of_a_fixed_size_with_nulls_for_bad_rows(job, tmp_path):
    smalti.predict(*job, tmp_path / "out.parquet", task="embed")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["embedding"].type.list_size == 4
    assert table.schema.metadata[b"smalti.task"] == b"embed"
    *vectors, bad = table["embedding"].to_pylist()
    expected = raw(job, "embedding")
    np.testing.assert_allclose(vectors, expected / np.linalg.norm(expected, axis=1)[:, None], 1e-6)
    assert bad is None
    [batch] = smalti.predict_batches(*job, task="embed")
    assert batch["embedding"].tolist() == [*vectors, [None] * 4]


@pytest.mark.parametrize("task", ["classify", "embed", "raw"])
def test_predictor_gives_the_jobs_very_rows(job, task, tmp_path):
    smalti.predict(*job, tmp_path / "out.parquet", task=task, keep=[])
    predictor = smalti.Predictor(job[0], task=task)
    rows = [predictor(path.read_bytes()) for path in sorted(job[1].iterdir())]
    assert rows == pq.read_table(tmp_path / "out.parquet").to_pylist()


def test_csv_has_plain_cells(job, tmp_path):
    run("predict", *job, "-o", tmp_path / "out.csv", "--top-k", 3)
    with (tmp_path / "out.csv").open() as file:
        first, *_, bad = csv.DictReader(file)
    assert {first[f"top_label_{rank}"] for rank in (1, 2, 3)} == {"ant", "'=bee", "cat, house"}
    assert sum(float(first[f"top_score_{rank}"]) for rank in (1, 2, 3)) == pytest.approx(1)
    assert (bad["top_label_1"], bad["top_score_1"], bool(bad["error"])) == ("", "", True)


def test_a_terminal_gets_words_and_a_pipe_gets_json(job):
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "predict", *job, "--top-k", "1"], stdout=theirs, check=True)
    lines = os.read(ours, 10_000).decode().splitlines()
    os.close(ours)
    os.close(theirs)
    row = json.loads(run("predict", *job, "--limit", 1).stdout)
    assert lines[:2] == ["0.png", f"    {row['top_labels'][0]} {row['top_scores'][0]:.3f}"]
    assert lines[-1].startswith("    failed: expected an image")


def test_options_change_the_cards_recipe(job, tmp_path):
    run("predict", *job, "-o", tmp_path / "out.parquet", "--preprocess", '{"filter": "box"}')
    stored = pq.read_schema(tmp_path / "out.parquet").metadata[b"smalti.preprocess"].decode()
    assert smalti.Preprocess(stored) == smalti.Preprocess(job[0], filter="box")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "count"}, "must be classify, embed"),
        ({"task": "detect"}, "cannot detect"),
        ({"task": "segment"}, "segment needs float32 scores"),
        ({"task": "zero-shot"}, "needs classes="),
        ({"task": "embed", "top_k": 2}, "which the task embed does not"),
        ({"classes": ["a", "b"]}, "a checkpoint that reads text"),
        ({"threshold": 0.5}, "applies to detect"),
        ({"labels": ["a"]}, "3 classes, but there are 1 labels"),
        ({"limit": 0}, "1 row or more"),
    ],
)
def test_options_that_do_not_fit_are_refused(job, options, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.predict_batches(*job, **options)


def test_anchors_are_thinned_and_mapped_out_of_the_letterbox(tmp_path):
    # Each has a centre, a size and two classes' scores. The picture fills rows 2 to 6.
    anchors = np.zeros((9, 6), np.float32)
    anchors[:4] = [
        [2, 4, 2, 2, 0.6, 0.1],
        [2.1, 4, 2, 2, 0.9, 0.1],
        [2, 4, 2, 2, 0.1, 0.5],
        [7, 3, 4, 4, 0.3, 0.2],
    ]
    model = giving(tmp_path, ", int64[1, 3] unused", head=anchors.T)
    options = {"task": "detect", "preprocess": {"size": 8, "fit": "letterbox"}}
    row = answer(model, labels=["ant", "bee"], **options)
    assert row["class_labels"] == ["ant", "bee", "ant"]
    assert row["scores"] == pytest.approx([0.9, 0.5, 0.3])
    expected = [[11, 10, 31, 30], [10, 10, 30, 30], [50, 0, 80, 30]]
    np.testing.assert_allclose(row["boxes"], expected, atol=1e-4)
    assert answer(model, threshold=0.95, **options)["boxes"] == []
    photos(tmp_path / "photos")
    for threshold, count in [(0.55, 1), (0.95, 0)]:
        [batch] = smalti.predict_batches(model, tmp_path / "photos", threshold=threshold, **options)
        assert [boxes.shape for boxes in batch["boxes"]] == [(count, 4)] * 3
    with pytest.raises(smalti.InvalidInputError, match="the whole image"):
        answer(model, task="detect", preprocess={"size": 8})


def test_ultralytics_metadata_names_the_classes_and_marks_final_boxes(tmp_path):
    path = giving(tmp_path, "", head=np.float32([[1, 3, 3, 5, 0.6, 1], [0, 0, 1, 1, 0.1, 0]]))
    options = {"task": "detect", "preprocess": {"preset": "yolo", "size": 8}}
    with pytest.raises(smalti.UnsupportedError, match="anchors"):
        answer(path, **options)
    model = onnx.load(path)
    names = str({0: "ant, red", 1: "bee's nest"})
    onnx.helper.set_model_props(model, {"task": "detect", "end2end": "True", "names": names})
    onnx.save(model, path)
    row = answer(path, **options)
    assert row["class_labels"] == ["bee's nest"]
    np.testing.assert_allclose(row["boxes"], [[10, 10, 30, 30]], atol=1e-4)


def test_a_bare_detr_gets_a_mask_of_ones(tmp_path):
    logits = np.float32([[0, 3, 0], [0, 0, 3]])
    path = giving(
        tmp_path, ", int64[1, h, w] pixel_mask", logits=logits, pred_boxes=np.full((2, 4), 0.5, "f")
    )
    model = onnx.load(path)
    model.graph.node[1].CopyFrom(onnx.helper.make_node("Sub", ["count", "pixels"], ["zero"]))
    model.graph.node[0].CopyFrom(
        onnx.helper.make_node("ReduceSum", ["pixel_mask"], ["count"], keepdims=0)
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(64), "pixels"))
    onnx.save(model, path)
    row = answer(path, task="detect")
    assert (row["boxes"], row["class_indices"]) == ([[20, 10, 60, 30]], [1])


def test_a_map_of_classes_becomes_a_mask_of_the_originals_size(tmp_path):
    classes = np.arange(16).reshape(4, 4)
    mask = Image.open(io.BytesIO(answer(giving(tmp_path, map=classes), task="segment")["mask"]))
    np.testing.assert_array_equal(mask, classes.repeat(10, 0).repeat(20, 1))


@pytest.mark.heavy
@pytest.mark.parametrize("classes", [5, 300])
@pytest.mark.parametrize("size", [(83, 41), (5, 3)])
def test_masks_equal_those_of_resized_scores(classes, size, tmp_path):
    import torch

    scores = np.random.default_rng(0).standard_normal((classes, 6, 7), np.float32)
    row = answer(giving(tmp_path, logits=scores), size, task="segment")
    resized = torch.nn.functional.interpolate(
        torch.tensor(scores)[None], size[::-1], mode="bilinear"
    )
    np.testing.assert_array_equal(Image.open(io.BytesIO(row["mask"])), resized[0].argmax(0))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "shape"),
    [("classify", [7]), ("embed", [7]), ("detect", [6, 9]), ("segment", [3, 4, 4])],
)
def test_pandas_and_a_clusters_workers_get_the_jobs_rows(task, shape, job, tmp_path):
    import pandas as pd
    import pyarrow as pa
    from pyspark.sql.pandas.types import from_arrow_schema
    from smalti.spark import Predictor

    model = giving(tmp_path, y=np.random.default_rng(0).random(shape, "f"))
    options = {"task": task, "preprocess": STRETCH, "keep": []}
    smalti.predict(model, job[1], tmp_path / "out.parquet", **options)
    expected = pq.read_table(tmp_path / "out.parquet").drop_columns("error")
    assert list(pd.read_parquet(tmp_path / "out.parquet").iloc[:, 0].isna()) == [0, 0, 0, 1]
    cells = pa.record_batch({"image": [file.read_bytes() for file in sorted(job[1].iterdir())]})
    [rows] = Predictor(model, **options)([cells])
    assert rows.drop_columns("error").to_pylist() == expected.to_pylist()
    assert len(from_arrow_schema(rows.schema)) == rows.num_columns
