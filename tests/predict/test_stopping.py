"""Jobs that are stopped, resumed or run twice, and what is left on disk."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest
import smalti
from support.jobs import COMMAND, RECIPE, classifier, images, predicted, run, write

ROWS = 1500
SLOW_RECIPE = json.dumps({"size": 96})


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """A model and a dataset that take long enough to be stopped, and an unbroken run's rows."""
    folder = tmp_path_factory.mktemp("long")
    model = classifier(folder / "model.onnx", batch=4, side=96, channels=32)
    cells = [*images(49), b"damaged"] * (ROWS // 50)
    dataset = write(folder / "in.parquet", {"id": range(ROWS), "image": cells}, row_group_size=333)
    smalti.predict(model, dataset, folder / "whole.parquet", preprocess=SLOW_RECIPE)
    return model, dataset, pq.read_table(folder / "whole.parquet")


def arguments(long_job, output):
    return ["predict", *long_job[:2], "-o", output, "--preprocess", SLOW_RECIPE, "--threads", 1]


def journal_of(output):
    return output.with_name(f"{output.name}.partial") / "smalti-journal"


@contextlib.contextmanager
def caught_midway(command, output):
    """A process that has journaled some rows, and is paused."""
    with subprocess.Popen(map(str, command), stderr=subprocess.PIPE, text=True) as process:
        try:
            while not journal_of(output).exists() or journal_of(output).stat().st_size < 4000:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            process.send_signal(signal.SIGSTOP)
            yield process
        finally:
            process.kill()


def fill_the_disk(job_arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    return run(*job_arguments, status=1, preexec_fn=limit).stderr


def assert_resumes(long_job, output):
    assert not output.exists()
    model, dataset, whole = long_job
    summary = smalti.predict(model, dataset, output, preprocess=SLOW_RECIPE, resume=True)
    assert 0 < summary.resumed < summary.rows == ROWS
    assert summary.failed == ROWS // 50
    assert pq.read_table(output).equals(whole, check_metadata=True)
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_resume_after_a_signal(long_job, tmp_path, number):
    output = tmp_path / "out.parquet"
    with caught_midway([*COMMAND, *arguments(long_job, output)], output) as process:
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == -number
        assert number == signal.SIGKILL or "--resume" in process.stderr.read()
    assert_resumes(long_job, output)


def test_ctrl_c_raises_in_python(long_job, tmp_path):
    output = tmp_path / "out.parquet"
    script = "import smalti, sys; smalti.predict(*sys.argv[1:4], preprocess=sys.argv[4], threads=1)"
    command = [sys.executable, "-c", script, *long_job[:2], output, SLOW_RECIPE]
    with caught_midway(command, output) as process:
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert "KeyboardInterrupt" in process.stderr.read()
    assert_resumes(long_job, output)


@pytest.mark.parametrize("listed", [False, True])
def test_folder_that_vanishes_stops_the_job_resumably(long_job, tmp_path, listed):
    model, dataset, whole = long_job
    photos, output = tmp_path / "photos", tmp_path / "out.parquet"
    photos.mkdir()
    names = [f"{row:04}.png" for row in range(ROWS)]
    for name, cell in zip(names, pq.read_table(dataset)["image"], strict=True):
        (photos / name).write_bytes(cell.as_py())
    job = arguments((model, photos), output)
    if listed:
        paths = write(tmp_path / "list/a.parquet", {"image": names})
        job = [*arguments((model, paths), output), "--image-root", photos]
    with caught_midway([*COMMAND, *job], output) as process:
        photos.rename(tmp_path / "away")
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 1
    (tmp_path / "away").rename(photos)
    if listed:
        other = shutil.copytree(photos, tmp_path / "other")
        assert "cannot resume" in run(*job[:-1], other, "--resume", status=1).stderr
    run(*job, "--resume")
    assert pq.read_table(output)["logits"].equals(whole["logits"])


def test_input_rewritten_midway_is_noticed_before_the_commit(long_job, tmp_path):
    dataset, output = shutil.copy(long_job[1], tmp_path), tmp_path / "out.parquet"
    with caught_midway([*COMMAND, *arguments((long_job[0], dataset), output)], output) as process:
        pq.write_table(pq.read_table(dataset)[::-1], dataset, row_group_size=333)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 1
        assert "changed" in process.stderr.read()
    assert not output.exists()


def test_job_whose_folder_was_deleted_publishes_nothing_of_the_next(long_job, tmp_path):
    output = tmp_path / "out.parquet"
    command = [*COMMAND, *arguments(long_job, output)]
    with caught_midway(command, output) as first:
        shutil.rmtree(journal_of(output).parent)
        with caught_midway(command, output) as second:
            for process in (first, second):
                process.send_signal(signal.SIGCONT)
                assert process.wait() == (process is first)
                assert output.exists() == (process is second)
    assert pq.read_table(output).equals(long_job[2])


def test_resume_after_a_full_disk_and_a_damaged_tail(long_job, tmp_path):
    output = tmp_path / "out.parquet"
    assert "kept for --resume" in fill_the_disk(arguments(long_job, output))
    with journal_of(output).open("r+b") as journal:
        journal.seek(-2000, os.SEEK_END)
        journal.write(b"\xff" * 3000)
    assert_resumes(long_job, output)


def test_resumed_text_is_the_same_file(long_job, tmp_path):
    model, dataset, _ = long_job
    fill_the_disk(arguments(long_job, tmp_path / "out.csv"))
    assert "resumed: " in run(*arguments(long_job, tmp_path / "out.csv"), "--resume").stderr
    smalti.predict(model, dataset, tmp_path / "whole.csv", preprocess=SLOW_RECIPE, resume=True)
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_resume_refuses_another_job_and_keeps_the_rows(long_job, tmp_path):
    output = tmp_path / "out/out.parquet"
    output.parent.mkdir()
    fill_the_disk(arguments(long_job, output))
    same = {"model": long_job[0], "dataset": long_job[1], "preprocess": SLOW_RECIPE, "resume": True}
    for change, message in [
        ({"model": classifier(tmp_path / "b.onnx", 4, 1, 96, 32)}, "model changed"),
        ({"dataset": shutil.copy(long_job[1], tmp_path)}, "dataset changed"),
        ({"preprocess": '{"size": 96, "mean": 1}'}, "preprocessing changed"),
        ({"keep": []}, "columns changed"),
        ({"top_k": 2}, "changed"),
        ({"on_error": "fail"}, "row 49"),
        ({"resume": False}, "stopped job; pass resume=True"),
    ]:
        with pytest.raises(smalti.Error, match=message):
            smalti.predict(output=output, **same | change)
    assert_resumes(long_job, output)


def test_overwrite_starts_again(long_job, model, dataset, tmp_path):
    output = tmp_path / "out.parquet"
    output.write_text("earlier results")
    fill_the_disk([*arguments(long_job, output), "--overwrite"])
    assert output.read_text() == "earlier results"
    assert smalti.predict(model, dataset, output, preprocess=RECIPE, overwrite=True).resumed == 0
    assert pq.read_table(output).num_rows == 11


def test_second_job_and_late_file_are_refused(long_job, model, dataset, tmp_path):
    output = tmp_path / "out.parquet"
    with caught_midway([*COMMAND, *arguments(long_job, output)], output) as process:
        for options in [{}, {"resume": True}, {"overwrite": True}]:
            with pytest.raises(smalti.FileError, match="another job"):
                smalti.predict(model, dataset, output, preprocess=RECIPE, **options)
        output.write_text("someone else's")
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 1
    assert output.read_text() == "someone else's"
    options = {"preprocess": SLOW_RECIPE, "resume": True, "overwrite": True}
    assert smalti.predict(*long_job[:2], output, **options).resumed == ROWS
    assert pq.read_table(output).equals(long_job[2])


def test_files_of_others_are_left_alone(model, dataset, tmp_path):
    files = [tmp_path / name for name in ["a.csv", "b.csv.partial", "c.csv.partial/x", "d.csv/x"]]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    for output, overwrite, message in [
        ("a.csv", False, "exists; pass overwrite=True"),
        ("b.csv", True, "b.csv.partial"),
        ("c.csv", True, "in the way"),
        ("d.csv", True, "not a regular file"),
        ("in.parquet", True, "would replace the input"),
        ("missing/e.csv", True, "there is no folder"),
        ("f.txt", True, r"\.parquet, \.jsonl or \.csv"),
    ]:
        with pytest.raises(smalti.Error, match=message):
            smalti.predict(
                model, dataset, tmp_path / output, preprocess=RECIPE, overwrite=overwrite
            )
    assert [file.read_text() for file in files] == ["mine"] * 4


def test_leaving_a_loop_stops_the_reading(model, tmp_path):
    dataset = write(tmp_path / "many.parquet", {"image": images(1) * 1_000_000})
    expected = predicted(model, write(tmp_path / "one.parquet", {"image": images(1)}))["logits"]

    def open_files():
        return [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]

    for batch in smalti.predict_batches(model, dataset, preprocess=RECIPE, batch_size=1):
        assert (batch["logits"] == expected).all()
        assert str(dataset) in open_files()
        break
    assert str(dataset) not in open_files()


def test_child_process_can_drop_a_stream_and_run_its_own(long_job):
    script = """
import os, sys, smalti
def batches():
    return smalti.predict_batches(*sys.argv[1:3], preprocess=sys.argv[3], batch_size=2)
stream = batches()
first = next(stream)["logits"]
if (child := os.fork()) == 0:
    del stream
    sys.exit(0 if (next(batches())["logits"] == first).all() else 1)
assert os.waitpid(child, 0)[1] == 0
assert next(stream)["id"].tolist() == [2, 3]
"""
    subprocess.run(
        [sys.executable, "-c", script, *long_job[:2], SLOW_RECIPE], check=True, timeout=60
    )
