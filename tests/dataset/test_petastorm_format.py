"""Datasets that Petastorm's releases wrote, and the pickles in them."""

import collections
import contextlib
import decimal
import hashlib
import pickle
import sys
import types

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from smalti import Field
from support.datasets import assert_same_values, column, npy
from support.jobs import write

# From the samples' own description: hashes of image_png and matrix, and sums of two scalars.
RELEASES = {
    "0.4.0": ("24aa67e2fc9f86ed", "6c7057c3a7f3a91a", "170.10", 12724),
    "0.5.1": ("660647902aa8d0e2", "164e75ecd7cfa365", "131.02", 14022),
    "0.7.0": ("246ad43a4fe2e928", "65f07453e1747a14", "154.49", 13737),
    "0.7.6": ("9eb8aa182383cdc3", "a33340e4e1e58621", "125.48", 10694),
}
UnischemaField = collections.namedtuple("UnischemaField", "name numpy_dtype shape codec nullable")


@pytest.mark.parametrize("release", RELEASES)
def test_every_release(test_data, release):
    dataset = smalti.open_dataset(test_data / "petastorm-legacy" / release)
    (batch,) = dataset.batches(100)
    hashes = [hashlib.sha256(batch[name]).hexdigest()[:16] for name in ["image_png", "matrix"]]
    images, matrices, decimals, total = RELEASES[release]
    assert hashes == [images, matrices]
    assert batch["decimal"].sum() == decimal.Decimal(decimals)
    assert batch["python_primitive_uint8"].sum() == total
    assert (batch["python_primitive_uint8"].dtype, batch["id2"].dtype) == (np.uint8, np.int32)
    assert batch["matrix_nullable"].mask.all()
    assert dataset.schema["image_png"] == Field("uint8", (32, 16, 3), codec="png", quality=80)

    for number, row in enumerate(dataset.rows()):
        assert (row["id"], row["partition_key"]) == (number, f"p_{number // 10}")
        assert (row["sensor_name"].tolist(), row["matrix_nullable"]) == (["test_sensor"], None)
        assert row["empty_matrix_string"].shape == (0,)
        strings = row["string_array_nullable"]
        if number % 5 == 0:
            assert strings is None
        else:
            assert strings.tolist() == ([] if number % 4 == 0 else [str(number), str(number + 1)])
        if release == "0.7.6":
            assert row["integer_nullable"] == (None if number % 2 else number)


def test_one_file_of_a_dataset_finds_its_schema(test_data):
    file = next((test_data / "petastorm-legacy/0.7.6/partition_key=p_3").glob("*.parquet"))
    assert smalti.open_dataset(file).schema["matrix"].shape == (32, 16, 3)


@pytest.fixture
def stand_ins(monkeypatch):
    """Classes that pickle under the names that Petastorm's had before it was released."""
    module = types.ModuleType("dataset_toolkit")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for name in ["Unischema", "NdarrayCodec", "CompressedNdarrayCodec", "ScalarCodec", "OwnCodec"]:
        setattr(module, name, type(name, (), {"__module__": module.__name__}))
    module.UnischemaField = UnischemaField
    monkeypatch.setattr(UnischemaField, "__module__", module.__name__)
    return module


def pickled_schema(classes, protocol):
    fields = [
        UnischemaField("é", np.float32, (None, 300), classes.NdarrayCodec(), True),
        UnischemaField("z", np.int16, (2,), classes.CompressedNdarrayCodec(), False),
        UnischemaField("n", np.uint8, (), classes.ScalarCodec(), False),
        UnischemaField("own", np.float32, (3,), classes.OwnCodec(), False),
    ]
    schema = classes.Unischema()
    schema._name = "Test"
    schema._fields = collections.OrderedDict((field.name, field) for field in fields)
    return pickle.dumps(schema, protocol)


def with_schema(folder, pickled):
    if not (folder / "0.parquet").exists():
        packed = npy(np.int16([1, 2]), np.savez_compressed)
        table = {"é": pa.nulls(1, pa.binary()), "z": [packed], "n": [200], "own": [b"?"]}
        write(folder / "0.parquet", table)
    metadata = {"dataset-toolkit.unischema.v1": pickled}
    pq.write_metadata(pa.schema([("n", pa.int64())], metadata), folder / "_common_metadata")
    return smalti.open_dataset(folder)


@pytest.mark.parametrize("protocol", range(6))
def test_schema_in_every_protocol(tmp_path, stand_ins, protocol):
    dataset = with_schema(tmp_path, pickled_schema(stand_ins, protocol))
    assert dataset.schema["é"] == Field("float32", (None, 300), codec="ndarray", nullable=True)
    assert_same_values(
        column(dataset, "z") + column(dataset, "n"), [np.int16([1, 2]), np.uint8(200)]
    )
    assert column(dataset, "own") == [b"?"]


def test_pickles_run_nothing_and_never_crash(tmp_path, stand_ins):
    touched = tmp_path / "touched"
    for pickled in [
        f"cos\nmkdir\n(S'{touched}'\ntR.".encode(),
        b"]" * 200_000 + b"a" * 199_999 + b".",
        b"]q\0h\0a.",
        b"\x8d" + b"\xff" * 8,
    ]:
        with pytest.raises(smalti.InvalidInputError, match="_common_metadata"):
            with_schema(tmp_path, pickled)
    assert not touched.exists()

    rng = np.random.default_rng(0)
    whole = pickled_schema(stand_ins, 2)
    opened = 0
    for at in range(len(whole)):
        with contextlib.suppress(smalti.Error):
            opened += bool(
                with_schema(tmp_path, whole[:at] + rng.bytes(1) + whole[at + 1 :]).schema
            )
    assert 0 < opened < len(whole)
