"""The precision int8: its check on the job's own rows, and the record of that."""

import json
import subprocess

import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
import smalti
from smalti._cluster import PortableJob
from support.checkpoints import photos
from support.graphs import Graph

RECIPE = {"size": 16}


def network(path, delicate=()):
    """Six wide layers. Before a delicate one, a channel that it ignores dwarfs the others."""
    g = Graph()
    x = g.Relu(g.conv(g.input("x", ["n", 3, 16, 16]), 3, 128, 3, 3))
    for index in range(6):
        weights = g.normal(128, 128, 1, 1, scale=0.12)
        if index in delicate:
            x, weights[:, 0] = g.Add(x, np.float32([1e4] + [0] * 127).reshape(-1, 1, 1)), 0
        x = g.Relu(g.Conv(x, weights, name=f"layer{index}"))
    g.nodes[-1].output[0] = "features"
    g.Gemm(g.Flatten(g.GlobalAveragePool("features")), g.normal(128, 10))
    g.nodes[-1].output[0] = "y"
    onnx.save(g.model("y"), path)
    return path


@pytest.fixture
def folder(tmp_path):
    photos(tmp_path / "photos", [(20 + side, 40 - side) for side in range(12)])
    return tmp_path / "photos"


def rows_of(model, dataset, **options):
    batches = smalti.predict_batches(model, dataset, preprocess=RECIPE, **options)
    return np.concatenate([batch["y"] for batch in batches])


def least_cosine(a, b):
    return min((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def int8_layers(model):
    steps = model.profile({"x": np.ones((1, 3, 16, 16), "f")}, runs=1).steps
    return [step.nodes[0] for step in steps if step.kernel.endswith("int8")]


def test_rows_are_near_float32_and_depend_on_nothing_else(folder, tmp_path):
    path, dataset = network(tmp_path / "m.onnx"), smalti.open_dataset(folder)
    model = smalti.load(path, precision="int8")
    assert int8_layers(model) == [f"layer{index}" for index in range(6)]
    rows = rows_of(model, dataset)
    assert 0.999 < least_cosine(rows, rows_of(path, dataset)) < 1 - 1e-6
    shards = [rows_of(path, dataset.shard(i, 5), precision="int8", threads=1) for i in range(5)]
    np.testing.assert_array_equal(np.concatenate(shards), rows)
    x = smalti.Preprocess(RECIPE)([file.read_bytes() for file in sorted(folder.iterdir())])
    assert {bytes(row) for row in model.run({"x": x})["y"]} == {bytes(row) for row in rows}


def test_the_layer_that_does_the_harm_returns_to_float32(folder, tmp_path):
    path, out = network(tmp_path / "m.onnx", delicate=[3]), tmp_path / "out.parquet"
    summary = smalti.predict(path, folder, out, preprocess=RECIPE, precision="int8")
    record = summary.calibration
    assert (record["precision"], record["float_layers"]) == ("int8", ["layer3"])
    assert record["least_cosine"] >= 0.99
    assert summary.calibration_seconds > 0
    table = pq.read_table(out)
    assert json.loads(table.schema.metadata[b"smalti.calibration"]) == record
    rows = np.array(table["y"].to_pylist(), "f")
    assert least_cosine(rows, rows_of(path, folder)) > 0.99

    assert smalti.calibrate(path, folder, preprocess=RECIPE) == record
    model = smalti.load(path, calibration=record)
    assert "layer3" not in int8_layers(model)
    np.testing.assert_array_equal(rows_of(model, folder), rows)
    shard = smalti.open_dataset(folder).shard(11, 12)
    np.testing.assert_array_equal(rows_of(path, shard, precision="int8"), rows[-1:])
    with pytest.raises(smalti.Error, match="precision"):
        smalti.predict(path, folder, out, preprocess=RECIPE, resume=True)


def test_with_no_gain_left_the_command_says_so_and_runs_in_float32(folder, tmp_path):
    path, record = network(tmp_path / "m.onnx", delicate=range(6)), tmp_path / "int8.json"
    (folder / "0.png").write_bytes(b"damaged")

    def run(command, *options):
        words = ["smalti", command, path, folder, "--preprocess", json.dumps(RECIPE), *options]
        return subprocess.run(words, capture_output=True, text=True, check=True)

    assert "all runs in float32" in run("calibrate", "-o", record).stderr
    exact = run("predict").stdout
    for options in [("--precision", "int8"), ("--calibration", record)]:
        done = run("predict", *options)
        assert done.stdout == exact
        assert "all runs in float32" in done.stderr


def test_what_would_mislead_is_refused(folder, tmp_path):
    path = network(tmp_path / "m.onnx")
    record = smalti.calibrate(path, folder, preprocess=RECIPE)
    for options, message in [
        ({"precision": "int4"}, "must be float32 or int8"),
        ({"precision": "bfloat16"}, "bfloat16"),
        ({"precision": "float32", "calibration": record}, "is for int8"),
        ({"calibration": record | {"model": "0"}}, "of another model"),
        ({"calibration": record | {"format_version": 2}}, "newer format"),
        ({"calibration": record | {"float_layers": [1]}}, "float_layers"),
        ({"calibration": tmp_path / "absent.json"}, "absent.json"),
    ]:
        with pytest.raises(smalti.Error, match=message):
            smalti.load(path, **options)
    with pytest.raises(smalti.Error, match="loaded already"):
        rows_of(smalti.load(path), folder, precision="int8")
    with pytest.raises(smalti.Error, match="all workers agree"):
        PortableJob(path, preprocess=RECIPE, precision="int8")


def test_a_clusters_worker_gives_the_jobs_rows(folder, tmp_path):
    import pyarrow as pa

    path, file = network(tmp_path / "m.onnx", delicate=[1]), tmp_path / "int8.json"
    file.write_text(json.dumps(smalti.calibrate(path, folder, preprocess=RECIPE)))
    job = PortableJob(path, preprocess=RECIPE, calibration=file)
    file.unlink()
    row = job._apply(pa.table({"image": [(folder / "0.png").read_bytes()]}), cpus=1)["y"][0]
    np.testing.assert_array_equal(row.values, rows_of(path, folder, precision="int8")[0])
