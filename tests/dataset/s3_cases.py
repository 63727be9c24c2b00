"""Reading from S3, served by moto on loopback. test_s3.py runs these in their own namespace."""

import logging
import os
import shutil
import tarfile
import threading
import time

import boto3
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from moto.server import create_backend_app
from support.datasets import column, ids, marked, numbered
from support.isolated import bring_up_loopback
from support.jobs import RECIPE, identity, report, run, write
from werkzeug.serving import make_server

SECRET = "a-secret-key"


class Server:
    """Calls `fault` with the number of each read. It may wait, or give a status to fail with."""

    def __init__(self):
        self.s3 = create_backend_app("s3")
        self.lock = threading.Lock()
        self.misbehave(lambda number: None)
        self.http = make_server("127.0.0.1", 0, self, threaded=True)
        self.endpoint = f"127.0.0.1:{self.http.port}"
        keys = {"aws_access_key_id": "id", "aws_secret_access_key": SECRET}
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=f"http://{self.endpoint}", **keys
        )

    def misbehave(self, fault):
        self.fault, self.requests, self.waiting, self.most_waiting = fault, 0, 0, 0

    def __call__(self, environ, start_response):
        if "HTTP_RANGE" in environ:
            with self.lock:
                self.requests += 1
                self.waiting += 1
                number, self.most_waiting = self.requests, max(self.most_waiting, self.waiting)
            status = self.fault(number)
            with self.lock:
                self.waiting -= 1
            if status is not None:
                start_response(status, [("Content-Length", "0")])
                return [b""]
        return self.s3(environ, start_response)

    def uri(self, path):
        options = f"scheme=http&endpoint_override={self.endpoint}&region=us-east-1"
        return f"s3://id:{SECRET}@bucket/{path}?{options}"

    def upload(self, folder):
        for file in filter(os.path.isfile, folder.rglob("*")):
            key = str(file.relative_to(folder.parent))
            self.client.put_object(Bucket="bucket", Key=key, Body=file.read_bytes())
        return self.uri(folder.name)


@pytest.fixture(scope="module")
def running():
    bring_up_loopback()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    server.client.create_bucket(Bucket="bucket")
    yield server
    server.http.shutdown()


@pytest.fixture
def server(running):
    running.misbehave(lambda number: None)
    return running


@pytest.fixture(scope="module")
def large(running, tmp_path_factory):
    """One row group of 12 MB, in Petastorm's layout."""
    folder = tmp_path_factory.mktemp("large")
    rows = ({"id": row, "a": np.full(100_000, row, np.uint8)} for row in range(120))
    schema = {"id": smalti.Field("int64"), "a": smalti.Field("uint8", (100_000,))}
    smalti.write_dataset(folder, rows, schema=schema)
    return running.upload(folder)


def assert_large(dataset, **options):
    rows = list(dataset.rows(**options))
    assert sorted(ids(rows)) == list(range(120))
    assert all((row["a"] == row["id"]).all() for row in rows)


def test_folders_patterns_partitions_and_splits(server, tmp_path):
    for name in ["train/k=1/a", "train/k=2/b", "test/k=1/c", "train/_temporary/d", "train/.e"]:
        numbered(tmp_path / f"{name}.parquet", 30, row_group_size=7)
    uri = server.upload(tmp_path)
    local, remote = (smalti.open_dataset(where, split="train") for where in [tmp_path, uri])
    for options in [{}, {"shuffle": True}, {"filters": [("k", "=", 2), ("id", ">", 20)]}]:
        assert ids(remote.rows(**options)) == ids(local.rows(**options))
        assert column(remote, "k", **options) == column(local, "k", **options)
    assert len(smalti.open_dataset(server.uri(f"{tmp_path.name}/**/k=1/*.parquet"))) == 60
    assert len(smalti.open_dataset(server.uri(f"{tmp_path.name}/test/k=1/c.parquet"))) == 30
    for missing in [uri, server.uri("nothing")]:
        with pytest.raises(smalti.Error, match="s3://bucket/") as caught:
            smalti.open_dataset(missing)
        assert SECRET not in str(caught.value)


@pytest.mark.parametrize("columns", [["id"], ["image"]])
def test_object_that_is_replaced_is_noticed(server, tmp_path, columns):
    options = {"compression": "none", "use_dictionary": False}
    numbered(tmp_path / "a.parquet", 30, **options)
    dataset = smalti.open_dataset(server.upload(tmp_path))
    pq.write_table(pq.read_table(tmp_path / "a.parquet")[::-1], tmp_path / "a.parquet", **options)
    server.upload(tmp_path)
    with pytest.raises(smalti.FileError, match="changed"):
        list(dataset.rows(columns=columns, on_error="skip"))


