"""Columns of numbers as inputs, and inner values as outputs."""

import json

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support import jobs
from support.graphs import Graph, oracle

TOKENS = [[1, 2, 3], [4], None, [5, 6, 7, 8, 9], [99], [2, 1 << 40]]


def saved(g, path, *outputs):
    onnx.save(g.model(*outputs), path)
    return path


@pytest.fixture
def text(tmp_path):
    """A model of two inputs whose output is as long as a row, and rows of which some are bad."""
    g = Graph()
    vectors = g.Gather(g.normal(10, 4), g.input("ids", ["n", "length"], np.int32))
    g.y = g.Mul(vectors, g.Unsqueeze(g.input("weight", ["n"]), [1, 2]))
    columns = {"ids": TOKENS, "w": [0.5 * i for i in range(len(TOKENS))]}
    return g, saved(g, tmp_path / "text.onnx", g.y), jobs.write(tmp_path / "text.parquet", columns)


def test_rows_of_varying_length_give_results_of_varying_length(text, tmp_path):
    g, model, dataset = text
    out = tmp_path / "out.parquet"
    summary = jobs.report("predict", model, dataset, "--inputs", "weight=w", "-o", out)
    table = pq.read_table(out)
    assert json.loads(table.schema.field(g.y).metadata[b"shape"]) == [-1, 4]
    session = oracle(g.model(g.y))
    for row in (0, 1, 3):
        feeds = {"ids": np.int32([TOKENS[row]]), "weight": np.float32([0.5 * row])}
        np.testing.assert_array_equal(table[g.y][row].as_py(), session.run(None, feeds)[0].ravel())
    errors = table["error"].to_pylist()
    assert errors[2] == 'column "ids": the value is null'
    assert "index 99 is out of range" in errors[4]
    assert errors[5] == f'column "ids": {1 << 40} does not fit in int32'
    assert summary["failed"] == 3
    assert summary["first_error"].endswith('row 2, column "ids": the value is null')

    batch = jobs.predicted(model, dataset, preprocess=None, inputs={"weight": "w"})
    assert [None if y is None else y.shape for y in batch[g.y]][:4] == [
        (3, 4),
        (1, 4),
        None,
        (5, 4),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'preprocess= is required to make "weight"'),
        ({"inputs": {"weights": "w"}}, 'no input "weights"'),
        ({"inputs": {"weight": "v"}}, 'no column "v"'),
        (
            {"inputs": {"weight": "w", "ids": "w"}},
            r'"ids" is int32\[n,length\], but each row of column "w"',
        ),
        ({"inputs": {"weight": "w"}, "geometry": True}, "need a recipe"),
    ],
)
def test_columns_that_do_not_fit_are_refused_before_work(text, options, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.predict_batches(*text[1:], **options)


@pytest.mark.parametrize("batch", ["n", 1, 3])
def test_images_go_beside_flat_and_shaped_tensors_at_any_batch_size(tmp_path, batch):
    g = Graph()
    side = jobs.SIDE
    mask, image = g.input("mask", [batch, 1, side, side]), g.input("x", [batch, 3, side, side])
    y = g.Add(g.Mul(image, mask), g.input("shift", [batch, 3, 1, 1]))
    files, masks, shifts = jobs.images(7), g.normal(7, 1, side, side), g.normal(7, 3, 1, 1)
    columns = {
        "photo": files,
        "mask": pa.FixedShapeTensorArray.from_numpy_ndarray(masks),
        "shift": shifts.reshape(7, 3).tolist(),
    }
    dataset = jobs.write(tmp_path / "in.parquet", columns)
    result = jobs.predicted(saved(g, tmp_path / "m.onnx", y), dataset)
    np.testing.assert_allclose(np.stack(result[y]), jobs.tensors(files) * masks + shifts, atol=1e-6)


def test_a_classifier_gives_embeddings(tmp_path):
    model, files = jobs.classifier(tmp_path / "m.onnx"), jobs.images(5)
    dataset = jobs.write(tmp_path / "in.parquet", {"image": files})
    proto = onnx.load(model)
    proto.graph.output.append(onnx.ValueInfoProto(name="f"))
    logits, embeddings = oracle(proto).run(None, {"x": np.ascontiguousarray(jobs.tensors(files))})
    batch = jobs.predicted(model, dataset, outputs=["f", "logits"])
    np.testing.assert_allclose(batch["f"], embeddings, atol=1e-5, strict=True)
    np.testing.assert_allclose(batch["logits"], logits, atol=1e-5, strict=True)

    # What the embedding does not need may be something that Smalti lacks.
    proto.graph.node[-1].op_type = "Unheard"
    onnx.save(proto, tmp_path / "odd.onnx")
    done = jobs.run(
        "predict", tmp_path / "odd.onnx", dataset, "--preprocess", jobs.RECIPE, "--outputs", "f"
    )
    assert [json.loads(line)["f"] for line in done.stdout.splitlines()] == pytest.approx(batch["f"])
