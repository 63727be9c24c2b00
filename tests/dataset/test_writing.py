"""What is written comes back, to Smalti and to pyarrow with Pillow and NumPy."""

import datetime
import decimal
import io

import numpy as np
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from smalti import Field
from support.datasets import assert_same_values, column, ids, marked
from support.jobs import report, run
from support.pictures import assert_same_bits, encode, picture
from support.samples import SCHEMA, sample_rows

IMAGE = {"id": Field("int64"), "image": Field("uint8", (None, None, 3), codec="png")}


def test_every_kind_of_field_comes_back(tmp_path):
    rows = sample_rows(9)
    assert smalti.write_dataset(tmp_path / "set", rows, schema=SCHEMA, row_group_bytes=4000) == 9
    dataset = smalti.open_dataset(tmp_path / "set")
    assert dataset.schema == SCHEMA
    for read, row in zip(dataset.rows(), rows, strict=True):
        assert np.abs(read.pop("photo").astype(int) - row.pop("photo")).max() <= 2
        assert_same_values(read.values(), row.values())

    table = pq.read_table(tmp_path / "set")
    assert pq.read_metadata(tmp_path / "set/part-00000.parquet").num_row_groups > 1
    for stored, row in zip(table.to_pylist(), rows, strict=True):
        assert_same_bits(np.asarray(Image.open(io.BytesIO(stored["depth"]))), row["depth"])
        assert_same_bits(np.load(io.BytesIO(stored["boxes"])), row["boxes"])
        assert_same_bits(np.load(io.BytesIO(stored["packed"]))["arr"], row["packed"])
        assert (stored["id"], stored["price"]) == (row["id"], row["price"])


@pytest.mark.parametrize("codec", ["png", "jpeg", "webp"])
def test_red_is_red_in_an_independent_decoder(tmp_path, codec):
    schema = {"image": Field("uint8", (16, 16, 3), codec=codec)}
    smalti.write_dataset(tmp_path, [{"image": Image.new("RGB", (16, 16), "red")}], schema=schema)
    image = Image.open(io.BytesIO(pq.read_table(tmp_path)["image"][0].as_py()))
    assert image.format == codec.upper()
    assert np.abs(np.asarray(image).astype(int) - [255, 0, 0]).max() <= 2


def test_files_are_kept_if_they_fit_and_converted_if_not(tmp_path):
    colour = picture(8, 8)
    files = [encode(colour, "PNG"), encode(colour, "JPEG"), encode(colour.convert("L"), "PNG")]
    rows = [{"id": 0, "image": file} for file in files]
    smalti.write_dataset(tmp_path, rows, schema=IMAGE)
    stored = pq.read_table(tmp_path)["image"].to_pylist()
    assert stored[0] == files[0]
    for cell, file in zip(stored, files, strict=True):
        image = Image.open(io.BytesIO(cell))
        assert image.format == "PNG"
        assert_same_bits(np.asarray(image), Image.open(io.BytesIO(file)).convert("RGB"))


def test_images_lie_in_plain_uncompressed_pages_of_8_mb(tmp_path):
    rows = ({"raw": bytes([row]) * (1 << 20)} for row in range(20))
    smalti.write_dataset(tmp_path, rows, schema={"raw": Field("bytes")})
    path = tmp_path / "part-00000.parquet"
    chunk = pq.read_metadata(path).row_group(0).column(0)
    assert (chunk.compression, chunk.has_dictionary_page) == ("UNCOMPRESSED", False)
    assert chunk.has_offset_index
    content = path.read_bytes()
    starts = [content.index(bytes([row]) * 1024) for row in range(1, 20)]
    # A page's header lies between two values, besides the length of the second.
    assert [row + 2 for row, gap in enumerate(np.diff(starts)) if gap > (1 << 20) + 8] == [8, 16]


