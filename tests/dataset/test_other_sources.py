"""What other libraries and plain Python hand over."""

import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
import smalti
from PIL import Image
from support.datasets import archive, column, marked, number_of, numbers, put
from support.jobs import classifier, images, predicted, run, write
from support.pictures import assert_same_bits, encode, picture, upright


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.onnx")


@pytest.mark.heavy
@pytest.mark.parametrize("library", ["pandas", "polars", "duckdb", "pyarrow"])
def test_whatever_offers_an_arrow_stream(library, tmp_path, model):
    import duckdb
    import polars

    names = [f"{number}.png" for number in range(3)]
    put(tmp_path, names)
    for cells, options in [([*map(marked, range(3))], {}), (names, {"image_root": tmp_path})]:
        table = pa.table({"id": range(3), "image": cells, "note": list("abc")})
        source = {
            "pandas": table.to_pandas,
            "polars": lambda table=table: polars.from_arrow(table),
            "duckdb": lambda table=table: duckdb.from_arrow(table),
            "pyarrow": table.to_reader,
        }[library]()
        dataset = smalti.open_dataset(source, **options)
        assert numbers(dataset) == numbers(pickle.loads(pickle.dumps(dataset))) == [0, 1, 2]
        assert predicted(model, dataset)["note"].tolist() == list("abc")
    assert numbers(smalti.open_dataset(polars.Series([str(tmp_path / names[1])]))) == [1]


def test_an_iterable_of_images(model):
    files = [*images(4), encode(picture(9, 5), "JPEG", orientation=6)]
    expected = predicted(model, pa.table({"image": files}))["logits"]
    arrays = [np.asarray(upright(file)) for file in files]
    opened = [Image.open(io.BytesIO(file)) for file in files]
    for items in [files, arrays, opened, [files[0], arrays[1], *opened[2:]]]:
        assert_same_bits(predicted(model, iter(items))["logits"], expected)
        for image, array in zip(column(smalti.open_dataset(items), "image"), arrays, strict=True):
            assert_same_bits(image, array)
    errors = predicted(model, [b"junk", None, np.zeros((4, 4, 3), "f"), files[0]])["error"]
    assert [error is None for error in errors] == [False, False, False, True]
    assert len(smalti.open_dataset(np.zeros((5, 4, 4, 3), np.uint8))) == 5
    for one in (files[0], arrays[0]):
        with pytest.raises(smalti.InvalidInputError, match="put it in a list"):
            smalti.open_dataset(one)
    with pytest.raises(TypeError, match="item 1 is dict"):
        smalti.open_dataset([files[0], {}])


@pytest.mark.heavy
def test_hugging_faces_datasets_in_memory_and_saved(tmp_path):
    import datasets

    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["cat", "dog"])}
    rows = {"image": [{"bytes": marked(n), "path": None} for n in range(6)], "label": [0, 1] * 3}
    theirs = datasets.Dataset.from_dict(rows, datasets.Features(features))
    picked = smalti.open_dataset(theirs.select([4, 1]))
    assert (numbers(picked), picked.class_names) == ([4, 1], ["cat", "dog"])

    theirs.save_to_disk(tmp_path / "one", num_shards=3)
    theirs.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"label": 0})
    ours = smalti.open_dataset(tmp_path / "one")
    assert (numbers(ours), ours.class_names) == ([*range(6)], ["cat", "dog"])

    datasets.DatasetDict(old=theirs, new=theirs.select([3])).save_to_disk(tmp_path / "two")
    assert numbers(smalti.open_dataset(tmp_path / "two", split="new")) == [3]
    with pytest.raises(smalti.InvalidInputError, match=r"several splits \(new, old\)"):
        smalti.open_dataset(tmp_path / "two")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_feather_file(tmp_path):
    pa.feather.write_feather(pa.table({"image": [marked(3), marked(4)]}), tmp_path / "a.feather")
    assert numbers(smalti.open_dataset(tmp_path / "a.feather")) == [3, 4]


def test_braces(tmp_path):
    for number in range(8, 12):
        archive(tmp_path / f"db-{number:03}.tar", {f"{number}.png": marked(number)})
    put(tmp_path, ["{1,2}.png"])
    for name, expected in [
        ("db-{008..011}.tar", [8, 9, 10, 11]),
        ("db-0{11,08}.tar", [11, 8]),
        ("db-0{1..1}{1..0}.*", [11, 10]),
        ("{1,2}.png", [0]),
    ]:
        assert numbers(smalti.open_dataset(tmp_path / name)) == expected
    with pytest.raises(smalti.FileError, match=r"db-012\.tar"):
        smalti.open_dataset(tmp_path / "db-{008..012}.tar")
    for name in ["{0..99999999999}", "{0..9999}{0..9999}"]:
        with pytest.raises(smalti.LimitError, match="braces"):
            smalti.open_dataset(tmp_path / name)


def test_lists_of_images(tmp_path, model):
    lists = [[1], [2, 3], [], None]
    cells = [row and [{"bytes": marked(n), "path": "a.png"} for n in row] for row in lists]
    path = write(tmp_path / "a.parquet", {"images": cells})
    run("pack", path, "-o", tmp_path / "packed")
    for dataset in map(smalti.open_dataset, [path, tmp_path / "packed"]):
        assert [row and [*map(number_of, row)] for row in column(dataset, "images")] == lists
        assert len(next(dataset.batches(4))["images"][1]) == 2
    batch = predicted(model, path)
    assert_same_bits(batch["logits"].data[:1], predicted(model, [marked(1)])["logits"])
    assert batch["error"].tolist()[:2] == [None, "expected one image in the row, but it has 2"]


def test_dafts_images(tmp_path, model):
    """The types and metadata are those that Daft 0.7.26 writes."""
    pictures = [picture(4, 3).convert(mode) for mode in ("RGB", "L", "RGBA")]
    sizes = [("channel", pa.uint16()), ("height", pa.uint32()), ("width", pa.uint32())]
    varying = pa.struct([("data", pa.large_list(pa.uint8())), *sizes, ("mode", pa.uint8())])
    cells = [([*one.tobytes()], len(one.mode), 3, 4, len(one.mode)) for one in pictures]
    flat = [[*one.convert("RGB").tobytes()] for one in pictures]
    for kind, values, facts in [
        (varying, cells, {"Image": None}),
        (pa.list_(pa.uint8(), 36), flat, {"FixedShapeImage": ["RGB", 3, 4]}),
    ]:
        metadata = {
            "ARROW:extension:name": "daft.super_extension",
            "ARROW:extension:metadata": json.dumps({"datatype": facts}),
        }
        schema = pa.schema([pa.field("image", kind, metadata=metadata)])
        path = write(tmp_path / "a.parquet", pa.table({"image": values}, schema))
        for ours, theirs in zip(column(smalti.open_dataset(path), "image"), pictures, strict=True):
            assert_same_bits(ours, theirs.convert("RGB"))
        assert_same_bits(predicted(model, path)["logits"], predicted(model, pictures)["logits"])
