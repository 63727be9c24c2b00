"""Images and columns come out of Parquet as pyarrow put them in."""

import contextlib
import datetime
import decimal
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from support.jobs import RECIPE, identity, images, predicted, tensors, write
from support.pictures import assert_same_bits, encode

FILES = images(23)
SMALL_PAGES = {"data_page_size": 1, "write_batch_size": 3}
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return smalti.load(identity(tmp_path_factory.mktemp("model") / "identity.onnx"))


def assert_rows(batch, cells):
    present = [cell is not None for cell in cells]
    assert [error is None for error in batch["error"]] == present
    assert_same_bits(np.asarray(batch["y"])[present], tensors(filter(None, cells)))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False, "compression": "none"},
        {"use_dictionary": False, "compression": "snappy", **SMALL_PAGES},
        {"use_dictionary": False, "compression": "zstd", **SMALL_PAGES},
        {"compression": "gzip", "row_group_size": 5, "write_page_checksum": True},
        {"compression": "lz4", "version": "1.0", **SMALL_PAGES},
        {"dictionary_pagesize_limit": 2000, **SMALL_PAGES},
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", **SMALL_PAGES},
        {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"},
    ],
    ids=str,
)
@pytest.mark.parametrize("memory_budget", [None, 1])
def test_every_kind_of_page(model, tmp_path, options, version, memory_budget):
    cells = [None, *FILES, *[None] * 7, *FILES[::-2], None]
    path = write(tmp_path / "a.parquet", {"image": cells}, data_page_version=version, **options)
    assert_rows(predicted(model, path, memory_budget=memory_budget), cells)


@pytest.mark.parametrize("use_dictionary", [True, False])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["snappy", "none"])
def test_large_pages_arrive_intact(model, tmp_path, compression, version, use_dictionary):
    """Stored PNGs leave Snappy runs, repeats and long literals, and have checksums of their own."""
    rng = np.random.default_rng(0)
    cells = [None]
    for period in [1, 2, 7, 61, 700, 3000, 50_000, 1 << 20]:
        pixels = np.resize(rng.integers(0, 256, period, np.uint8), (300, 301, 3))
        pixels.flat[rng.integers(0, pixels.size, 200)] = 0
        cells.append(encode(Image.fromarray(pixels), "PNG", compress_level=0))
    options = {"compression": compression, "use_dictionary": use_dictionary}
    path = write(tmp_path / "a.parquet", {"image": cells}, data_page_version=version, **options)
    assert_rows(predicted(model, path), cells)


@pytest.mark.parametrize("nullable", [True, False])
@pytest.mark.parametrize(
    "kind", [pa.large_binary(), pa.binary_view(), pa.dictionary(pa.int32(), pa.binary())], ids=str
)
def test_every_binary_type(model, tmp_path, kind, nullable):
    table = pa.table([pa.array(FILES, kind)], pa.schema([pa.field("jpg", kind, nullable)]))
    assert_rows(predicted(model, write(tmp_path / "a.parquet", table)), FILES)


def test_struct_with_nulls_at_either_level(model, tmp_path):
    cells = [{"bytes": FILES[0], "path": "a"}, None, {}, {"bytes": FILES[1]}]
    batch = predicted(model, write(tmp_path / "a.parquet", {"image": pa.array(cells, IMAGE)}))
    assert_rows(batch, [FILES[0], None, None, FILES[1]])
    assert list(batch["image.path"]) == ["a", None, None, None]
    assert batch["error"][1] == batch["error"][2] == "the image is null"


def test_paths_are_followed_only_inside_the_dataset(model, tmp_path):
    root = tmp_path / "set"
    (root / "data").mkdir(parents=True)
    (tmp_path / "set-private").mkdir()
    for path in ["set/top.png", "set/data/near.png", "set-private/secret.png"]:
        (tmp_path / path).write_bytes(FILES[0])
    (root / "link.png").symlink_to(tmp_path / "set-private/secret.png")
    os.mkfifo(root / "pipe")
    inside = ["top.png", "near.png", "../top.png", str(root / "top.png")]
    outside = ["../set-private/secret.png", str(tmp_path / "set-private/secret.png"), "link.png"]
    unreadable = ["missing.png", "pipe", "data", "hf://datasets/a/b.png"]
    cells = pa.array([{"path": path} for path in inside + outside + unreadable], IMAGE)
    write(root / "data/a.parquet", {"image": cells})
    batch = predicted(model, root)
    assert_rows(batch, [FILES[0]] * 4 + [None] * 7)
    assert all("not inside the dataset's folder" in error for error in batch["error"][4:7])


