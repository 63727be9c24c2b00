"""Splits and labels from names, folders and metadata."""

import json
import random
import re

import pytest
import smalti
from support.datasets import column, number_of, numbers, put
from support.jobs import report, write


def classes_of(dataset):
    return [None if n is None else dataset.class_names[n] for n in column(dataset, "label")]


@pytest.mark.parametrize(
    "layout",
    [
        "imagenet1k-{}-0000.tar",
        "cifar_{}.parquet",
        "{}2017/a.png",
        "partial-{}/0.parquet",
        "seg_{0}/seg_{0}/cat/a.png",
        "{}ing_set/cat/a.png",
        "{}set/cat/a.png",
        "{}A/a.png",
        "{}/mydata-00000-of-00001.parquet",
    ],
)
def test_splits_are_never_merged(tmp_path, layout):
    put(tmp_path, [layout.format("train"), layout.format("test")])
    with pytest.raises(smalti.InvalidInputError, match=r"several splits.*split="):
        smalti.open_dataset(tmp_path)
    for number, split in enumerate(["train", "test"]):
        assert numbers(smalti.open_dataset(tmp_path, split=split)) == [number]
    assert len(report("inspect", tmp_path, "--split", "test")["splits"]) == 2


def test_files_of_which_only_some_have_a_split_are_refused(tmp_path):
    put(tmp_path, ["train.parquet", "more.parquet"])
    with pytest.raises(smalti.InvalidInputError, match=r"only some.*more\.parquet"):
        smalti.open_dataset(tmp_path)


def test_folder_beside_a_split_is_a_split(tmp_path):
    put(tmp_path, ["train/cat/0.png", "train/dog/1.png", "holdout/cat/2.png", "holdout/dog/3.png"])
    with pytest.raises(smalti.InvalidInputError, match="holdout, train"):
        smalti.open_dataset(tmp_path)
    held = smalti.open_dataset(tmp_path, split="holdout")
    assert (numbers(held), column(held, "label")) == ([2, 3], [0, 1])


def test_tiny_imagenet_has_no_class_of_images(tmp_path):
    put(tmp_path, ["train/n1/images/0.png", "train/n2/images/1.png", "val/images/2.png"])
    train = smalti.open_dataset(tmp_path, split="train")
    assert (train.class_names, column(train, "label")) == (["n1", "n2"], [0, 1])
    assert "label" not in smalti.open_dataset(tmp_path, split="val").columns


def test_class_may_be_called_train(tmp_path):
    put(tmp_path, [f"{s}/{c}/a.png" for s in ("train", "test") for c in ("bus", "train", "tree")])
    for location in (tmp_path, f"{tmp_path}/*/*/*.png"):
        assert numbers(smalti.open_dataset(location, split="train")) == [0, 1, 2]
    assert classes_of(smalti.open_dataset(tmp_path / "test")) == ["bus", "train", "tree"]


def test_labels_outlast_a_stray_image_and_an_empty_class(tmp_path):
    put(tmp_path, ["train/ant/0.png", "train/cat/1.png", "train/stray.png", "test/cat/3.png"])
    (tmp_path / "train/bee").mkdir()
    assert column(smalti.open_dataset(tmp_path / "train"), "label") == [0, 2, None]
    assert column(smalti.open_dataset(tmp_path, split="test"), "label") == [2]


def test_class_that_each_split_spells_in_its_own_way_is_refused(tmp_path):
    put(tmp_path, ["train/cat/0.png", "train/dog/1.png", "test/Cat/2.png", "test/dog/3.png"])
    with pytest.raises(smalti.InvalidInputError, match="one name"):
        smalti.open_dataset(tmp_path, split="train")


