"""What a command may replace, and when it calls its work a success."""

import csv
import os
import resource
import stat

import pyarrow.parquet as pq
import pytest
import smalti
from support.datasets import marked, numbers, put
from support.jobs import CLASSES, RECIPE, images, report, run, write

PHOTOS = ["a.png", "b.png"]


def predict(model, dataset, output, *more, **options):
    return run("predict", model, dataset, "-o", output, "--preprocess", RECIPE, *more, **options)


def test_job_fails_if_most_rows_do(model, tmp_path):
    dataset = write(tmp_path / "in.parquet", {"image": [*images(2), *[b"damaged"] * 3]})
    assert "3 of 5 rows failed" in predict(model, dataset, tmp_path / "a.parquet", status=1).stderr
    assert pq.read_table(tmp_path / "a.parquet")["error"].null_count == 2
    predict(model, dataset, tmp_path / "b.parquet", "--max-failed", 0.6)
    with pytest.raises(smalti.InvalidInputError, match="3 of 5"):
        smalti.predict(model, dataset, tmp_path / "c.csv", preprocess=RECIPE, max_failed=0)


def test_good_output_outlasts_a_run_in_which_every_row_fails(model, tmp_path):
    good, bad = put(tmp_path / "good", PHOTOS), put(tmp_path / "bad", PHOTOS)
    for name in PHOTOS:
        (bad / name).write_bytes(b"damaged")
    predict(model, good, tmp_path / "out.parquet")
    predict(model, bad, tmp_path / "out.parquet", "--overwrite", status=1)
    assert pq.read_table(tmp_path / "out.parquet")["error"].null_count == 2
    run("pack", good, "-o", tmp_path / "packed")
    run("pack", bad, "-o", tmp_path / "packed", "--overwrite", status=1)
    assert numbers(smalti.open_dataset(tmp_path / "packed")) == [0, 1]


def test_lack_of_file_handles_is_no_fault_of_a_row(tmp_path):
    dataset = smalti.open_dataset(put(tmp_path, PHOTOS))
    list(dataset.rows())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(smalti.FileError, match="open files"):
            list(dataset.rows(on_error="skip"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_pack_refuses_paths_that_it_may_not_follow(tmp_path):
    photos = put(tmp_path / "photos", PHOTOS)
    paths = write(tmp_path / "list/a.parquet", {"image": [str(photos / n) for n in PHOTOS]})
    assert "--image-root" in run("pack", paths, "-o", tmp_path / "packed", status=1).stderr
    run("pack", paths, "-o", tmp_path / "packed", "--image-root", photos)
    assert numbers(smalti.open_dataset(tmp_path / "packed")) == [0, 1]


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_resuming_a_finished_job_does_nothing(model, dataset, tmp_path, name):
    job = ("predict", model, dataset, "-o", tmp_path / name, "--preprocess", RECIPE, "--resume")
    assert report(*job)["resumed"] == 0
    written = (tmp_path / name).stat()
    assert report(*job)["resumed"] == 11
    assert (tmp_path / name).stat().st_mtime_ns == written.st_mtime_ns
    assert "--overwrite" in run(*job, "--top-k", 1, status=1).stderr


def test_no_output_replaces_an_input(model, dataset, tmp_path):
    photos, labels = put(tmp_path / "photos", PHOTOS), tmp_path / "labels.csv"
    labels.write_text("\n".join(f"class {n}" for n in range(CLASSES)))
    (target := tmp_path / "target.png").write_bytes(images(1)[0])
    (link := tmp_path / "link.parquet").symlink_to(dataset)
    run("pack", photos, "-o", tmp_path / "packed")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    job = ("predict", model, dataset, "--preprocess", RECIPE, "--top-k", 1, "--labels", labels)
    for command in [
        (*job, "-o", labels),
        (*job, "-o", link),
        ("pack", tmp_path / "packed", "-o", tmp_path / "packed"),
        ("mosaic", target, photos, "-o", photos / "a.png"),
        ("mosaic", target, photos, "-o", target),
        ("mosaic", target, dataset, "-o", tmp_path / "new.png", "--save-library", dataset),
    ]:
        assert "replace the input" in run(*command, "--overwrite", status=1).stderr
    with pytest.raises(smalti.InvalidInputError, match="replace the input"):
        smalti.mosaic.TileLibrary(photos).generate(target, cell=4).save(target, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_replacing_keeps_the_mode_and_follows_a_link(model, dataset, tmp_path):
    (target := tmp_path / "private.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    predict(model, dataset, link, "--overwrite")
    assert link.is_symlink()
    assert (stat.S_IMODE(target.stat().st_mode), target.read_text().count("\n")) == (0o600, 12)


def test_pack_into_the_working_folder(tmp_path):
    (here := tmp_path / "here").mkdir()
    identity = here.stat().st_ino
    run("pack", put(tmp_path / "photos", PHOTOS), "-o", ".", cwd=here)
    assert (numbers(smalti.open_dataset(here)), here.stat().st_ino) == ([0, 1], identity)


def test_distinct_names_stay_distinct_and_stay_text(model, tmp_path):
    names = [b"-a.png", b"'-a.png", b"\xfe.png", b"\xff.png", b"\\xff.png"]
    photos = put(tmp_path / "photos", map(os.fsdecode, names))
    (photos / "\x1b[2J\nerror: x.png").write_bytes(marked(0)[:20])
    assert "\\x1b[2J\\x0aerror" in predict(model, photos, tmp_path / "out.csv").stderr
    with (tmp_path / "out.csv").open(newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    assert set(paths) > {"'-a.png", "''-a.png", "\\xfe.png", "\\xff.png", "\\x5cxff.png"}