def test_image_column_is_found_by_content_or_must_be_named(model, tmp_path):
    path = write(tmp_path / "a.parquet", {"hash": [b"abc"] * 2, "frame": [None, FILES[0]]})
    assert_rows(predicted(model, path), [None, FILES[0]])

    nested = [{"view": FILES[2]}]
    path = write(tmp_path / "b.parquet", {"l": FILES[:1], "r": FILES[1:2], "s": nested, "n": [1]})
    assert_rows(predicted(model, path, image="r"), FILES[1:2])
    assert_rows(predicted(model, path, image="s.view"), FILES[2:3])
    for image, message in [(None, r"several .*\(l, r\)"), ("n", "is int64"), ("q", "l, r, s, n")]:
        with pytest.raises(smalti.InvalidInputError, match=message):
            predicted(model, path, image=image)
    with pytest.raises(smalti.InvalidInputError, match="no column of images"):
        predicted(model, write(tmp_path / "c.parquet", {"id": [1]}))


def test_kept_columns_keep_their_types_and_nulls(model, tmp_path):
    scalars = {
        "small": pa.array([1, None, -3], pa.int8()),
        "large": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "flag": [None, True, False],
        "text": pa.array(["é", "", None], pa.large_string()),
        "category": pa.array(["a", None, "a"]).dictionary_encode(),
        "price": [decimal.Decimal("-1.50"), None, decimal.Decimal("20.25")],
        "day": [datetime.date(2020, 1, 2), None, None],
        "time": pa.array([1, None, 3], pa.timestamp("ns", "Europe/Rome")),
        "nothing": pa.nulls(3),
        "with.dot": [0.5, None, 1.5],
    }
    others = {"boxes": [[[1.0]], [], None], "meta": [{"a": {"b": 1}}, None, {"a": None}]}
    source = write(
        tmp_path / "a.parquet", {"image": FILES[:3]} | scalars | others, row_group_size=2
    )

    smalti.predict(model, source, tmp_path / "default.parquet", preprocess=RECIPE)
    result = pq.read_table(tmp_path / "default.parquet").drop_columns(["y", "error"])
    assert result.schema.types == pq.read_table(source).select(list(scalars)).schema.types
    assert result.column_names == list(scalars)
    assert result.drop_columns("category").equals(pa.table(scalars).drop_columns("category"))
    assert result["category"].to_pylist() == ["a", None, "a"]

    keep = ["meta.a.b", "boxes", "with.dot", "meta", "image"]
    smalti.predict(model, source, tmp_path / "chosen.parquet", preprocess=RECIPE, keep=keep)
    assert pq.read_table(tmp_path / "chosen.parquet").select(keep).to_pydict() == {
        "meta.a.b": [1, None, None],
        "with.dot": scalars["with.dot"],
        "image": FILES[:3],
        **others,
    }

    batch = predicted(model, source)
    assert (batch["large"].dtype, batch["large"].tolist()) == (np.uint64, [2**64 - 1, 0, None])
    assert (batch["flag"].dtype, batch["flag"].tolist()) == (bool, [None, True, False])
    assert batch["text"].tolist() == ["é", "", None]


def test_files_with_unlike_schemas(model, tmp_path):
    write(tmp_path / "0.parquet", {"image": FILES[:1], "n": pa.array([1], "int8"), "s": [None]})
    write(tmp_path / "1.parquet", {"image": pa.array([], pa.binary())})
    write(tmp_path / "2.parquet", {"s": ["b"], "image": pa.array(FILES[1:2], pa.large_binary())})
    write(tmp_path / "3.parquet", {"image": [None], "n": [1000]})
    batch = predicted(model, tmp_path)
    assert_rows(batch, [*FILES[:2], None])
    assert (batch["n"].tolist(), batch["s"].tolist()) == ([1, None, 1000], [None, "b", None])

    write(tmp_path / "4.parquet", {"n": [1]})
    with pytest.raises(smalti.InvalidInputError, match=r'4\.parquet has no column "image"'):
        predicted(model, tmp_path)
    write(tmp_path / "4.parquet", {"n": ["text"]})
    with pytest.raises(smalti.Error, match=r"4\.parquet.*\bn\b"):
        smalti.open_dataset(tmp_path)


def test_file_that_changes_after_opening_is_refused(model, tmp_path):
    dataset = smalti.open_dataset(write(tmp_path / "a.parquet", {"image": FILES}))
    write(tmp_path / "a.parquet", {"image": FILES[:2]})
    with pytest.raises(smalti.FileError, match="changed after"):
        predicted(model, dataset)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "none", "use_dictionary": False, "data_page_version": "2.0"}]
)
def test_damaged_files_give_errors_and_never_crash(model, tmp_path, options):
    path = tmp_path / "a.parquet"
    cells = pa.array([{"bytes": b"short" * 9, "path": "a"}, None, {"path": "b"}] * 3, IMAGE)
    whole = write(
        path, {"id": range(9), "image": cells}, store_schema=False, **options
    ).read_bytes()
    for length in [0, 3, 12, len(whole) // 2, len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(smalti.InvalidInputError, match=r"a\.parquet"):
            smalti.open_dataset(path)

    rng = np.random.default_rng(0)
    read = 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + rng.bytes(1) + whole[position + 1 :])
        with contextlib.suppress(smalti.Error):
            read += bool(next(smalti.predict_batches(model, path, preprocess=RECIPE), None))
    assert 0 < read < len(whole)


