"""On real Ray, with two nodes of one CPU each. test_clusters.py runs these in a namespace."""

import contextlib
import json
import os
import pickle
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
import smalti
import smalti.ray
from ray.cluster_utils import Cluster
from support import manual
from support.checkpoints import photos, save_checkpoint, tiny_vit
from support.isolated import bring_up_loopback
from support.jobs import RECIPE, classifier, predicted, write
from support.pictures import assert_same_bits, picture


@pytest.fixture(scope="module", autouse=True)
def cluster():
    bring_up_loopback()
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        node = {"num_cpus": 1, "object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}
        node["num_gpus"] = 1  # Ray only counts them.
        nodes = Cluster(True, head_node_args={"include_dashboard": False, **node})
        try:
            nodes.add_node(**node)
            ray.init(nodes.address, _node_ip_address="127.0.0.1")
            assert len(ray.nodes()) == 2
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


def rows_in(folder):
    return pa.concat_tables(map(pq.read_table, sorted(folder.glob("*.parquet"))))


def predict(job, output, **options):
    return smalti.ray.predict(job.model, job.dataset, output, preprocess=job.recipe, **options)


def holder_of(journal):
    """The worker that has locked a journal with some rows in it, if one has."""
    with contextlib.suppress(FileNotFoundError):
        status = journal.stat()
        for lock in map(str.split, Path("/proc/locks").read_text().splitlines()):
            is_this = status.st_size > 4000 and lock[5].endswith(f":{status.st_ino}")
            if is_this and Path(f"/proc/{lock[4]}/cmdline").read_text().startswith("ray::"):
                return int(lock[4])
    return None


def kill_a_worker_midway(running, output):
    while not running.done():
        time.sleep(0.002)
        for journal in Path(f"{output}.partial").glob("part-*.partial/smalti-journal"):
            if worker := holder_of(journal):
                os.kill(worker, signal.SIGSTOP)
                if holder_of(journal) == worker:
                    return os.kill(worker, signal.SIGKILL)
                os.kill(worker, signal.SIGCONT)
    pytest.fail(f"the job ended too soon, with {running.result()}")


def test_rows_equal_one_machines(job, tmp_path):
    summary = predict(job, tmp_path / "out", parts=9)
    assert (summary.rows, summary.failed, summary.resumed, summary.parts) == (1200, 48, 0, 9)
    assert rows_in(tmp_path / "out") == job.expected
    assert pq.read_table(tmp_path / "out") == job.expected
    assert len(smalti.open_dataset(tmp_path / "out")) == 1200
    assert os.listdir(tmp_path) == ["out"]
    assert json.loads((tmp_path / "out/_smalti_job.json").read_text())["format_version"] == 2


def test_a_worker_loads_the_model_once_and_keeps_to_its_cpus(job):
    predictor = smalti.ray.Predictor(job.model.read_bytes(), preprocess=job.recipe, threads=2)

    @ray.remote(num_cpus=1)
    def threads_of_each_load(pickled, rows):
        with mock.patch("smalti._cluster.load", wraps=smalti.load) as load:
            for _ in range(3):
                pickle.loads(pickled)(rows)
        return [call.kwargs["threads"] for call in load.call_args_list]

    rows = pq.read_table(job.dataset).slice(0, 2)
    assert ray.get(threads_of_each_load.remote(pickle.dumps(predictor), rows)) == [1]


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(job, tmp_path):
    with ThreadPoolExecutor() as background:
        running = background.submit(predict, job, tmp_path / "out", parts=2)
        kill_a_worker_midway(running, tmp_path / "out")
        assert not (tmp_path / "out").exists()
        assert running.result().resumed > 0
    assert rows_in(tmp_path / "out") == job.expected
    assert len(os.listdir(tmp_path / "out")) == 3


def test_a_stopped_job_resumes_only_if_nothing_changed(job, tmp_path):
    out = tmp_path / "out"
    with ThreadPoolExecutor() as background:
        running = background.submit(predict, job, out, parts=3, task_options={"max_retries": 0})
        kill_a_worker_midway(running, out)
        with pytest.raises(ray.exceptions.WorkerCrashedError):
            running.result()
    with pytest.raises(smalti.FileError, match="holds the rows of a stopped job"):
        predict(job, out)
    with pytest.raises(smalti.InvalidInputError, match="changed since the job stopped"):
        predict(job, out, resume=True, top_k=2)
    (tmp_path / "out.partial/_running-0123").touch()  # as a driver leaves it if it is killed
    summary = predict(job, out, resume=True)
    assert not list(out.glob("_running-*"))
    assert summary.parts == 3
    assert summary.resumed > 0
    assert rows_in(out) == job.expected


def test_an_error_stops_running_and_waiting_tasks_without_cancelling_them(job, tmp_path):
    """Ray can abort the driver if a task is cancelled as it starts."""
    good = pq.read_table(job.dataset, columns=["image"])["image"][0].as_py()
    dataset = write(
        tmp_path / "in.parquet", {"image": [good] * 300 + [b"damaged"] + [good] * 80_000}
    )
    options = {"preprocess": job.recipe, "parts": 4, "on_error": "fail"}
    with (
        mock.patch("smalti.ray._SECONDS_TO_STOP", 120),
        mock.patch("ray.cancel", wraps=ray.cancel) as cancel,
        pytest.raises(smalti.InvalidInputError, match="row 300"),
    ):
        smalti.ray.predict(job.model, dataset, tmp_path / "out", **options)
    assert cancel.call_count == 0
    assert not list(tmp_path.glob("out.partial/*.parquet"))
    assert not list(tmp_path.glob("out.partial/_running-*"))


def test_ctrl_c_cancels_tasks_that_have_no_node(job, tmp_path):
    with (
        mock.patch("smalti.ray._SECONDS_TO_STOP", 0.5),
        mock.patch("ray.get", side_effect=KeyboardInterrupt) as get,
        pytest.raises(KeyboardInterrupt),
    ):
        predict(job, tmp_path / "out", parts=1, task_options={"num_cpus": 64})
    with pytest.raises(ray.exceptions.TaskCancelledError):
        ray.get(*get.call_args.args, timeout=30)
    assert os.listdir(tmp_path) == []


def test_outputs_are_replaced_only_on_request_and_only_if_they_are_a_jobs(tmp_path):
    model, out = classifier(tmp_path / "model.onnx"), tmp_path / "out"
    picture(9, 9).save(tmp_path / "a.png")
    cells = [b"damaged", (tmp_path / "a.png").read_bytes()]
    dataset = smalti.open_dataset(write(tmp_path / "in.parquet", {"image": cells}))

    def run(**options):
        return smalti.ray.predict(model.read_bytes(), dataset, out, preprocess=RECIPE, **options)

    assert run(parts=3).failed == 1  # One part has only a failed row, and one has no row.
    with pytest.raises(smalti.FileError, match="overwrite=True"):
        run()
    assert run(resume=True).resumed == 2
    with pytest.raises(smalti.InvalidInputError, match="1 of 2 rows failed"):
        run(resume=True, max_failed=0.1)
    with pytest.raises(smalti.InvalidInputError, match=r"every row failed.*stays"):
        smalti.ray.predict(model, dataset.shard(0, 2), out, preprocess=RECIPE, overwrite=True)
    with pytest.raises(smalti.InvalidInputError, match="row 0"):
        run(overwrite=True, on_error="fail")
    assert len(rows_in(out)) == 2
    assert run(overwrite=True, top_k=1).parts == 1
    assert "top_indices" in rows_in(out).column_names
    (out / "notes.txt").write_text("mine")
    with pytest.raises(smalti.FileError, match=r"did not write .*notes\.txt"):
        run(overwrite=True)
    with pytest.raises(smalti.InvalidInputError, match="no column"):
        run(keep=["nothing"])


@pytest.mark.parametrize("batch_format", ["pyarrow", "numpy", "pandas"])
def test_map_batches_gives_the_same_rows(batch_format, job):
    predictor = smalti.ray.Predictor(job.model, preprocess=job.recipe)
    rows = ray.data.from_arrow(pq.read_table(job.dataset).slice(0, 150))
    mapped = rows.map_batches(predictor, batch_format=batch_format, batch_size=64)
    got = pa.concat_tables(mapped.iter_batches(batch_format="pyarrow")).sort_by("id")
    assert got.to_pylist() == job.expected.slice(0, 150).to_pylist()


def test_a_checkpoint_brings_its_card(tmp_path):
    job = save_checkpoint(tmp_path / "model", *tiny_vit()), tmp_path / "photos"
    photos(job[1])
    smalti.ray.predict(*job, tmp_path / "parts", task="embed", parts=2)
    smalti.predict(*job, tmp_path / "whole.parquet", task="embed")
    assert pq.read_table(tmp_path / "parts") == pq.read_table(tmp_path / "whole.parquet")


def test_map_batches_takes_decoded_images(tmp_path):
    model = classifier(tmp_path / "model.onnx")
    for index in range(4):
        picture(12, 10, index).save(tmp_path / f"{index}.png")
    pixels = np.stack([picture(12, 10, index) for index in range(4)])
    predictor = smalti.ray.Predictor(model, preprocess=RECIPE, image="data")
    mapped = ray.data.from_numpy(pixels).map_batches(predictor).take_all()
    expected = predicted(model, tmp_path / "*.png")["logits"]
    assert_same_bits(np.float32([row["logits"] for row in mapped]), expected)


def test_the_manuals_examples(tmp_path, monkeypatch):
    manual.furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = [block for block in manual.blocks_of("clusters.md") if "Ray" in block.heading]
    manual.run_python(blocks, manual.values())
    assert len(rows_in(tmp_path / "predictions")) == 10


def test_each_gpu_has_one_worker_which_ends_with_the_job(job, tmp_path):
    double = Path(smalti.get_library_dir()).resolve().parent / "cuda_double/libsmalti_cuda.so"
    options = {"runtime_env": {"env_vars": {"LD_PRELOAD": str(double)}}}

    def holders():
        for maps in Path("/proc").glob("[0-9]*/maps"):
            with contextlib.suppress(OSError):
                if "libsmalti_data" in (text := maps.read_text()) and str(double) in text:
                    yield maps.parent.name

    model, seen = classifier(tmp_path / "model.onnx"), set()
    arguments = {"preprocess": RECIPE, "device": "cuda", "parts": 12, "task_options": options}
    with ThreadPoolExecutor() as threads:
        done = threads.submit(smalti.ray.predict, model, job.dataset, tmp_path / "out", **arguments)
        while not done.done():
            seen.update(holders())
    assert done.result().parts == 12
    assert len(seen) == 2
    expected = predicted(model, job.dataset, preprocess=RECIPE)["logits"]
    actual = smalti.open_dataset(tmp_path / "out")
    assert len(actual) == len(expected)
    good = rows_in(tmp_path / "out")["logits"].drop_null().to_pylist()
    np.testing.assert_allclose(good, expected[~np.isnan(expected[:, 0])], atol=1e-5)
    deadline = time.monotonic() + 30
    while any(holders()):
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("given", "expected"), [({}, (8, 6)), ({"num_gpus": 0.5}, (4, 12)), ({"num_cpus": 20}, (20, 3))]
)
def test_a_gpu_gets_its_share_of_the_cpus(given, expected):
    kinds = [{"CPU": 32, "GPU": 4}, {"CPU": 48, "GPU": 2}, {"CPU": 64}]
    with mock.patch("ray.nodes", return_value=[{"Alive": True, "Resources": r} for r in kinds]):
        resources, at_once = smalti.ray._resources(True, given)
    assert (resources["num_cpus"], at_once) == expected
