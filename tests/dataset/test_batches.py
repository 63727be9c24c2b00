"""What rows and batches hold, and what a bad cell does."""

import datetime
import decimal
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import smalti
from PIL import Image
from smalti import Field
from support.datasets import assert_same_values, column, ids, marked, npy, numbered
from support.jobs import RECIPE, images, tensors, write
from support.pictures import assert_same_bits, encode, picture, upright

FILES = images(10)


def opened(tmp_path, columns, **options):
    return smalti.open_dataset(write(tmp_path / "a.parquet", columns), **options)


def test_ordinary_columns_keep_their_types_and_nulls(tmp_path):
    day = datetime.date(2020, 1, 2)
    dataset = opened(
        tmp_path,
        {
            "small": pa.array([1, None, -3], pa.int8()),
            "large": pa.array([2**64 - 1, 0, 1], pa.uint64()),
            "half": np.float16([0.5, 1, 2]),
            "flag": [None, True, False],
            "text": ["é", None, ""],
            "raw": [b"a\0", b"", None],
            "price": [decimal.Decimal("-1.50"), None, decimal.Decimal("20.25")],
            "day": [day, None, None],
            "time": pa.array([1, None, 3], pa.timestamp("ns")),
            "meta": [{"a": 1}, None, {"a": None}],
        },
    )
    first, second, third = dataset.rows()
    assert_same_values(
        [first[name] for name in ["small", "large", "half", "flag", "time"]],
        [np.int8(1), np.uint64(2**64 - 1), np.float16(0.5), None, np.datetime64(1, "ns")],
    )
    assert [first[name] for name in ["text", "raw", "day", "meta"]] == ["é", b"a\0", day, {"a": 1}]
    assert str(first["price"]) == "-1.50"
    assert [name for name, value in second.items() if value is not None] == [
        *["large", "half", "flag", "raw"]
    ]
    assert (third["text"], third["raw"]) == ("", None)

    batches = list(dataset.batches(1))
    for name in dataset.columns:
        assert len({batch[name].dtype for batch in batches}) == 1, name
    (batch,) = dataset.batches(3)
    assert (batch["small"].dtype, batch["small"].tolist()) == (np.int8, [1, None, -3])
    assert batch["text"].tolist() == ["é", None, ""]
    assert column(dataset, "meta.a") == [1, None, None]


@pytest.mark.parametrize("inner", [pa.list_(pa.float32()), pa.list_(pa.float32(), 4)], ids=str)
def test_varying_number_of_boxes(tmp_path, inner):
    boxes = [np.arange(4 * n, dtype=np.float32).reshape(n, 4) for n in [2, 2, 0, 1]] + [None]
    lists = pa.array([b if b is None else b.tolist() for b in boxes], pa.list_(inner))
    declared = {"boxes": Field("float32", (None, 4), nullable=True)}
    for schema in [declared, None] if inner.id != pa.list_(inner).id else [declared]:
        dataset = opened(tmp_path, {"boxes": lists}, schema=schema)
        batches = [batch["boxes"] for batch in dataset.batches(2)]
        assert [batch.dtype for batch in batches] == [object] * 3
        assert_same_values([row for batch in batches for row in batch], boxes)
        assert_same_values(column(dataset, "boxes"), boxes)


def test_lists_that_are_no_tensors_lose_nothing(tmp_path):
    dataset = opened(tmp_path, {"uneven": [[[1], [2, 3]]], "holes": [[1, None]], "words": [["a"]]})
    (row,) = dataset.rows()
    assert [part.tolist() for part in row["uneven"]] == [[1], [2, 3]]
    assert (row["holes"].tolist(), row["words"]) == ([1, None], ["a"])


