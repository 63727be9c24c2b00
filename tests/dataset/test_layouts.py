"""Each layout of dataset gives the right rows, to the reader and to `predict`."""

import io
import json
import pickle
import tarfile

import numpy as np
import pyarrow as pa
import pytest
import smalti
from smalti import Field
from support.datasets import assert_same_values, column, npy
from support.jobs import RECIPE, identity, images, predicted, report, tensors, write
from support.pictures import assert_same_bits, upright

FILES = images(6)
PIXELS = [np.asarray(upright(file)) for file in FILES]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return smalti.load(identity(tmp_path_factory.mktemp("layouts") / "identity.onnx"))


def put(folder, names):
    for name, file in zip(names, FILES, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(file)


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w", format=format) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def hugging_face(folder):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["a", "b"]}}
    cells = [{"bytes": file, "path": f"{row}.jpg"} for row, file in enumerate(FILES)]
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    write(folder / "a.parquet", pa.table({"image": cells, "label": [0, 1] * 3}, metadata=metadata))
    return "image"


def spark_image(folder):
    sizes = dict.fromkeys(["height", "width", "nChannels", "mode"], pa.int32())
    kind = pa.struct({"origin": pa.string(), **sizes, "data": pa.binary()})
    cells = [("file:/a", *p.shape, 16, p[..., ::-1].tobytes()) for p in PIXELS]
    write(folder / "a.parquet", {"image": pa.array(cells, kind)})
    return "image"


def binary_file(folder):
    times = pa.array(range(6), pa.timestamp("us"))
    table = {"path": ["file:/a.jpg"] * 6, "modificationTime": times, "content": FILES}
    write(folder / "a.parquet", table, use_deprecated_int96_timestamps=True)
    return "content"


def column_of_paths(folder):
    names = [f"pictures/{row}.jpg" for row in range(6)]
    put(folder / "elsewhere", names)
    write(folder / "elsewhere/a.parquet", {"caption": ["a.png"] * 6, "file": names})
    return "file"


def arrays_of_pixels(folder):
    write(folder / "a.parquet", {"pixels": [npy(pixels) for pixels in PIXELS]})
    return "pixels"


def image_folder(folder):
    put(folder, [f"{'ab'[row // 3]}/{row}.png" for row in range(6)])
    return "image"


def webdataset(folder):
    for name, rows in [("0.tar", range(4)), ("1.tar.gz", range(4, 6))]:
        members = [(f"{n}.jpg", FILES[n]) for n in rows]
        write_tar(folder / name, members)
    write(folder / "0.parquet", {"key": ["0"]})
    return "jpg"


@pytest.mark.parametrize(
    "layout",
    [
        hugging_face,
        spark_image,
        binary_file,
        column_of_paths,
        arrays_of_pixels,
        image_folder,
        webdataset,
    ],
)
def test_layout_is_read_predicted_inspected_and_packed(model, tmp_path, layout):
    (folder := tmp_path / "source").mkdir()
    name = layout(folder)
    location = folder / "elsewhere/a.parquet" if layout is column_of_paths else folder
    dataset = smalti.open_dataset(f"file://{location}")
    assert_same_values(column(dataset, name), PIXELS)
    (batch,) = dataset.batches(6, preprocess={name: RECIPE})
    assert_same_bits(batch[name], tensors(FILES))
    assert_same_bits(predicted(model, dataset)["y"], tensors(FILES))
    held = dataset.split(0.5)[1]
    assert_same_bits(predicted(model, held)["y"], column(held, name, preprocess={name: RECIPE}))

    smalti.write_dataset(tmp_path / "packed", dataset)
    packed = smalti.open_dataset(tmp_path / "packed")
    assert_same_values(column(packed, name), PIXELS)
    assert packed.class_names == dataset.class_names
    if layout in (hugging_face, webdataset):
        facts = report("inspect", location)
        assert (facts["rows"], facts["image_columns"]) == (6, [name])


def test_class_names(tmp_path):
    hugging_face(tmp_path / "table")
    assert smalti.open_dataset(tmp_path / "table").class_names == ["a", "b"]

    names = ["train/cat/deep/1.png", "train/Dog/2.png", "train/ant/3.png", "val/cat/4.png"]
    put(tmp_path / "set", names)
    for split, labels in [("train", [0, 1, 2]), ("val", [2])]:
        dataset = smalti.open_dataset(tmp_path / "set", split=split)
        assert (dataset.class_names, column(dataset, "label")) == (["Dog", "ant", "cat"], labels)
    assert smalti.open_dataset(tmp_path / "set/train").class_names == ["Dog", "ant", "cat"]
    assert smalti.open_dataset(tmp_path / "set/train/ant").class_names is None

    put(tmp_path / "vehicles", ["bus/1.png", "train/2.png"])
    assert smalti.open_dataset(tmp_path / "vehicles").class_names == ["bus", "train"]


def test_failed_downloads_of_img2dataset(tmp_path):
    table = {"key": ["0", "1", "2"], "status": ["failed_to_download", "success", "success"]}
    dataset = smalti.open_dataset(
        write(tmp_path / "0.parquet", table | {"jpg": [None, *FILES[:2]]})
    )
    assert_same_values(column(dataset, "jpg"), [None, *PIXELS[:2]])
    with pytest.raises(smalti.InvalidInputError, match='row 0, column "jpg": the image is null'):
        next(dataset.batches(2, preprocess=RECIPE))
    for options in [{"on_error": "skip"}, {"filters": [("status", "=", "success")]}]:
        (batch,) = dataset.batches(2, preprocess=RECIPE, **options)
        assert batch["key"].tolist() == ["1", "2"]


def test_spark_images_that_are_grey_transparent_or_undecodable(tmp_path):
    sizes = dict.fromkeys(["height", "width", "nChannels"], pa.int32())
    cells = [(1, 1, 1, b"\x09"), (1, 1, 4, b"\1\2\3\4"), (-1, -1, -1, b""), (9, 9, 3, b"short")]
    table = {"image": pa.array(cells, pa.struct(sizes | {"data": pa.binary()}))}
    rows = smalti.open_dataset(write(tmp_path / "a.parquet", table)).rows(on_error="skip")
    assert [row["image"].tolist() for row in rows] == [[[[9, 9, 9]]], [[[3, 2, 1]]]]
    assert rows.skipped == 2


def test_paths_outside_the_dataset_need_an_image_root(tmp_path):
    put(tmp_path / "pictures", ["a.png", "b.png"])
    names = [str(tmp_path / "pictures/a.png"), "b.png", "../table/a.parquet/../../secret.png"]
    path = write(tmp_path / "table/a.parquet", {"file": names})
    (tmp_path / "secret.png").write_bytes(FILES[0])
    assert column(smalti.open_dataset(path), "file") == names
    rows = smalti.open_dataset(path, image_root=tmp_path / "pictures").rows(on_error="skip")
    assert_same_values([row["file"] for row in rows], PIXELS[:2])
    assert "not inside" in rows.errors[0]
    as_text = {"image_root": tmp_path / "pictures", "schema": {"file": Field("str")}}
    assert column(smalti.open_dataset(path, **as_text), "file") == names


def tagged(array, name, metadata):
    keys = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    return pa.table([array], pa.schema([pa.field("t", array.type, metadata=keys)]))


def test_tensor_columns(tmp_path):
    values = np.arange(72, dtype=np.float32).reshape(3, 2, 3, 4)
    storage = pa.array(values.reshape(3, -1).tolist(), pa.list_(pa.float32(), 24))
    turned = pa.fixed_shape_tensor(pa.float32(), (2, 3, 4), permutation=(2, 0, 1)).wrap_array(
        storage
    )
    flat = pa.array(values.reshape(3, -1).tolist(), pa.large_list(pa.float32()))
    nested = pa.array(values.tolist(), pa.list_(pa.list_(pa.list_(pa.float32()))))
    for table, expected in [
        ({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}, values),
        ({"t": turned}, values.transpose(0, 3, 1, 2)),
        ({"t": pa.array([[True, False]] * 3, pa.list_(pa.bool_(), 2))}, [[True, False]] * 3),
        (tagged(flat, "ray.data.arrow_tensor_v2", "[2, 3, 4]"), values),
        (tagged(flat, "ray.data.arrow_tensor_v2", pickle.dumps((2, 3, 4))), values),
        (
            tagged(
                nested, "datasets.features.features.Array3DExtensionType", '[[2,3,4],"float32"]'
            ),
            values,
        ),
    ]:
        dataset = smalti.open_dataset(write(tmp_path / "a.parquet", table, row_group_size=2))
        assert_same_bits(next(dataset.batches(3))["t"], expected)

    path = write(tmp_path / "b.parquet", {"t": flat})
    dataset = smalti.open_dataset(path, schema={"t": Field("float32", (None, 12))})
    assert_same_values(column(dataset, "t"), values.reshape(3, 2, 12))


def test_tensors_whose_shapes_vary(tmp_path):
    kind = pa.struct({"data": pa.list_(pa.uint8()), "shape": pa.list_(pa.int32(), 3)})
    cells = [(pixels.ravel().tolist(), pixels.shape) for pixels in PIXELS] + [([1], (2, 2, 2))]
    table = tagged(pa.array(cells, kind), "arrow.variable_shape_tensor", "{}")
    dataset = smalti.open_dataset(write(tmp_path / "a.parquet", table))
    assert_same_values(column(dataset, "t", on_error="skip"), PIXELS)
    batch = next(dataset.batches(6, preprocess={"t": RECIPE}))
    assert_same_bits(batch["t"], tensors(FILES))


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_webdataset_samples(tmp_path, format):
    long = "d.e/" + "x" * 90 + "/" + "é" * 20
    members = [
        ("__meta__/a.txt", b"skipped"),
        (f"{long}.JPG", FILES[0]),
        (f"{long}.cls", b"7\n"),
        (f"{long}.seg.npy", npy(np.int16([1, 2]))),
        ("README", b"skipped"),
        ("b.json", b'{"a": 1}'),
        ("b.jpg", FILES[1]),
    ]
    write_tar(tmp_path / "a.tar", members, format)
    first, second = smalti.open_dataset(tmp_path / "a.tar").rows()
    assert list(first) == ["__key__", "cls", "jpg", "json", "seg.npy"]
    assert (first["__key__"], first["cls"], first["json"]) == (long, 7, None)
    assert (second["__key__"], second["cls"], second["json"]) == ("b", None, '{"a": 1}')
    assert_same_values([first["seg.npy"], second["jpg"]], [np.int16([1, 2]), PIXELS[1]])


def test_damaged_archives_are_refused(tmp_path):
    path = tmp_path / "a.tar"
    write_tar(path, [("a.jpg", FILES[0]), ("a.jpg", FILES[1])])
    with pytest.raises(smalti.InvalidInputError, match='"a" has two files for "jpg"'):
        smalti.open_dataset(path)
    write_tar(path, [("a.cls", b"cat")])
    with pytest.raises(smalti.InvalidInputError, match=r'row 0 \("a"\), column "cls".*"cat"'):
        next(smalti.open_dataset(path).rows())
    whole = path.read_bytes()
    for damaged in [whole[:100], whole[:514], whole[:1024], b"b" + whole[1:]]:
        path.write_bytes(damaged)
        with pytest.raises(smalti.InvalidInputError, match=r"a\.tar"):
            smalti.open_dataset(path)


def test_hive_partitions_are_columns(tmp_path):
    folders = [
        "year=2023/code=007",
        "year=2024/code=a%2Fb+c",
        "year=__HIVE_DEFAULT_PARTITION__/code=1",
    ]
    for row, folder in enumerate(folders):
        write(tmp_path / folder / "0.parquet", {"id": [row, row]})
    (batch,) = smalti.open_dataset(tmp_path).batches(6)
    assert (batch["year"].dtype, batch["year"][::2].tolist()) == (np.int64, [2023, 2024, None])
    assert batch["code"][::2].tolist() == ["007", "a/b+c", "1"]
    assert list(smalti.open_dataset(tmp_path / "year=2023").columns) == ["id", "code"]
