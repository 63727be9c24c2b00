"""int8 and bfloat16: their check on the job's own rows, and the record of that."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
import smalti
from smalti._cluster import PortableJob
from support.checkpoints import photos
from support.graphs import Graph

from bench.models import WORKLOADS, onnx_file
from bench.workload import INPUT

RECIPE = {"size": 16}
WIDTH = 384
FLAGS = Path("/proc/cpuinfo").read_text().split()


def network(path, delicate=(), outlier=(), shift=0):
    """Six wide layers. Before each that is named, what it ignores dwarfs what it needs.

    A delicate one ignores an offset of all channels. The other kind ignores one whole channel,
    which harms int8 but not bfloat16. All scores share a term of the size `shift`.
    """
    g = Graph()
    x = g.Relu(g.conv(g.input("x", ["n", 3, 16, 16]), 3, WIDTH, 3, 3))
    for index in range(6):
        weights = g.normal(WIDTH, WIDTH, 1, 1, scale=0.07)
        if index in delicate:
            x, weights = g.Add(x, np.float32(1e3)), weights - weights.mean(1, keepdims=True)
        if index in outlier:
            x, weights[:, 0] = g.Add(x, np.float32([1e4] + [0] * (WIDTH - 1))[:, None, None]), 0
        x = g.Relu(g.Conv(x, weights, name=f"layer{index}"))
    g.nodes[-1].output[0] = "features"
    pooled = g.Flatten(g.GlobalAveragePool("features"))
    scores = g.Gemm(pooled, g.normal(WIDTH, 10))
    if shift:
        g.Add(scores, g.Gemm(pooled, g.normal(WIDTH, 1, scale=shift)))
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


def command(name, path, folder, *options, without=""):
    words = ["smalti", name, path, folder, "--preprocess", json.dumps(RECIPE), *options]
    environment = os.environ | {"SMALTI_DISABLE": without}
    return subprocess.run(words, capture_output=True, text=True, env=environment, check=False)


def int8_layers(model):
    steps = model.profile({"x": np.ones((1, 3, 16, 16), "f")}, runs=1).steps
    return [step.nodes[0] for step in steps if step.kernel.endswith("int8")]


def test_rows_are_near_float32_and_depend_on_nothing_else(folder, tmp_path):
    path, dataset = network(tmp_path / "m.onnx"), smalti.open_dataset(folder)
    model = smalti.load(path, calibration=smalti.calibrate(path, dataset, preprocess=RECIPE))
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


def test_a_shift_of_all_scores_counts_unless_a_softmax_cancels_it(folder, tmp_path):
    path = network(tmp_path / "m.onnx", shift=1e3)
    for reading in [{}, {"top_k": 3}]:
        assert smalti.calibrate(path, folder, preprocess=RECIPE, **reading)["precision"] != "int8"
    job = {"preprocess": RECIPE, "task": "classify"}
    record = smalti.calibrate(path, folder, **job)
    assert int8_layers(smalti.load(path, calibration=record)) == [f"layer{i}" for i in range(6)]
    [near], [exact] = (
        smalti.predict_batches(path, folder, **job, calibration=given) for given in (record, None)
    )
    logits = [np.log(batch["top_scores"]) for batch in (near, exact)]
    assert least_cosine(*(x - x.mean(1, keepdims=True) for x in logits)) > 0.999


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_channels_of_very_different_sizes_are_evened_out(dtype, folder, tmp_path):
    g, path, out = Graph(), tmp_path / "m.onnx", tmp_path / "out.parquet"
    sizes = 2 ** g.random.uniform(-4, 4, WIDTH)[:, None, None]

    def layer(x, weights):
        return g.Conv(x, (weights * sizes[:, None]).astype(dtype))

    x = g.Cast(g.input("x", ["n", 3, 16, 16]), to=1 if dtype is np.float32 else 10)
    x = g.Relu(layer(x, g.normal(WIDTH, 3, 3, 3, scale=0.01)))
    for _ in range(3):
        x = g.Relu(g.Add(x, layer(x, g.normal(WIDTH, WIDTH, 1, 1, scale=0.05) / sizes)))
    g.Cast(g.Flatten(g.Conv(x, (g.normal(32, WIDTH, 1, 1) / sizes).astype(dtype))), to=1)
    g.nodes[-1].output[0] = "y"
    onnx.save(g.model("y"), path)

    record = smalti.predict(path, folder, out, preprocess=RECIPE, precision="int8").calibration
    assert record["float_layers"] == record["bfloat16_layers"] == []
    assert [len(letters) for letters in record["input_magnitudes"].values()] == [WIDTH] * 4
    exact, plain = rows_of(path, folder), record | {"input_magnitudes": {}}
    assert least_cosine(np.array(pq.read_table(out)["y"].to_pylist()), exact) > 0.998
    assert least_cosine(rows_of(path, folder, calibration=plain), exact) < 0.95
    with pytest.raises(smalti.Error, match="precision"):
        smalti.predict(path, folder, out, preprocess=RECIPE, calibration=plain, resume=True)


def test_layers_that_share_a_name_are_not_measured(folder, tmp_path):
    model = onnx.load(network(tmp_path / "m.onnx"))
    model.graph.node[0].name = "layer2"
    onnx.save(model, tmp_path / "m.onnx")
    record = smalti.calibrate(tmp_path / "m.onnx", folder, preprocess=RECIPE)
    assert list(record["input_magnitudes"]) == [f"layer{index}" for index in (0, 1, 3, 4, 5)]


def test_with_no_gain_left_the_command_says_so_and_runs_in_float32(folder, tmp_path):
    path, record = network(tmp_path / "m.onnx", delicate=range(6)), tmp_path / "int8.json"
    (folder / "0.png").write_bytes(b"damaged")
    assert "runs in float32" in command("calibrate", path, folder, "-o", record).stderr
    exact = command("predict", path, folder).stdout
    assert exact
    for options in [("--precision", "int8"), ("--calibration", record)]:
        done = command("predict", path, folder, *options)
        assert done.stdout == exact
        assert "runs in float32" in done.stderr


@pytest.mark.parametrize("without", ["", "amx", "amx,bf16,vnni"])
def test_where_int8_is_too_coarse_a_fast_bfloat16_comes_next(without, folder, tmp_path):
    path, file = network(tmp_path / "m.onnx", outlier=[2]), tmp_path / "record.json"
    command("calibrate", path, folder, "-o", file, without=without).check_returncode()
    record = json.loads(file.read_text())
    on_amd = "avx512_bf16" in FLAGS and "AuthenticAMD" in FLAGS and "bf16" not in without
    is_fast = on_amd or ("amx_bf16" in FLAGS and not without)
    raised = record["bfloat16_layers"], record["float_layers"]
    assert (record["precision"], raised) == (
        "int8",
        (["layer2"], []) if is_fast else ([], ["layer2"]),
    )
    assert record["least_cosine"] >= 0.99


def test_bfloat16_is_near_float32_or_is_refused_by_name(folder, tmp_path):
    path, out = network(tmp_path / "m.onnx"), tmp_path / "out.parquet"
    refusal = command("predict", path, folder, "--precision", "bfloat16", without="bf16")
    assert refusal.returncode != 0
    assert "bfloat16 needs a processor with" in refusal.stderr
    if "avx512_bf16" not in FLAGS:
        return
    summary = smalti.predict(path, folder, out, preprocess=RECIPE, precision="bfloat16")
    assert summary.calibration["precision"] == "bfloat16"
    rows = np.array(pq.read_table(out)["y"].to_pylist(), "f")
    assert least_cosine(rows, rows_of(path, folder)) > 0.9999
    np.testing.assert_array_equal(rows_of(path, folder, precision="bfloat16", threads=1), rows)
    with pytest.raises(smalti.Error, match="precision"):
        smalti.predict(path, folder, out, preprocess=RECIPE, update=True)


def test_what_would_mislead_is_refused(folder, tmp_path):
    path = network(tmp_path / "m.onnx")
    record = smalti.calibrate(path, folder, preprocess=RECIPE)
    for options, message in [
        ({"precision": "int4"}, "must be float32, bfloat16 or int8"),
        ({"precision": "bfloat16", "calibration": record}, "bfloat16"),
        ({"calibration": record | {"instructions": "other"}}, "calibrate again here"),
        ({"precision": "float32", "calibration": record}, "is for int8"),
        ({"calibration": record | {"model": "0"}}, "of another model"),
        ({"calibration": record | {"format_version": 2}}, "newer format"),
        ({"calibration": record | {"float_layers": [1]}}, "float_layers"),
        ({"calibration": record | {"float_layers": ["Layer0"]}}, '"Layer0", which the model lacks'),
        ({"calibration": record | {"input_magnitudes": ["o"]}}, "input_magnitudes"),
        ({"calibration": record | {"input_magnitudes": {"layer0": "O"}}}, "letters from a to z"),
        ({"calibration": record | {"input_magnitudes": {"layer0": "o"}}}, "reads 384 channels"),
        ({"calibration": tmp_path / "absent.json"}, "absent.json"),
    ]:
        with pytest.raises(smalti.Error, match=message):
            smalti.load(path, **options)
    with pytest.raises(smalti.Error, match="loaded already"):
        rows_of(smalti.load(path), folder, precision="int8")
    with pytest.raises(smalti.Error, match="all workers agree"):
        PortableJob(path, preprocess=RECIPE, precision="int8")


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
@pytest.mark.parametrize("name", ["encoder", "googlenet", "resnext26", "convnext_atto", "vit_tiny"])
@pytest.mark.heavy
def test_networks_stay_near_float32_whatever_their_threads_and_neighbours(name, precision):
    if precision == "bfloat16" and "avx512_bf16" not in FLAGS:
        pytest.skip("the processor lacks bfloat16")
    x = np.random.default_rng(0).standard_normal((3, *WORKLOADS[name].sample), np.float32)
    [exact] = smalti.load(onnx_file(name)).run({INPUT: x}).values()
    [rows] = smalti.load(onnx_file(name), precision=precision).run({INPUT: x}).values()
    assert least_cosine(rows.reshape(3, -1), exact.reshape(3, -1)) > 0.998
    model = smalti.load(onnx_file(name), precision=precision, threads=1)
    np.testing.assert_array_equal(*model.run({INPUT: x[1:2]}).values(), rows[1:2])


def test_each_image_keeps_its_own_range_through_a_3x3_layer():
    g = Graph()
    y = g.Relu(g.conv(g.input("x", ["n", 64, 53, 55]), 64, 64, 3, 3, pads=[1] * 4))
    x = g.normal(4, 64, 53, 55) + np.float32([1, 0, 0, -1])[:, None, None, None]
    x *= np.float32([1, 1000, np.nan, 10])[:, None, None, None]
    model = g.load(y, precision="int8", threads=3, op_threads={"Conv": 0})
    together, exact = model.run({"x": x})[y], g.load(y).run({"x": x})[y]
    assert np.isnan(together[2]).all()
    for image in (0, 1, 3):
        alone = g.load(y, precision="int8", threads=1).run({"x": x[image : image + 1]})[y]
        np.testing.assert_array_equal(alone[0], together[image])
        assert np.abs(alone[0] - exact[image]).max() < 0.03 * exact[image].max()
    if "avx512_vnni" in FLAGS and "amx_int8" not in FLAGS:
        assert "winograd 4x4 int8" in [step.kernel for step in model.profile({"x": x}).steps]


def test_a_clusters_worker_gives_the_jobs_rows(folder, tmp_path):
    import pyarrow as pa

    path, file = network(tmp_path / "m.onnx", delicate=[1]), tmp_path / "int8.json"
    file.write_text(json.dumps(smalti.calibrate(path, folder, preprocess=RECIPE)))
    job = PortableJob(path, preprocess=RECIPE, calibration=file)
    file.unlink()
    row = job._apply(pa.table({"image": [(folder / "0.png").read_bytes()]}), cpus=1)["y"][0]
    np.testing.assert_array_equal(row.values, rows_of(path, folder, precision="int8")[0])