def test_images_are_ragged_unless_their_shape_is_known(tmp_path):
    (batch,) = opened(tmp_path, {"image": [*FILES, None]}).batches(11)
    assert_same_values(batch["image"], [*(np.asarray(upright(file)) for file in FILES), None])

    schema = {"image": Field("uint8", (2, 3, 3))}
    (batch,) = opened(tmp_path, {"image": [marked(1), None]}, schema=schema).batches(2)
    assert batch["image"].shape == (2, 2, 3, 3)
    assert batch["image"][:, 0, 0].tolist() == [[1, 0, 7], [None] * 3]
    with pytest.raises(smalti.InvalidInputError, match=r"row 1.*uint8\[2,3,3\].*uint8\[16,20,3\]"):
        list(opened(tmp_path, {"image": [marked(1), FILES[0]]}, schema=schema).batches(2))


def test_preprocessing_gives_the_recipes_bits(tmp_path):
    dataset = opened(tmp_path, {"left": FILES, "right": FILES[::-1]})
    batches = dataset.batches(4, columns=["left"], preprocess=RECIPE)
    assert_same_bits(np.concatenate([batch["left"] for batch in batches]), tensors(FILES))
    row = next(dataset.rows(preprocess={"right": RECIPE}))
    assert_same_bits(row["right"], tensors(FILES[-1:])[0])
    assert_same_bits(row["left"], upright(FILES[0]))
    with pytest.raises(smalti.InvalidInputError, match="'left', 'right'"):
        dataset.rows(preprocess=RECIPE)


def test_random_crops_depend_on_seed_epoch_and_row_alone(tmp_path):
    dataset = opened(tmp_path, {"id": range(10), "image": FILES})
    recipe = smalti.Preprocess("imagenet-train", size=8)
    expected = recipe(FILES, seed=4, epoch=2)
    part = dataset.split(0.3)[0]
    for batch in part.batches(3, preprocess=recipe, seed=4, epoch=2, shuffle=True, shard=(1, 2)):
        assert_same_bits(batch["image"], expected[batch["id"]])


def test_kept_batches_are_aligned_and_never_overwritten(tmp_path):
    dataset = opened(tmp_path, {"image": FILES * 6})
    recipe = smalti.Preprocess(size=96)
    expected = recipe(FILES * 6)
    kept = {}
    for index, batch in enumerate(dataset.batches(4, preprocess=recipe, memory_budget=1 << 20)):
        assert batch["image"].ctypes.data % 64 == 0
        assert batch["image"].flags.writeable
        if index % 3 == 0:
            kept[index] = batch["image"][1:]
    for index, rows in kept.items():
        assert_same_bits(rows, expected[4 * index + 1 : 4 * index + 4])


