"""An open dataset stays the same rows, or refuses."""

import os
import pickle
import shutil

import numpy as np
import pytest
import smalti
from support.datasets import ids, marked, numbered, numbers, put
from support.jobs import write

PHOTOS = [f"{n:02}.png" for n in range(20)]


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "005.png").write_bytes(marked(99)),
        lambda folder: (folder / "05.png").unlink(),
        lambda folder: (folder / "05.png").rename(folder / "55.png"),
        lambda folder: (folder / "05.png").write_bytes(marked(6)),
    ],
)
def test_pickle_gives_the_same_rows_or_refuses(tmp_path, change):
    os.utime(put(tmp_path, PHOTOS) / "05.png", (1, 1))
    held = smalti.open_dataset(tmp_path).split(0.3)[1]
    saved = pickle.dumps(held)
    assert numbers(pickle.loads(saved)) == numbers(held)
    change(tmp_path)
    with pytest.raises(smalti.FileError, match="changed since"):
        pickle.loads(saved)


def test_pickle_keeps_the_filter_that_was_applied(tmp_path):
    wanted = [1, 2]
    dataset = numbered(tmp_path / "a.parquet", 5).filter([("id", "in", wanted)])
    wanted.append(3)
    assert ids(pickle.loads(pickle.dumps(dataset)).rows()) == [1, 2]


def test_relative_paths_mean_what_they_did_when_it_was_opened(tmp_path, monkeypatch):
    put(tmp_path / "here/photos", ["a.png", "b.png"])
    put(tmp_path / "there/photos", ["b.png", "a.png"])
    write(tmp_path / "here/list/a.parquet", {"image": ["a.png", "b.png"]})
    monkeypatch.chdir(tmp_path / "here")
    opened = [smalti.open_dataset("photos"), smalti.open_dataset("list", image_root="photos")]
    monkeypatch.chdir(tmp_path / "there")
    for dataset in opened:
        assert numbers(dataset) == numbers(pickle.loads(pickle.dumps(dataset))) == [0, 1]


@pytest.mark.parametrize("name", ["a.png", "a.parquet", "a.tar"])
def test_file_rewritten_after_opening_stops_even_a_reader_that_skips(tmp_path, name):
    os.utime(put(tmp_path, [name]) / name, (1, 1))
    dataset = smalti.open_dataset(tmp_path)
    put(tmp_path, ["notes.txt", name])
    with pytest.raises(smalti.FileError, match="changed"):
        list(dataset.rows(on_error="skip"))


def test_state_fits_a_copy_but_not_other_contents_of_the_same_size(tmp_path):
    options = {"compression": "none", "use_dictionary": False}
    first = write(tmp_path / "first/a.parquet", {"id": range(10, 30)}, **options)
    other = write(tmp_path / "other/a.parquet", {"id": range(40, 60)}, **options)
    assert first.stat().st_size == other.stat().st_size
    rows = smalti.open_dataset(first).rows(shuffle=True)
    next(rows)
    state = rows.state_dict()
    copy = smalti.open_dataset(shutil.copy(first, tmp_path / "b.parquet"))
    assert ids(copy.rows(shuffle=True, state=state)) == ids(rows)
    with pytest.raises(smalti.InvalidInputError, match="another dataset"):
        smalti.open_dataset(other).rows(shuffle=True, state=state)


def test_default_shuffle_mixes_sorted_classes_nearly_as_a_full_one_does(tmp_path):
    rows, blob = 6000, bytes(50_000)
    schema = {"label": smalti.Field("int64"), "blob": smalti.Field("bytes")}
    sorted_rows = ({"label": n * 100 // rows, "blob": blob} for n in range(rows))
    smalti.write_dataset(tmp_path / "sorted", sorted_rows, schema=schema)
    dataset = smalti.open_dataset(tmp_path / "sorted")

    def classes_in_a_batch(**options):
        batches = dataset.batches(256, columns=["label"], shuffle=True, drop_last=True, **options)
        return np.mean([len(set(batch["label"])) for batch in batches])

    assert dataset.rows(columns=["label"]).state_dict()["shuffle_window"] < rows / 2
    assert classes_in_a_batch() > 0.9 * classes_in_a_batch(shuffle_window=rows)
