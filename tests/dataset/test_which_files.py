"""Which of a folder's files are the dataset, and what is said of the others."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.datasets import archive, column, marked, numbers, put
from support.jobs import RECIPE, classifier, report, run, write

PHOTOS = [f"{n}.png" for n in range(4)]


def endings_left_out(dataset):
    return {kind.ending: kind.files for kind in dataset.left_out}


@pytest.mark.parametrize(
    ("other", "format", "noun"),
    [("misc/backup.tar.gz", "webdataset", "tar archive"), ("b.parquet", "parquet", "Parquet file")],
)
def test_two_kinds_of_data_need_one_chosen(tmp_path, other, format, noun):
    put(tmp_path, [*PHOTOS, other])
    with pytest.raises(smalti.InvalidInputError, match=f"4 images.* 1 {noun}.*format="):
        smalti.open_dataset(tmp_path)
    assert numbers(smalti.open_dataset(tmp_path, format=format)) == [4]
    assert numbers(smalti.open_dataset(tmp_path, format="images")) == [0, 1, 2, 3]
    assert report("inspect", tmp_path, "--format", "images")["left_out"][0]["count"] == 1


def test_hub_repository_with_a_logo_opens_unaided(tmp_path):
    put(tmp_path, ["data/train-00000-of-00001.parquet", "figure.png", "README.md"])
    dataset = smalti.open_dataset(tmp_path)
    assert (numbers(dataset), endings_left_out(dataset)) == ([0], {".png": 1, ".md": 1})


def test_what_smalti_writes_into_a_folder_never_joins_it(tmp_path):
    model = classifier(tmp_path / "model.onnx")
    for name, files in {"photos": PHOTOS, "tables": ["a.parquet", "b.parquet"]}.items():
        folder = put(tmp_path / name, files)
        run("predict", model, folder, "-o", folder / "out.parquet", "--preprocess", RECIPE)
        run("pack", folder, "-o", folder / "packed")
        smalti.mosaic.TileLibrary(folder).save(folder / "library.parquet")
        dataset = smalti.open_dataset(folder)
        assert numbers(dataset) == list(range(len(files)))
        assert endings_left_out(dataset) == {".parquet": 3}
        assert numbers(smalti.open_dataset(folder / "packed")) == list(range(len(files)))


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_table_with_a_log_is_refused_unless_its_files_are_listed(tmp_path, mark, name):
    put(tmp_path, ["data/a.parquet", "data/b.parquet", mark])
    with pytest.raises(smalti.Error, match=name):
        smalti.open_dataset(tmp_path)
    assert numbers(smalti.open_dataset([tmp_path / "data/b.parquet"])) == [1]


def test_files_with_odd_names_are_read_or_counted(tmp_path):
    tables = put(tmp_path / "tables", ["a.parquet", "b.parquet.gzip", "c.parquet", "notes.txt"])
    (tables / "c.parquet").rename(tables / "d_000000_0")
    dataset = smalti.open_dataset(tables)
    assert (numbers(dataset), endings_left_out(dataset)) == ([0, 1, 2], {".txt": 1})

    photos = put(tmp_path / "photos", ["a.png", "b.jpg_large", "c.mpo", "noext", "z.cr2"])
    dataset = smalti.open_dataset(photos)
    assert (numbers(dataset), endings_left_out(dataset)) == ([0, 1, 2, 3], {".cr2": 1})
    job = ("predict", classifier(tmp_path / "m.onnx"), photos, "--preprocess", RECIPE)
    assert "1 .cr2 file (camera raw" in run(*job).stderr
    assert "1 .cr2 file" in run("inspect", photos).stdout
    with pytest.raises(smalti.InvalidInputError, match=r"1 \.nef file \(camera raw"):
        smalti.open_dataset(put(tmp_path / "raw", ["a.NEF"]))


@pytest.mark.parametrize("junk", ["@eaDir", "$RECYCLE.BIN", "__MACOSX", "_temporary"])
def test_folders_of_the_system_give_no_rows(tmp_path, junk):
    ending = "parquet" if junk == "_temporary" else "png"
    put(tmp_path, [f"a.{ending}", f"{junk}/0/b.{ending}"])
    for location in (tmp_path, f"{tmp_path}/**/*.{ending}"):
        assert numbers(smalti.open_dataset(location)) == [0]


def test_tar_has_a_row_for_each_sample_and_one_column_of_images(tmp_path):
    members = {"a.png": marked(0), "b.jpg": marked(1), "b.cls": b"8", "a.cls": b"7"}
    dataset = smalti.open_dataset(archive(tmp_path / "a.tar", members))
    assert (numbers(dataset), column(dataset, "cls")) == ([0, 1], [7, 8])

    members = {"x.1.png": marked(0), "x.1.cls": b"7", "x.2.png": marked(1), "x.2.cls": b"8"}
    dataset = smalti.open_dataset(archive(tmp_path / "b.tar", members))
    assert (numbers(dataset), column(dataset, "cls")) == ([0, 1], [7, 8])


def test_files_beside_each_image_are_columns_and_are_packed(tmp_path):
    photos = put(tmp_path / "photos", PHOTOS)
    for number in (0, 1, 3):
        (photos / f"{number}.json").write_text(json.dumps({"n": number}))
    run("pack", photos, "-o", tmp_path / "packed")
    notes = column(smalti.open_dataset(tmp_path / "packed"), "json")
    assert [note and json.loads(note)["n"] for note in notes] == [0, 1, None, 3]


def test_class_names_that_differ_between_files_are_refused(tmp_path):
    for name, classes in {"a": ["cat", "dog"], "b": ["ant", "cat"]}.items():
        source = put(tmp_path / f"{name}-photos", [f"{one}/1.png" for one in classes])
        run("pack", source, "-o", tmp_path / "both" / name)
    with pytest.raises(smalti.InvalidInputError, match='"label"'):
        smalti.open_dataset(tmp_path / "both")


@pytest.mark.parametrize(
    ("value", "one", "other"),
    [
        ("x", pa.string(), pa.string_view()),
        ("x", pa.dictionary(pa.int32(), pa.string()), pa.string()),
        (b"x", pa.binary_view(), pa.binary()),
    ],
)
def test_files_of_two_writers_are_one_dataset(tmp_path, value, one, other):
    write(tmp_path / "a.parquet", {"n": pa.array([value], one)})
    write(tmp_path / "b.parquet", {"n": pa.array([value], other)})
    write(tmp_path / "c.parquet", {"n": pa.array([], pa.float64())})
    assert column(smalti.open_dataset(tmp_path), "n") == [value, value]


@pytest.mark.parametrize("name", ["text", "image"])
def test_checksums_of_pages_are_checked(tmp_path, name):
    path, values = tmp_path / "a.parquet", {"text": ["some words"], "image": [marked(1) + b"tail"]}
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table(values), path, write_page_checksum=True, **options)
    assert len(column(smalti.open_dataset(path), name)) == 1
    path.write_bytes(path.read_bytes().replace(b"words", b"wordz").replace(b"tail", b"tall"))
    with pytest.raises(smalti.Error, match="checksum"):
        column(smalti.open_dataset(path), name)
