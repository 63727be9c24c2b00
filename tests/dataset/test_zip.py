"""A zip file is the folder that it was made from."""

import shutil
import zipfile

import pytest
import smalti
from support.datasets import column, marked, numbers, put

NAMES = ["train/cat/1.png", "train/dog/é 2.png", "train/dog/3", "test/cat/4.png", "notes.md"]
JUNK = ["__MACOSX/train/cat/._1.png", "train/.DS_Store"]


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def plain_rows(dataset):
    return list(dataset.rows(columns=[name for name in dataset.columns if name != "image"]))


@pytest.mark.parametrize("metadata", [None, "file_name;age\r\ncat/1.png;3\r\ndog/3;4\r\n"])
@pytest.mark.parametrize("top", [".", "photos"])
def test_it_gives_the_rows_of_its_folder(tmp_path, top, metadata):
    folder = put(tmp_path / "folder" / top, NAMES + JUNK)
    (folder / "train/empty").mkdir()
    (folder / "train/cat/1.txt").write_text("a caption")
    if metadata:
        (folder / "train/metadata.csv").write_text(metadata)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "folder")
    ours, theirs = (smalti.open_dataset(at, split="train") for at in (archive, tmp_path / "folder"))
    assert numbers(ours) == numbers(theirs) != []
    assert plain_rows(ours) == plain_rows(theirs)
    assert (ours.class_names, ours.left_out) == (theirs.class_names, theirs.left_out)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip64_and_the_names_of_other_programs(tmp_path, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    members = {"./a.png": marked(0), "b\\c.png": marked(1), "/d.png": marked(2), "../e.png": b""}
    dataset = smalti.open_dataset(zipped(tmp_path / "a.ZIP", members, method))
    assert (numbers(dataset), column(dataset, "path")) == ([0, 1, 2], ["a.png", "b/c.png", "d.png"])


def test_a_folder_or_a_pattern_of_them(tmp_path):
    for number, name in enumerate(["train2017", "val2017"]):
        zipped(tmp_path / f"{name}.zip", {f"{name}/0.png": marked(number)})
    with pytest.raises(smalti.InvalidInputError, match="split"):
        smalti.open_dataset(tmp_path)
    assert column(smalti.open_dataset(tmp_path, split="validation"), "path") == [
        "val2017.zip/val2017/0.png"
    ]
    assert numbers(smalti.open_dataset(tmp_path / "*.zip")) == [0, 1]
    # Beside photos, they are most likely backups.
    dataset = smalti.open_dataset(put(tmp_path, ["a.png"]))
    assert (len(dataset), dataset.left_out) == (1, [(".zip", "not images", 2)])


def test_damage_to_a_member_fails_its_row_and_a_change_stops_the_reader(tmp_path):
    path = zipped(tmp_path / "a.zip", {f"{n}.png": marked(n) for n in range(3)}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(marked(1), marked(1)[:-1] + b"?"))
    dataset = smalti.open_dataset(path)
    reader = dataset.rows(on_error="skip")
    assert [row["path"] for row in reader] == ["0.png", "2.png"]
    assert "fails its checksum" in reader.errors[0]
    zipped(path, {"0.png": marked(5)})
    with pytest.raises(smalti.FileError, match="changed after"):
        list(dataset.rows(on_error="skip"))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_refusals_name_the_cause(tmp_path):
    whole = zipped(tmp_path / "a.zip", {"a.png": marked(0)}).read_bytes()
    flags = whole.index(b"PK\1\2") + 8
    with zipfile.ZipFile(tmp_path / "twice.zip", "w") as archive:
        for number in range(2):
            archive.writestr("a.png", marked(number))
    for content, message in [
        (whole[:-30], "may be cut off"),
        (whole[:flags] + b"\1" + whole[flags + 1 :], "is encrypted"),
        (zipped(tmp_path / "b", {"a.png": marked(0)}, zipfile.ZIP_LZMA).read_bytes(), "method 14"),
        (zipped(tmp_path / "b", {"a.parquet": b"PAR1"}).read_bytes(), "has to be unpacked"),
        ((tmp_path / "twice.zip").read_bytes(), 'two different files named "a.png"'),
    ]:
        (tmp_path / "a.zip").write_bytes(content)
        with pytest.raises(smalti.Error, match=message):
            smalti.open_dataset(tmp_path / "a.zip")
