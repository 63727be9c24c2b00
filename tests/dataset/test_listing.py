"""Which files a location stands for, and in what order."""

import os

import pytest
import smalti
from support.jobs import identity, images, predicted, tensors, write
from support.pictures import assert_same_bits

FILES = images(6)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return smalti.load(identity(tmp_path_factory.mktemp("listing") / "identity.onnx"))


def put_images(folder, names):
    for index, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(FILES[index % len(FILES)])


def put_tables(folder, names):
    for name in names:
        write(folder / name, {"name": [name], "image": FILES[:1]})


def names_in(model, source, **options):
    return list(predicted(model, smalti.open_dataset(source, **options))["name"])


def test_folder_of_images(model, tmp_path):
    names = ["10.PNG", "9.jpeg", "B/deep/c.WebP", "_d.jpg", "a b/é.png", "a/[1].JPG"]
    put_images(tmp_path, [*names, ".hidden.png", "a/._1.JPG", ".cache/x.png", "notes.txt"])
    write(tmp_path / "metadata.parquet", {"file_name": names})
    dataset = smalti.open_dataset(tmp_path)
    assert (len(dataset), dataset.columns) == (6, {"path": "string", "image": "binary"})
    batch = predicted(model, dataset)
    assert list(batch["path"]) == names
    assert_same_bits(batch["y"], tensors(FILES))
    assert len(smalti.open_dataset(tmp_path / "a/[1].JPG")) == 1


def test_odd_entries_fail_their_own_rows(model, tmp_path):
    put_images(tmp_path, ["a.png", "sub/b.png", os.fsdecode(b"z\xff.png")])
    (tmp_path / "broken.png").symlink_to("nowhere")
    (tmp_path / "empty.png").touch()
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "twin").symlink_to("sub")
    batch = predicted(model, tmp_path)
    good = [path for path, error in zip(batch["path"], batch["error"], strict=True) if not error]
    assert good == ["a.png", "sub/b.png", "twin/b.png", "z\\xff.png"]
    assert len(batch["path"]) == 7


def test_folder_pattern_and_list_of_tables(model, tmp_path):
    names = ["a.parquet", "b/1.parquet", "b/c/2.PARQUET", "d.parquet"]
    put_tables(tmp_path, [*names, "_temporary/0.parquet", ".e.parquet"])
    put_images(tmp_path, ["banner.png"])
    assert names_in(model, tmp_path) == names
    assert names_in(model, f"{tmp_path}/?.parquet") == ["a.parquet", "d.parquet"]
    assert names_in(model, f"{tmp_path}/b/**/[12].*") == names[1:3]
    assert names_in(model, [tmp_path / "d.parquet", tmp_path / "b"]) == [names[3], *names[1:3]]


@pytest.mark.parametrize(
    "layout", ["data/{}-00000-of-00001-4f2a.parquet", "{}.parquet", "default/{}/0000.parquet"]
)
def test_several_splits_need_one_chosen(model, tmp_path, layout):
    put_tables(tmp_path, [layout.format(split) for split in ["train", "test", "validation"]])
    with pytest.raises(smalti.InvalidInputError, match=r"splits \(test, train, validation\)"):
        smalti.open_dataset(tmp_path)
    with pytest.raises(smalti.InvalidInputError, match=r'no split "dev".*test, train'):
        smalti.open_dataset(tmp_path, split="dev")
    assert names_in(model, tmp_path, split="test") == [layout.format("test")]
    assert names_in(model, f"{tmp_path}/**", split="train") == [layout.format("train")]
    assert len(smalti.open_dataset(f"{tmp_path}/**")) == 3


def test_splits_of_any_name(model, tmp_path):
    put_tables(tmp_path, ["test-00000-of-00001.parquet", "test_hard-00000-of-00001.parquet"])
    assert names_in(model, tmp_path, split="test") == ["test-00000-of-00001.parquet"]
    assert names_in(model, tmp_path, split="test_hard") == ["test_hard-00000-of-00001.parquet"]


def test_splits_of_images_are_folders(model, tmp_path):
    put_images(tmp_path, ["train/bus/1.png", "test/train/2.png", "test/bus/train-3.png"])
    with pytest.raises(smalti.InvalidInputError, match="several splits"):
        smalti.open_dataset(tmp_path)
    paths = predicted(model, smalti.open_dataset(tmp_path, split="test"))["path"]
    assert list(paths) == ["test/bus/train-3.png", "test/train/2.png"]
    assert len(smalti.open_dataset(tmp_path / "test")) == 2


def test_locations_that_are_no_dataset(tmp_path):
    for source, error, message in [
        (tmp_path / "missing.parquet", smalti.FileError, "missing.parquet: No such file"),
        (tmp_path / "*.parquet", smalti.FileError, "no file matches"),
        (tmp_path, smalti.InvalidInputError, "found none"),
        ([], smalti.InvalidInputError, "empty"),
        ("", smalti.InvalidInputError, "empty"),
        ("ftp://localhost/photos", smalti.UnsupportedError, "file, s3, gs, abfs or hdfs"),
    ]:
        with pytest.raises(error, match=message):
            smalti.open_dataset(source)
    put_tables(tmp_path, ["a.parquet"])
    put_images(tmp_path, ["b.png"])
    with pytest.raises(smalti.InvalidInputError, match="both"):
        smalti.open_dataset([tmp_path / "a.parquet", tmp_path / "b.png"])