def test_image_column_of_a_petastorm_dataset_is_found(model, test_data):
    folder = max(path for path in (test_data / "petastorm-legacy").iterdir() if path.is_dir())
    files = sorted(map(str, folder.rglob("*.parquet")))
    cells = [
        cell for file in files for cell in pq.ParquetFile(file).read()["image_png"].to_pylist()
    ]
    assert_rows(predicted(model, folder), cells)


def test_dictionary_index_out_of_range_is_refused(model, tmp_path):
    kinds = pa.array(["a", "b", "c"] * 3).dictionary_encode()
    options = {"compression": "none", "use_dictionary": ["kind"]}
    path = write(tmp_path / "a.parquet", {"kind": kinds, "image": FILES[:9]}, **options)
    # Indices of two bits each, packed: 0 1 2 0, 1 2 0 1.
    path.write_bytes(path.read_bytes().replace(b"\x24\x49", b"\xff\xff", 1))
    with pytest.raises(smalti.InvalidInputError, match=r"a\.parquet"):
        smalti.predict(model, path, tmp_path / "out.jsonl", preprocess=RECIPE)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_large_compressed_values_in_any_order(tmp_path, version, use_dictionary, codec):
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(0, 13, 150)).astype(int)
    # The repeats give Snappy something to copy, around the values' lengths too.
    cells = [b"abcd" * 9 + rng.bytes(size) + b"abcd" * (size // 99) for size in sizes]
    cells[7:9] = [None, cells[-1]]
    options = {"data_page_version": version, "use_dictionary": use_dictionary, "compression": codec}
    dataset = smalti.open_dataset(
        write(tmp_path / "a.parquet", {"id": range(150), "x": cells}, **options)
    )
    for options in [{}, {"shuffle": True}, {"shuffle": True, "memory_budget": 1 << 20}]:
        assert {row["id"]: row["x"] for row in dataset.rows(**options)} == dict(enumerate(cells))


@pytest.mark.parametrize("header", [b"\6\0\x10", b"\1\0\x10"], ids=["unknown", "last"])
def test_a_large_zstandard_page_with_a_damaged_block(tmp_path, header):
    cells = [np.random.default_rng(row).bytes(100_000) for row in range(40)]
    path = write(tmp_path / "a.parquet", {"x": cells}, compression="zstd")
    path.write_bytes(path.read_bytes().replace(b"\0\0\x10", header, 1))  # Of 128 KiB, stored.
    with pytest.raises(smalti.InvalidInputError, match=r"a\.parquet.*Zstandard data is damaged"):
        list(smalti.open_dataset(path).rows())


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_hole_in_a_large_zstandard_page_is_refused_as_pyarrow_does(tmp_path, use_dictionary):
    """Zeros are a length too, and some runs of them are valid Zstandard."""
    cells = [np.random.default_rng(row).bytes(100_000) for row in range(40)]
    # A page of the second version that would not shrink is stored as it is.
    options = {"compression": "zstd", "use_dictionary": use_dictionary, "data_page_version": "1.0"}
    refusals = 0
    for size in range(200_000, 200_012):
        path = write(tmp_path / f"{size}.parquet", {"x": cells}, **options)
        with path.open("r+b") as file:
            file.seek(2_000_000)
            file.write(bytes(size))
        try:
            pq.read_table(path)
        except OSError:
            refusals += 1
            with pytest.raises(smalti.InvalidInputError, match="Zstandard data is damaged"):
                list(smalti.open_dataset(path).rows())
    assert refusals > 0


@pytest.mark.parametrize("codec", ["zstd", "gzip"])
def test_pages_that_are_unpacked_ahead_tell_of_damage_in_their_turn(tmp_path, codec):
    cells = [np.random.default_rng(row).bytes(40_000) * 2 for row in range(200)]
    options = {"use_dictionary": False, "write_batch_size": 4, "data_page_size": 1}
    path = write(tmp_path / "a.parquet", {"x": cells}, compression=codec, **options)
    assert [row["x"] for row in smalti.open_dataset(path).rows()] == cells

    options |= {"write_page_checksum": True, "write_statistics": False}
    path = write(tmp_path / "b.parquet", {"x": cells}, compression=codec, **options)
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) * 150 // 200] ^= 1
    path.write_bytes(damaged)
    rows = smalti.open_dataset(path).rows()
    assert [next(rows)["x"] for _ in range(148)] == cells[:148]
    with pytest.raises(smalti.InvalidInputError, match="checksum"):
        next(rows)
