"""On real local Spark. test_clusters.py runs these in a namespace."""

import decimal
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
import smalti
import smalti.spark
from pyspark import TaskContext
from pyspark.resource import ResourceInformation
from pyspark.sql import SparkSession, types
from smalti.compat.petastorm import make_reader
from smalti.compat.petastorm.codecs import (
    CompressedImageCodec,
    CompressedNdarrayCodec,
    NdarrayCodec,
    ScalarCodec,
)
from smalti.compat.petastorm.etl.dataset_metadata import materialize_dataset
from smalti.compat.petastorm.unischema import Unischema, UnischemaField, dict_to_spark_row
from support import manual
from support.checkpoints import photos, save_checkpoint, tiny_vit
from support.isolated import bring_up_loopback
from support.jobs import RECIPE, predicted, save_model
from support.pictures import assert_same_bits, picture

from bench import petastorm_env


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    bring_up_loopback()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": False,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.execution.arrow.maxRecordsPerBatch": 100,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    # Two workers, and three tries for each task.
    with SparkSession.builder.master("local[2,3]").config(map=settings).getOrCreate() as session:
        yield session


def test_rows_equal_one_machines_though_a_worker_is_killed(spark, job, tmp_path):
    frame = spark.read.parquet(str(job.dataset)).repartition(4)
    predictor, mark = smalti.spark.Predictor(job.model, preprocess=job.recipe), tmp_path / "killed"

    def dying_once(batches):
        from smalti import _cluster

        for results in predictor(batches):
            yield results
            assert [model.threads for model in _cluster._models.values()] == [1]
            if not mark.exists():
                mark.touch()
                os.kill(os.getpid(), 9)

    frame.mapInArrow(dying_once, predictor.schema(frame)).write.parquet(str(tmp_path / "out"))
    assert mark.exists()
    assert pq.read_table(tmp_path / "out").sort_by("id").to_pylist() == job.expected.to_pylist()


def test_binary_files_with_labels_and_an_output_type_that_spark_lacks(spark, tmp_path):
    for index in range(5):
        picture(12, 10, index).save(tmp_path / f"{index}.jpg")
    nodes = [
        onnx.helper.make_node("GlobalMaxPool", ["x"], ["most"]),
        onnx.helper.make_node("Cast", ["most"], ["y"], to=onnx.TensorProto.FLOAT16),
    ]
    outputs = {"y": (onnx.TensorProto.FLOAT16, ["n", 3, 1, 1])}
    model = save_model(tmp_path / "model.onnx", nodes, ["n", 3, 8, 8], outputs)
    frame = spark.read.format("binaryFile").load(str(tmp_path / "*.jpg"))

    for options in [{}, {"top_k": 2, "labels": ["red", "green", "blue"]}]:
        predictor = smalti.spark.Predictor(model.read_bytes(), preprocess=RECIPE, **options)
        rows = frame.mapInArrow(predictor, predictor.schema(frame)).orderBy("path").collect()
        name = "top_labels" if options else "y"
        expected = predicted(model, tmp_path / "*.jpg", **options)[name]
        assert [row[name] for row in rows] == [list(np.ravel(one)) for one in expected]
    with pytest.raises(smalti.InvalidInputError, match="nothing"):
        smalti.spark.Predictor(model, preprocess=RECIPE, keep=["nothing"]).schema(frame)


@pytest.mark.parametrize(("task", "column"), [("classify", "top_labels"), ("embed", "embedding")])
def test_a_checkpoint_brings_its_card(spark, task, column, tmp_path):
    model = save_checkpoint(tmp_path / "model", *tiny_vit())
    photos(tmp_path / "photos")
    frame = spark.read.format("binaryFile").load(str(tmp_path / "photos"))
    predictor = smalti.spark.Predictor(model, task=task)
    rows = frame.mapInArrow(predictor, predictor.schema(frame)).orderBy("path").collect()
    [expected] = smalti.predict_batches(model, tmp_path / "photos", task=task)
    assert [row[column] for row in rows] == expected[column].tolist()