def test_maker_of_rows_may_reuse_its_array(tmp_path):
    def rows(pixels):
        for number in range(5000):
            pixels[..., 0], pixels[..., 1] = number % 256, number // 256
            yield {"id": number, "image": pixels}

    smalti.write_dataset(tmp_path, rows(np.zeros((1, 1, 3), np.uint8)), schema=IMAGE)
    assert ids(smalti.open_dataset(tmp_path).batches(999)) == list(range(5000))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("id", None, "not nullable"),
        ("id", 1.5, "expected int64"),
        ("id", 2**63, "range"),
        ("small", -1, "range"),
        ("flag", 1, "expected bool"),
        ("score", 1e60, "range"),
        ("note", b"a", "expected str"),
        ("raw", 1, "expected bytes"),
        ("price", decimal.Decimal("1.234"), "escal"),
        ("score", 2**24 + 1, "not exact"),
        ("boxes", [[1e60, 0, 0, 0]], "range"),
        ("boxes", [[2**24 + 1, 0, 0, 0]], "not exact"),
        ("time", np.datetime64(1, "ns"), "microseconds"),
        ("time", datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), "time zone"),
        ("frame", np.zeros((4, 5, 3)), r"uint8\[4,5,3\].*float64\[4,5,3\]"),
        ("frame", np.zeros((4, 5), np.uint8), r"got uint8\[4,5\]"),
        ("frame", marked(1)[:-20], "PNG"),
        ("boxes", np.zeros((1, 3), np.float32), r"float32\[\?,4\]"),
        ("packed", [1.5, 2], "float64"),
        ("words", np.array([{}]), "bject"),
        ("words", np.array([b"a"]), "got bytes"),
        ("stray", 1, "no such field"),
    ],
)
def test_row_that_breaks_the_schema_is_refused_and_leaves_nothing(tmp_path, name, value, message):
    rows = sample_rows(4)
    rows[2][name] = value
    with pytest.raises(smalti.InvalidInputError, match=f'row 2, field "{name}": .*{message}'):
        smalti.write_dataset(tmp_path / "set", rows, schema=SCHEMA)
    assert list(tmp_path.iterdir()) == []


def test_python_values_are_taken_where_nothing_is_lost(tmp_path):
    schema = {"a": Field("float32", (None,)), "t": Field("datetime64"), "n": Field("uint8")}
    rows = [{"a": a, "t": datetime.date(2020, 1, 2), "n": np.int64(3)} for a in [[1, 2.5], []]]
    smalti.write_dataset(tmp_path, rows, schema=schema)
    dataset = smalti.open_dataset(tmp_path)
    assert_same_values(column(dataset, "a"), [np.float32([1, 2.5]), np.float32([])])
    assert column(dataset, "t") == [np.datetime64("2020-01-02")] * 2


def test_schemas_that_cannot_be_written(tmp_path):
    for schema in [
        {},
        {"a": Field("float32", (4, 4), codec="png")},
        {"a": Field("uint8", (4, 4, 4), codec="jpeg")},
        {"a": Field("uint8", (4, 4), codec="gif")},
        {"a": Field("uint8", (4, 4), codec="jpeg", quality=0)},
        {"a": Field("uint8", (-1,))},
        {"a": Field("object")},
    ]:
        with pytest.raises(smalti.InvalidInputError):
            smalti.write_dataset(tmp_path / "set", [], schema=schema)
    assert list(tmp_path.iterdir()) == []


def test_dataset_appears_at_once_and_replaces_only_its_own_kind(tmp_path):
    path = tmp_path / "set"

    def rows(count, expected_meanwhile):
        yield from ({"id": number, "image": marked(number)} for number in range(count))
        assert (len(smalti.open_dataset(path)) if path.exists() else None) == expected_meanwhile

    smalti.write_dataset(path, rows(3, None), schema=IMAGE)
    with pytest.raises(smalti.FileError, match="overwrite"):
        smalti.write_dataset(path, [], schema=IMAGE)
    with pytest.raises(AssertionError):
        smalti.write_dataset(path, rows(1, -1), schema=IMAGE, overwrite=True)
    smalti.write_dataset(path, rows(0, 3), schema=IMAGE, overwrite=True)
    assert list(smalti.open_dataset(path).rows()) == []

    (path / "notes.txt").write_text("mine")
    with pytest.raises(smalti.FileError, match=r"did not write .*notes\.txt"):
        smalti.write_dataset(path, [], schema=IMAGE, overwrite=True)
    assert [entry.name for entry in tmp_path.iterdir()] == ["set"]
    assert (path / "notes.txt").read_text() == "mine"


def test_pack(tmp_path):
    for number in range(20):
        (folder := tmp_path / "photos" / "ab"[number // 10]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:02}.png").write_bytes(marked(number) if number != 4 else b"damaged")
    source, packed = tmp_path / "photos", tmp_path / "packed"
    assert "04.png" in run("pack", source, "-o", packed, status=1).stderr
    assert not packed.exists()

    summary = report("pack", source, "-o", packed, "--on-error", "skip", "--shuffle")
    assert (summary["rows"], summary["skipped"]) == (19, 1)
    table = pq.read_table(packed).to_pydict()
    numbers = [int(path[2:4]) for path in table["path"]]
    assert sorted(numbers) == [n for n in range(20) if n != 4] != numbers
    assert table["image"] == [marked(number) for number in numbers]
    assert table["label"] == [number // 10 for number in numbers]

    source, packed = packed, tmp_path / "again"
    run("pack", source, "-o", packed, "--codec", "jpeg", "--columns", "image,label")
    dataset = smalti.open_dataset(packed)
    assert (list(dataset.columns), dataset.class_names) == (["image", "label"], ["a", "b"])
    assert pq.read_table(packed)["image"][0].as_py().startswith(b"\xff\xd8")