def test_images_tars_and_paths(server, tmp_path):
    (tmp_path / "images/cat").mkdir(parents=True)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for number in range(20):
            (file := tmp_path / f"images/cat/{number:02}.png").write_bytes(marked(number))
            archive.add(file, file.name)
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "images")
    names = ["cat/03.png", "../a.tar", "s3://other/a.png", "/etc/passwd"]
    write(tmp_path / "images/table.parquet", {"file": names})
    server.upload(tmp_path)

    def opened(path, **options):
        return smalti.open_dataset(server.uri(f"{tmp_path.name}/{path}"), **options)

    as_in_hadoop = server.uri(f"{tmp_path.name}/{{a,b}}.tar").replace("s3:", "s3a:")
    with pytest.raises(smalti.FileError, match=r"s3://bucket/.*/b\.tar"):
        smalti.open_dataset(as_in_hadoop)
    for dataset, name in [
        (opened("images", format="images"), "image"),
        (opened("a.tar"), "png"),
        (opened("a.zip"), "image"),
    ]:
        assert [image[0, 0, 0] for image in column(dataset, name)] == list(range(20))
    rows = opened("images/table.parquet").rows(on_error="skip")
    assert ([row["file"][0, 0, 0] for row in rows], rows.skipped) == ([3], 3)


def test_command_predicts_and_inspects(server, tmp_path):
    write(tmp_path / "set/a.parquet", {"image": pa.array([marked(1)] * 5)})
    uri = server.upload(tmp_path / "set")
    assert report("inspect", uri)["rows"] == 5
    job = ["predict", "--preprocess", RECIPE, identity(tmp_path / "a.onnx")]
    assert run(*job, uri).stdout == run(*job, tmp_path / "set").stdout


@pytest.mark.parametrize("shuffle", [False, True])
def test_slow_replies_are_awaited_together(server, large, shuffle):
    dataset = smalti.open_dataset(large)
    server.misbehave(lambda number: time.sleep(1 if number == 6 else 0.05))
    assert_large(dataset, shuffle=shuffle)
    assert server.most_waiting >= 4


def test_failing_replies_are_retried(server, large):
    server.misbehave(lambda number: "503 Slow Down" if number % 3 == 0 else None)
    assert_large(smalti.open_dataset(large))


@pytest.mark.parametrize("columns", [None, ["id"]])
def test_lasting_failure_is_an_error_and_is_not_skipped(server, large, columns):
    dataset = smalti.open_dataset(large)
    server.misbehave(lambda number: "403 Forbidden")
    with pytest.raises(smalti.FileError, match=r"s3://bucket/.*part-00000\.parquet"):
        list(dataset.rows(columns=columns, on_error="skip"))


def test_child_process_makes_its_own_connection(server, large):
    dataset = smalti.open_dataset(large)
    if (child := os.fork()) == 0:
        status = 1
        try:
            assert_large(dataset)
            status = 0
        finally:
            os._exit(status)
    assert_large(dataset)
    assert os.waitpid(child, 0)[1] == 0


def test_petastorms_disk_cache_spares_the_store_and_is_never_stale(server, tmp_path):
    from smalti.compat.petastorm import make_reader

    def write_rows(count):
        rows = ({"id": row, "a": np.full(3, row, np.uint8)} for row in range(count))
        schema = {"id": smalti.Field("int64"), "a": smalti.Field("uint8", (3,))}
        smalti.write_dataset(tmp_path / "cached", rows, schema=schema, overwrite=True)
        return server.upload(tmp_path / "cached")

    place = tmp_path / "cache"
    options = {"cache_type": "local-disk", "cache_location": str(place), "num_epochs": 2}
    for count in (20, 30):
        reader = make_reader(uri := write_rows(count), cache_size_limit=1 << 20, **options)
        server.misbehave(lambda number: 500)
        assert sorted(row.a[0] for row in reader) == sorted([*range(count)] * 2)
        server.misbehave(lambda number: None)
    assert SECRET not in str(list(place.rglob("*")))
    reader.cleanup_cache()
    assert len(list(place.iterdir())) == 1
    with pytest.warns(UserWarning, match="cache_size_limit"):
        assert len(list(make_reader(uri, cache_size_limit=100, **options))) == 60
