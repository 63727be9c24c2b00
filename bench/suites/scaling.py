"""What would stop a job from scaling to many cores, measured on few."""

import contextlib
import io
import os
import shutil
import statistics
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from bench import data
from bench.harness import in_new_process, memory_mb
from bench.models import onnx_file
from bench.options import Options
from bench.paths import cached
from bench.preloading import preloading
from bench.report import Table

if TYPE_CHECKING:
    import smalti

_LABELS = [f"class {number}" for number in range(1000)]


_TINY = """<ir_version: 9, opset_import: ["": 17]>
g (float[N,3,8,8] x) => (float[N,192] y) { y = Flatten(x) }"""


def _distinct(kind: str, rows: int) -> Iterator[bytes]:
    """Bytes after a JPEG's end change nothing else."""
    return (file + b"%d" % row for row, file in enumerate(data.images(kind, rows)))


def _write_files(folder: Path, files: Iterator[bytes], first: int = 0) -> None:
    folder.mkdir(exist_ok=True)
    for row, file in enumerate(files, first):
        (folder / f"{row * 7919 % 10_000_019:08}.jpg").write_bytes(file)


def _files(kind: str, rows: int) -> Path:
    return cached(f"datasets/{kind}-{rows}", lambda at: _write_files(at, _distinct(kind, rows)))


def _photos(layout: str, rows: int) -> Path:
    files = _files("photos", rows)

    def write(path: Path) -> None:
        if layout in ("tar", "zip"):
            Path(shutil.make_archive(str(path), layout, files)).rename(path)
        elif layout == "polars":
            import polars

            polars.DataFrame({"image": [*_distinct("photos", rows)]}).write_parquet(path)
        else:
            table, (codec, _, group) = (
                pa.table({"image": [*_distinct("photos", rows)]}),
                layout.partition("-"),
            )
            pq.write_table(table, path, compression=codec, row_group_size=int(group or rows))

    if layout in ("files", "parquet"):
        return files if layout == "files" else data.dataset("photos", rows)
    return cached(f"datasets/photos-{rows}.{layout}", write)


def _job(dataset: Path, **options: Any) -> Callable[..., "smalti.PredictSummary"]:
    """Five labels a row from MobileNetV2."""
    import smalti

    model, rows = smalti.load(onnx_file("mobilenet_v2")), smalti.open_dataset(dataset)
    folder = tempfile.TemporaryDirectory()
    options |= {"preprocess": "imagenet", "top_k": 5, "labels": _LABELS, "overwrite": True}

    def run(**more: Any) -> smalti.PredictSummary:
        return smalti.predict(model, rows, Path(folder.name, "out.parquet"), **options, **more)

    run(limit=8)
    return run


def _busiest_other_thread(run: Callable[[], "smalti.PredictSummary"]) -> float:
    spent, done = dict[str, int](), threading.Event()

    def look() -> None:
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # It has ended.
                if (task / "comm").read_text() != "smalti-worker\n":
                    spent[task.name] = int((task / "schedstat").read_text().split()[0])

    def watch() -> None:
        while not done.wait(0.05):
            look()
        look()
        del spent[str(threading.get_native_id())]

    look()
    before = dict(spent)
    (watcher := threading.Thread(target=watch)).start()
    rows = run().rows
    done.set()
    watcher.join()
    return max(total - before.get(task, 0) for task, total in spent.items()) / 1000 / rows


def _serial_cost(dataset: Path) -> float:
    run = _job(dataset)
    return statistics.median(_busiest_other_thread(run) for _ in range(3))


def _rate(dataset: Path) -> float:
    return _job(dataset)().rows_per_second


def _share_kept_on_slow_storage(dataset: Path) -> float:
    shares = []
    for _ in range(9):  # Other users of a server move one run's speed by more than the delay does.
        with mock.patch.dict(os.environ, LD_PRELOAD=preloading("slow_files")):
            slow = in_new_process(partial(_rate, dataset))
        shares.append(100 * slow / in_new_process(partial(_rate, dataset)))
    return statistics.median(shares)


