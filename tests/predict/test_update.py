"""An update computes only what it must, and gives what a fresh run would."""

import os
import random
import resource
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.datasets import archive
from support.jobs import RECIPE, classifier, images, report, run, write
from support.pictures import encode, picture

FILES = images(40)
# Large enough to be left in their files until they are needed.
LARGE = [encode(picture(90, 80, seed), "BMP") for seed in range(40)]


def fill(folder, files):
    folder.mkdir(exist_ok=True)
    for path in folder.rglob("*.png"):
        if str(path.relative_to(folder)) not in files:
            path.unlink()
    for name, content in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)
    return folder


def as_list(folder, files):
    (fill(folder, files) / "list.csv").write_text("\n".join(["path", *files]))
    return folder / "list.csv"


LAYOUTS = {
    "folder": fill,
    "list": as_list,
    "zip": lambda at, files: shutil.make_archive(at, "zip", fill(at, files)),
    "tar": lambda at, files: archive(at.with_suffix(".tar"), files),
    "parquet": lambda at, files: write(at, {"name": [*files], "image": [*files.values()]}),
    "memory": lambda at, files: pa.table({"name": [*files], "image": [*files.values()]}),
}


def update(model, dataset, output, **options):
    """The summary, having checked the result."""
    options = {"preprocess": RECIPE} | options
    summary = smalti.predict(model, dataset, output, update=True, **options)
    smalti.predict(
        model, dataset, fresh := output.with_stem("fresh"), **options | {"overwrite": True}
    )
    assert pq.read_table(output).equals(pq.read_table(fresh), check_metadata=True)
    return summary


@pytest.mark.parametrize("contents", [FILES, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_changed_failed_and_gone_rows(model, tmp_path, layout, contents):
    def counts():
        dataset = LAYOUTS[layout](tmp_path / "data", files)
        done = update(model, dataset, tmp_path / "out.parquet", top_k=3)
        return done.rows, done.resumed, done.dropped, done.failed

    files = {f"{'bc'[n % 2]}/{n}.png": contents[n] for n in range(20)} | {"b/x.png": b"damaged"}
    assert counts() == (21, 0, 0, 1)
    assert counts() == (21, 20, 0, 1)
    # The new class renumbers the others.
    files |= {"a/new.png": contents[20], "b/x.png": contents[21], "c/3.png": contents[22]}
    del files["b/4.png"], files["c/5.png"]
    assert counts() == (20, 17, 3, 0)
    files = dict(random.Random(0).sample([*files.items()], len(files)))
    assert counts() == (20, 20, 0, 0)


def test_files_count_by_their_bytes_whatever_their_times(model, tmp_path):
    folder = fill(tmp_path / "data", {f"{n}.png": LARGE[n] for n in range(3)})
    update(model, folder, output := tmp_path / "out.parquet")
    before = (folder / "1.png").stat()
    (folder / "1.png").write_bytes(LARGE[9])
    os.utime(folder / "1.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert update(model, folder, output).resumed == 2
    assert update(model, shutil.copytree(folder, tmp_path / "copy"), output).resumed == 3


@pytest.mark.parametrize("options", [{"task": "embed"}, {"geometry": True}, {"precision": "int8"}])
def test_every_kind_of_column_comes_back(model, tmp_path, options):
    for count in (20, 30):
        cells = [b"damaged", *FILES[:count]]
        dataset = write(tmp_path / "in.parquet", {"image": cells})
        summary = smalti.predict(
            model, dataset, tmp_path / "out.parquet", preprocess=RECIPE, update=True, **options
        )
    smalti.predict(model, dataset, tmp_path / "fresh.parquet", preprocess=RECIPE, **options)
    assert summary.resumed == 20
    assert summary.calibration_seconds == 0
    assert pq.read_table(tmp_path / "out.parquet").equals(pq.read_table(tmp_path / "fresh.parquet"))


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_an_update_is_offered_only_where_it_works(model, tmp_path, name, resume):
    photos = fill(tmp_path / "photos", {"a.png": FILES[0]})
    smalti.predict(model, photos, tmp_path / name, preprocess=RECIPE)
    fill(photos, {"a.png": FILES[0], "b.png": FILES[1]})
    with pytest.raises(smalti.Error, match="overwrite=True") as refusal:
        smalti.predict(model, photos, tmp_path / name, preprocess=RECIPE, resume=resume)
    assert ("update=True" in str(refusal.value)) == name.endswith(".parquet")


def test_refusals_leave_the_output_as_it_was(model, dataset, tmp_path):
    output = tmp_path / "out.parquet"
    smalti.predict(model, dataset, output, preprocess=RECIPE, top_k=2)
    whole = output.read_bytes()
    job = {"model": model, "dataset": dataset, "output": output, "preprocess": RECIPE, "top_k": 2}
    for change, message in [
        ({"model": classifier(tmp_path / "other.onnx", seed=1)}, "the model changed"),
        ({"preprocess": RECIPE.replace("stretch", "crop")}, "the preprocessing changed"),
        ({"task": "classify"}, "the task or its threshold changed"),
        ({"top_k": 3}, "the top-k or softmax option changed"),
        ({"geometry": True}, "outputs changed"),
        ({"limit": 3}, "would cut its 11 rows short"),
        ({"dataset": write(tmp_path / "b.parquet", {"image": LARGE})}, "made from another dataset"),
        ({"output": tmp_path / "out.csv"}, "needs a .parquet output"),
        ({"output": write(tmp_path / "c.parquet", pq.read_table(output))}, "does not record"),
        ({"resume": True}, "not both"),
    ]:
        with pytest.raises(smalti.InvalidInputError, match=message):
            smalti.predict(**job | change, update=True)
        assert output.read_bytes() == whole
        assert not list(tmp_path.glob("*.partial"))
    assert update(model, dataset, output, top_k=3, overwrite=True).resumed == 0


def test_a_stopped_job_goes_on_though_its_folder_has_changed(model, tmp_path):
    def stop(*options):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        assert "rows are kept" in run(*job, *options, status=1, preexec_fn=limit).stderr

    files = {f"{n:04}.png": encode(picture(3, 2, n), "PNG") for n in range(1200)}
    output = tmp_path / "out.parquet"
    job = ["predict", model, fill(tmp_path / "data", files), "-o", output, "--preprocess", RECIPE]
    size = 30_000
    stop()
    fill(tmp_path / "data", {"0.png": FILES[0], **dict([*files.items()][5:])})
    assert "or --update to compute" in run(*job, "--resume", status=1).stderr
    size = 45_000
    stop("--update")
    summary = report(*job, "--update")
    assert 500 < summary["resumed"] < summary["rows"] == 1196
    assert update(model, tmp_path / "data", output).resumed == 1196