def test_lone_folder_is_no_class(tmp_path):
    assert "label" not in smalti.open_dataset(put(tmp_path, ["day/a.png", "day/b.png"])).columns


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_metadata_is_joined_on_the_file_name(tmp_path, ending):
    put(tmp_path, ["a/0.png", "b/1.png", "b/2.png"])
    rows = [{"file_name": "b/1.png", "age": 7, "code": "007"}, {"file_name": "a/0.png", "age": 9}]
    if ending == "parquet":
        write(tmp_path / "metadata.parquet", {k: [row.get(k) for row in rows] for k in rows[0]})
    else:
        lines = ["file_name,age,code", "b/1.png,7,007", "a/0.png,9,"]
        lines = lines if ending == "csv" else map(json.dumps, rows)
        (tmp_path / f"metadata.{ending}").write_text("\n".join(lines))
    dataset = smalti.open_dataset(tmp_path)
    found = {number_of(row["image"]): (row["age"], row["code"]) for row in dataset.rows()}
    assert found == {0: (9, None), 1: (7, "007")}
    assert "label" not in dataset.columns
    assert dataset.left_out == [(".png", "not named in the metadata", 1)]


SPLIT_FOLDERS = ["{}", "{}2017", "seg_{}", "{}_set", "data/{}"]
CLASSES = ["ant", "Bee", "cat", "dog_2", "10", "9"]


def random_layout(rng):
    """Names of images, in folders of splits and of classes or in either alone."""
    splits = rng.sample(["train", "test", rng.choice(["val", "validation"])], rng.randint(0, 3))
    folder = rng.choice(SPLIT_FOLDERS)
    classes = rng.sample(CLASSES, rng.choice([0, 2, 3, 4]))
    names = []
    for top in [folder.format(split) + "/" for split in splits] or [""]:
        present = rng.sample(
            classes, max(len(classes) - (rng.random() < 0.3), min(len(classes), 2))
        )
        for below in [f"{name}/" for name in present] or [""]:
            for _ in range(rng.randint(1, 3)):
                names.append(f"{top}{below}p{len(names)}.{rng.choice(['png', 'PNG', 'jpg'])}")
    return names


def add_metadata(root, names, rng):
    """A table in each split's folder, as Hugging Face passes over one that lies above them."""
    tables = {}
    for number, name in enumerate(names):
        top, below = re.fullmatch(r"(.*(?:train|test|val)\w*/)?(.*)", name).groups("")
        tables.setdefault(top, []).append(f"{below},{number * 3}")
    for top, lines in tables.items():
        rng.shuffle(lines)
        (root / top / "metadata.csv").write_text("\n".join(["file_name,score", *lines]))


@pytest.mark.heavy
def test_random_layouts_read_as_in_hugging_face_and_torchvision_or_are_refused(tmp_path):
    import datasets
    import numpy as np
    from torchvision.datasets import ImageFolder

    compared = refused = 0
    for seed in range(40):
        rng = random.Random(seed)
        names = random_layout(rng)
        root = put(tmp_path / f"layout{seed}", names)
        if rng.random() < 0.25:
            add_metadata(root, names, rng)
        theirs = datasets.load_dataset("imagefolder", data_dir=root, cache_dir=tmp_path / "cache")
        for split, rows in theirs.items():
            has_splits = len(theirs) > 1 or "train" in names[0] or split != "train"
            try:
                ours = smalti.open_dataset(root, split=split if has_splits else None)
            except smalti.InvalidInputError:
                refused += 1
                continue
            compared += 1
            others = [name for name in rows.column_names if name != "image"]
            if "label" in others and not set(rows.features["label"].names) <= set(CLASSES):
                others.remove("label")  # It takes the splits' own folders for classes.
            assert [name for name in ours.columns if name not in ("path", "image")] == others, names
            found, expected = (
                sorted((number_of(np.asarray(row["image"])), *map(row.get, others)) for row in side)
                for side in (ours.rows(), rows)
            )
            assert found == expected, names
            if "label" in others:
                assert ours.class_names == rows.features["label"].names, names
                folder = (root / names[numbers(ours)[0]]).parent.parent
                alone, reference = smalti.open_dataset(folder), ImageFolder(folder)
                assert alone.class_names == reference.classes, names
                assert column(alone, "label") == reference.targets, names
    assert compared > 10 * refused