@pytest.mark.parametrize("shape", [(2, 3, 3), (None, None, 3)])
def test_damaged_jpeg_is_named_or_skipped(tmp_path, shape):
    cells = [marked(row) for row in range(12)]
    cells[5] = cells[11] = marked(0, "JPEG")[:-30]
    write(tmp_path / "a.parquet", {"id": range(4), "image": cells[:4]})
    write(tmp_path / "b.parquet", {"id": range(4, 12), "image": cells[4:]})
    dataset = smalti.open_dataset(tmp_path, schema={"image": Field("uint8", shape)})

    rows = dataset.rows()
    assert ids(next(rows) for _ in range(5)) == [0, 1, 2, 3, 4]
    with pytest.raises(
        smalti.InvalidInputError, match=r'b\.parquet, row 1, column "image": .*JPEG'
    ):
        next(rows)

    batches = dataset.batches(4, on_error="skip")
    assert [ids([batch]) for batch in batches] == [[0, 1, 2, 3], [4, 6, 7, 8], [9, 10]]
    assert batches.skipped == len(batches.errors) == 2
    assert "b.parquet, row 7" in batches.errors[1]
    batches = dataset.batches(4, on_error="skip", drop_last=True)
    assert (len(ids(batches)), batches.skipped) == (8, 2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once_unless_switched_off(tmp_path, orientation):
    stored = picture(6, 4)
    file = encode(stored, "PNG", orientation)
    dataset = opened(tmp_path, {"image": [file]})
    assert_same_bits(column(dataset, "image")[0], upright(file))
    for exif, expected in [(True, upright(file)), (False, stored)]:
        recipe = smalti.Preprocess(
            size=expected.size[::-1], dtype="uint8", layout="nhwc", exif=exif
        )
        assert_same_bits(column(dataset, "image", preprocess=recipe)[0], expected)
    smalti.write_dataset(tmp_path / "packed", dataset)
    assert_same_bits(column(smalti.open_dataset(tmp_path / "packed"), "image")[0], upright(file))


def test_images_with_their_stored_samples(tmp_path):
    rng = np.random.default_rng(0)
    indices = Image.fromarray(rng.integers(0, 3, (5, 7), np.uint8)).convert("P")
    indices.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    deep = Image.fromarray(rng.integers(0, 1 << 16, (5, 7), np.uint16))
    colour = picture(7, 5)
    for image in [indices, deep, *(colour.convert(mode) for mode in ["L", "LA", "RGBA"])]:
        expected = np.asarray(image)
        schema = {"image": Field(expected.dtype, expected.shape, codec="png")}
        dataset = opened(tmp_path, {"image": [encode(image, "PNG")]}, schema=schema)
        assert_same_bits(next(dataset.batches(1))["image"][0], expected, image.mode)


def test_npy_and_npz_cells_in_every_form(tmp_path):
    base = np.arange(24).reshape(2, 3, 4)
    arrays = [
        *(base.astype(dtype) for dtype in ["?", "u1", ">i2", "<f2", ">f8", "<u8"]),
        np.asfortranarray(base.astype(">f4")),
        np.zeros((0, 3), np.int32),
        np.array(5),
        np.array([["é", "a\0b"]]),
        np.array([b"x", b"yz"]),
        np.array(["2020-01-02"], "datetime64[D]"),
    ]
    savers = [np.save, np.savez, np.savez_compressed]
    for array in arrays:
        cells = [npy(array, save) for save in savers] + [None]
        expected = array.astype(array.dtype.newbyteorder("="))
        dataset = opened(tmp_path, {"a": cells})
        assert_same_values(column(dataset, "a"), [expected] * 3 + [None])


def test_damaged_arrays_are_bad_cells_and_objects_are_never_unpickled(tmp_path):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    rng = np.random.default_rng(0)
    cells = [npy(np.array([{}]), allow_pickle=True), npy(array.astype(complex))]
    for whole in [npy(array), npy(array, np.savez_compressed)]:
        cells += [whole[:length] for length in range(0, min(len(whole), 150))]
        cells += [whole[:at] + rng.bytes(1) + whole[at + 1 :] for at in range(len(whole))]
    schema = {"a": Field("float32", (2, 3), codec="ndarray")}
    rows = opened(tmp_path, {"a": cells}, schema=schema).rows(on_error="skip")
    assert all(row["a"].shape == (2, 3) for row in rows)
    assert 300 < rows.skipped < len(cells)
    assert "|O" in rows.errors[0]


def test_take_one_row_and_leave(tmp_path):
    def threads():
        return len(os.listdir("/proc/self/task"))

    dataset = numbered(tmp_path / "a.parquet", 300)
    list(dataset.rows())
    before = threads()
    for _ in range(20):
        assert ids([next(dataset.rows(epochs=None))]) == [0]
    assert threads() <= before + 1
    with dataset.rows() as rows:
        next(rows)
    assert list(rows) == []


def test_child_process_reads_by_itself_but_not_its_parents_iterator(tmp_path):
    numbered(tmp_path / "a.parquet", 3000)
    script = """
import os, sys, smalti
dataset = smalti.open_dataset(sys.argv[1])
rows = dataset.rows()
if os.fork() == 0:
    try:
        next(rows)
    except smalti.Error:
        del rows
        os._exit(len(list(dataset.rows())) != 3000)
    os._exit(1)
assert os.wait()[1] == 0 and next(rows)["id"] == 0
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, timeout=60)
