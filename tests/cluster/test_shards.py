"""Shards for job arrays, and datasets that are tables in memory."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.jobs import RECIPE, classifier, images, predicted, run, write
from support.pictures import assert_same_bits


def test_the_shards_of_a_job_array_add_up_to_the_whole(job, tmp_path):
    for index in range(7):
        options = ["--preprocess", job.recipe, "--shard", f"{index}/7"]
        run("predict", job.model, job.dataset, "-o", tmp_path / f"{index}.parquet", *options)
    parts = [pq.read_table(tmp_path / f"{index}.parquet") for index in range(7)]
    assert {len(part) for part in parts} == {171, 172}
    assert pa.concat_tables(parts) == job.expected


@pytest.mark.parametrize("shard", ["3/3", "-1/3", "1", "0/0", "a/b", "1/2/3", ""])
def test_a_shard_that_does_not_exist_is_bad_usage(shard):
    assert "--shard" in run("predict", "m.onnx", "d.parquet", "--shard", shard, status=2).stderr


def test_shards_of_a_selection_are_disjoint_complete_and_may_be_empty(tmp_path):
    whole = smalti.open_dataset(write(tmp_path / "in.parquet", {"id": range(40)}, row_group_size=7))
    chosen = whole.split(0.5)[0]
    expected = [row["id"] for row in chosen.rows()]
    for count in (1, 3, 20, 33):
        shards = [pickle.loads(pickle.dumps(chosen.shard(i, count))) for i in range(count)]
        assert [row["id"] for shard in shards for row in shard.rows()] == expected
        assert max(map(len, shards)) - min(map(len, shards)) <= 1
    with pytest.raises(smalti.InvalidInputError, match="counts from 0"):
        whole.shard(2, 2)


def as_structs(files):
    return pa.array([file and {"bytes": file, "path": "x"} for file in files])


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view(), as_structs])
def test_a_table_in_memory_gives_what_its_file_does(kind, tmp_path):
    files = [*images(9), None, b"damaged"]
    column = kind(files) if callable(kind) else pa.array(files, kind)
    table = pa.table({"id": range(11), "image": column})
    model = classifier(tmp_path / "model.onnx")
    pq.write_table(table.slice(1), tmp_path / "in.parquet")
    expected = predicted(model, tmp_path / "in.parquet")

    chunked = pa.concat_tables([table.slice(1, 4), table.slice(5, 0), table.slice(5)])
    for source in (chunked, table.to_batches()[0].slice(1)):
        got = predicted(model, pickle.loads(pickle.dumps(smalti.open_dataset(source))))
        assert got.keys() == expected.keys()
        for name in expected:
            assert_same_bits(np.ma.getdata(got[name]), np.ma.getdata(expected[name]), name)


def test_a_table_can_be_filtered_shuffled_and_tiled():
    dataset = smalti.open_dataset(pa.table({"id": range(12), "image": images(12)}))
    rows = list(dataset.filter([("id", ">", 3)]).rows(shuffle=True))
    assert sorted(row["id"] for row in rows) == list(range(4, 12))
    assert {row["image"].shape for row in rows} >= {(20, 24, 3)}
    assert len(smalti.mosaic.TileLibrary(dataset, size=8)) == 12


def test_a_tables_paths_lead_only_into_the_image_root(tmp_path, monkeypatch):
    (tmp_path / "root").mkdir()
    for name in ("root/in.png", "out.png"):
        (tmp_path / name).write_bytes(images(1)[0])
    monkeypatch.chdir(tmp_path)
    table, model = pa.table({"file": ["in.png", "out.png", "../out.png"]}), classifier("m.onnx")
    for root, good in [("root", [True, False, False]), (None, [False] * 3)]:
        errors = predicted(model, smalti.open_dataset(table, image_root=root), image="file")[
            "error"
        ]
        assert [error is None for error in errors] == good


def test_what_a_table_cannot_do_is_refused(tmp_path):
    table, model = pa.table({"image": images(2)}), classifier(tmp_path / "model.onnx")
    with pytest.raises(smalti.InvalidInputError, match="no splits"):
        smalti.open_dataset(table, split="train")
    with pytest.raises(smalti.InvalidInputError, match="duplicate"):
        smalti.open_dataset(pa.table([[1], [2]], names=["a", "a"]))
    with pytest.raises(smalti.InvalidInputError, match="cannot be resumed"):
        smalti.predict(model, table, tmp_path / "out.parquet", preprocess=RECIPE, resume=True)
    assert len(smalti.open_dataset(table.slice(0, 0))) == 0