SCHEMA = Unischema(
    "Written",
    [
        UnischemaField("id", np.int32, (), ScalarCodec(types.IntegerType())),
        UnischemaField("small", np.uint8, ()),
        UnischemaField("text", np.str_, (), ScalarCodec(types.StringType()), True),
        UnischemaField("price", decimal.Decimal, (), ScalarCodec(types.DecimalType(6, 2))),
        UnischemaField("image", np.uint8, (6, 7, 3), CompressedImageCodec("png")),
        UnischemaField("boxes", np.float32, (None, 4), NdarrayCodec()),
        UnischemaField("packed", np.int16, (2,), CompressedNdarrayCodec()),
    ],
)


def sample(index):
    rng = np.random.default_rng(index)
    return {
        "id": index,
        "small": np.uint8(255 - index),
        "text": None if index == 3 else f"é{index}",
        "price": decimal.Decimal(index * 25).scaleb(-2),
        "image": rng.integers(0, 256, (6, 7, 3), np.uint8),
        "boxes": rng.random((index % 3, 4), np.float32),
        "packed": np.int16([index, -index]),
    }


def test_what_spark_materializes_is_read_by_smalti_and_by_petastorm(spark, tmp_path):
    url, schema, samples = f"file://{tmp_path}/data", SCHEMA, [sample(i) for i in range(10)]
    with materialize_dataset(spark, url, schema, row_group_size_mb=1):
        assert spark.conf.get("parquet.block.size") == "1048576"
        rows = spark.sparkContext.parallelize(samples, 2).map(
            lambda r: dict_to_spark_row(schema, r)
        )
        spark.createDataFrame(rows, schema.as_spark_schema()).write.parquet(url)
    assert spark.conf.get("parquet.block.size", None) is None

    with make_reader(url, shuffle_row_groups=False) as reader:
        for row, expected in zip(reader, samples, strict=True):
            assert row.text == expected.pop("text")
            for name, value in expected.items():
                assert_same_bits(getattr(row, name), np.int32(value) if name == "id" else value)

    script = Path(__file__).parents[1] / "compat/petastorm_script.py"
    readers = [(petastorm_env.python(), "petastorm"), ([sys.executable], "smalti.compat.petastorm")]
    theirs, ours = (
        json.loads(subprocess.check_output([*python, script, name, url, "rows"]).splitlines()[-1])
        for python, name in readers
    )
    assert len(theirs["rows"]) == 10
    assert ours == theirs


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": None}, "not nullable"),
        ({"other": 1}, "no field other"),
        ({"image": np.zeros((2, 2, 3), np.uint8)}, 'field "image"'),
        ({"boxes": np.zeros((2, 4))}, 'field "boxes"'),
        ({"small": [1, 2]}, "a single value"),
    ],
)
def test_a_row_that_breaks_the_schema_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        dict_to_spark_row(SCHEMA, sample(1) | change)


def test_the_manuals_examples(spark, tmp_path, monkeypatch):
    manual.furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    pages = [*manual.blocks_of("clusters.md"), *manual.blocks_of("petastorm.md")]
    blocks = [block for block in pages if "Spark" in block.heading]
    for block in blocks:  # Spark started in another folder.
        block.code = re.sub('"(?=photos|written)', f'"{tmp_path}/', block.code)
    manual.run_python(blocks, manual.values() | {"spark": spark})
    assert len(smalti.open_dataset("written/")) == 100


@pytest.mark.parametrize(
    ("device", "visible", "expected"),
    [("cuda", "", "cuda:3"), ("cuda+tf32", "2,3", "cuda:1+tf32"), ("cuda:0", "", "cuda:0")],
)
def test_a_task_uses_the_gpu_that_it_was_given(job, device, visible, expected, monkeypatch):
    """Spark schedules no GPUs in local mode, so the task's context is made by hand."""
    context, devices = TaskContext._getOrCreate(), []
    monkeypatch.setattr(TaskContext, "_taskContext", None)
    monkeypatch.setattr(TaskContext, "get", lambda: context)
    context._cpus, context._resources = 1, {"gpu": ResourceInformation("gpu", ["3"])}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(
        "smalti._cluster.load",
        lambda path, device, **_: devices.append(device) or smalti.load(path),
    )
    predictor = smalti.spark.Predictor(job.model, preprocess=job.recipe, device=device)
    [results] = predictor(pq.read_table(job.dataset).slice(0, 2).to_batches())
    assert (len(results), devices) == (2, [expected])