def _threads_admitted(dataset: Path) -> float:
    os.environ["SMALTI_THREADS"] = "32"
    summary = _job(dataset)()
    return 32 - (summary.stages["idle"] + summary.stages["read"]) / summary.seconds


def _write_tars(folder: Path, samples: int) -> None:
    folder.mkdir()
    for shard in range(8):
        with tarfile.open(folder / f"{shard}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for row in range(shard * samples // 8, (shard + 1) * samples // 8):
                for ending in ("jpg", "cls"):
                    archive.addfile(tarfile.TarInfo(f"{row:09}.{ending}"), io.BytesIO())


def _opening(folder: Path) -> tuple[float, float]:
    """Microseconds and bytes for each sample."""
    import smalti

    smalti.open_dataset([b"\0"])
    before, start = memory_mb("VmRSS"), time.perf_counter()
    dataset = smalti.open_dataset(folder)
    seconds = time.perf_counter() - start
    return 1e6 * seconds / len(dataset), 1e6 * (memory_mb("VmRSS") - before) / len(dataset)


def _update_seconds(rows: int) -> float:
    """The photos and the model are tiny, so that the first run is short."""
    import onnx.parser
    import smalti

    data.scene(0, 16, 16, noise=0).save(file := io.BytesIO(), "JPEG")
    small = file.getvalue()
    model = smalti.load(onnx.parser.parse_model(_TINY).SerializeToString())
    with tempfile.TemporaryDirectory() as name:
        folder, output = Path(name, "photos"), Path(name, "out.parquet")
        for first, end in [(0, rows), (rows, rows + 100)]:
            _write_files(folder, (small + b"%d" % row for row in range(first, end)), first)
            start = time.perf_counter()
            options: Any = {"preprocess": smalti.Preprocess(size=8), "task": "embed"}
            summary = smalti.predict(model, folder, output, update=True, **options)
            seconds = time.perf_counter() - start
            assert summary.resumed == first
    return seconds


def scaling(options: Options) -> Table:
    """Serial work, slow storage, the memory budget, tar indexes and updates"""
    table = Table("What limits scaling", ["Measure", "Value", "Unit"])
    rows = options.size(2048, 16)
    layouts = ("parquet", "snappy", "zstd", "zstd-100", "polars", "files", "tar", "zip")
    for name in options.chosen(f"serial/{layout}" for layout in layouts):
        photos = _photos(name.split("/")[1], rows)
        value = in_new_process(partial(_serial_cost, photos))
        table.rows.append([name, value, "µs an image on the busiest thread but the workers"])
    for name in options.chosen(["latency"]):
        value = _share_kept_on_slow_storage(_photos("files", rows))
        table.rows.append([name, value, "% of the speed, with 2 ms on each open and read"])
    for name in options.chosen(["budget"]):
        phone = _files("phone", options.size(512, 2))
        value = in_new_process(partial(_threads_admitted, phone))
        table.rows.append([name, value, "of 32 threads at work on 12-megapixel photos"])
    for name in options.chosen(["tar"]):
        samples = options.size(1_000_000, 80)
        tars = cached(f"datasets/tars-{samples}", partial(_write_tars, samples=samples))
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=cache),
        ):
            for turn in ("first", "cached"):
                micros, size = in_new_process(partial(_opening, tars))
                table.rows.append([f"{name}/{turn}", micros, "µs a sample to open"])
                table.rows.append([f"{name}/{turn}", size, "bytes a sample of resident memory"])
    sizes = [options.size(100_000, 10), options.size(1_000_000, 100)]
    for name in options.chosen(f"update/{size}" for size in sizes):
        value = in_new_process(partial(_update_seconds, int(name.split("/")[1])))
        table.rows.append([name, value, "seconds to add 100 photos"])
    return table
