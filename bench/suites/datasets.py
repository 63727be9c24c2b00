"""The suites that time reading datasets. A run is one whole epoch, from its start."""

import json
import subprocess
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench import data, petastorm_env
from bench.harness import SMALTI, Contestant, Task, best_of_each, in_new_process, memory_mb, race
from bench.options import Options
from bench.paths import ROOT, cached
from bench.report import Cell, Table

OPENCV, PETASTORM, DATALOADER = "OpenCV loop", "Petastorm", "DataLoader"
PYTORCH, TF_DATA, COMPAT = "via PyTorch", "via tf.data", "via compat"
SHAPE = (1080, 1280, 3)
NOTE = json.dumps({"camera": "front", "boxes": [[10, 20, 30, 40]] * 8})
BATCH = 32


def _frames(kind: str, groups: int, group_bytes: int) -> tuple[Path, int]:
    """In Petastorm's layout, with whole row groups so that its workers get equal shares."""
    cells = data.images(kind, 30)
    rows = groups * (group_bytes * len(cells) // sum(map(len, cells)))

    def write(path: Path) -> None:
        import smalti

        schema = {"frame": smalti.Field("uint8", SHAPE, codec="png"), "note": smalti.Field("str")}
        items = ({"frame": cells[row % 30], "note": NOTE} for row in range(rows))
        smalti.write_dataset(path, items, schema=schema, row_group_bytes=group_bytes)

    return cached(f"datasets/petastorm-{kind}-{groups}x{group_bytes}", write), rows


def _files(kind: str, rows: int, extension: str) -> Path:
    def write(folder: Path) -> None:
        folder.mkdir()
        for row, cell in enumerate(data.images(kind, rows)):
            (folder / f"{row:05}.{extension}").write_bytes(cell)
            (folder / f"{row:05}.json").write_text(NOTE)

    return cached(f"datasets/files-{kind}-{rows}", write)


def _summing(frames: Callable[[], Iterable[Any]]) -> Task:
    return Task(lambda: sum(int(np.asarray(frame)[-1, -1, 0]) for frame in frames()))


def _opencv(folder: Path) -> Task:
    import cv2

    def frames() -> Iterable[Any]:
        for file in sorted(folder.glob("*.png")):
            file.with_suffix(".json").read_text()
            yield cv2.imread(str(file))[..., ::-1]

    return _summing(frames)


def _petastorm(path: Path, pool: str, workers: int) -> Task:
    script = str(ROOT / "bench" / "petastorm_reader.py")
    command = [*petastorm_env.python(), script, f"file://{path}", pool, str(workers)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run() -> int:
        assert process.stdout is not None
        print(file=process.stdin, flush=True)
        return int(process.stdout.readline())

    return Task(run, close=process.communicate)


def _frame_reader(way: str, path: Path) -> Callable[[], Iterable[Any]]:
    import smalti

    if way == PYTORCH:
        import torch
        from smalti.torch import IterableDataset

        loader = torch.utils.data.DataLoader(IterableDataset(path), batch_size=None)
        return lambda: (row["frame"] for row in loader)
    if way == TF_DATA:
        from smalti.tensorflow import make_dataset

        dataset = make_dataset(path)
        return lambda: (row["frame"] for row in dataset)
    if way == COMPAT:
        from smalti.compat.petastorm import make_reader

        return lambda: (row.frame for row in make_reader(f"file://{path}"))
    opened = smalti.open_dataset(path)
    return lambda: (row["frame"] for row in opened.rows())


def _smalti(way: str, path: Path) -> Task:
    return _summing(_frame_reader(way, path))


def reading(options: Options) -> Table:
    """decoded frames, against Petastorm and a loop over files"""
    names = [OPENCV, PETASTORM, SMALTI, PYTORCH, TF_DATA, COMPAT]
    table = Table(
        "Reading 1080x1280 PNG frames: frames a second",
        ["Workload", "Workers", *names, "Smalti / OpenCV", "Smalti / Petastorm"],
    )
    for kind in options.chosen(["frames", "frames_pillow"]):
        path, rows = _frames(kind, options.cpus, options.size(128 << 20, 4 << 20))
        petastorm_env.python()
        ways = names[2:] if kind == "frames" else [SMALTI]
        contestants = []
        for cpus in options.threads:
            set_ups = {way: partial(_smalti, way, path) for way in ways}
            # Its pool of processes is slower than its threads, as it has to copy each frame.
            set_ups[PETASTORM] = partial(_petastorm, path, "thread", cpus)
            if cpus == 1:
                set_ups[OPENCV] = partial(_opencv, _files(kind, rows, "png"))
            contestants += [Contestant(*entry, cpus=cpus) for entry in set_ups.items()]
        # One race for all the worker counts, so that those can be compared too.
        results = race(contestants, options.cpus, options.pace(3))
        for cpus in options.threads:
            rates = {
                r.contestant.name: rows / r.median for r in results if r.contestant.cpus == cpus
            }
            ratios = [rates[SMALTI] / rates[p] if p in rates else None for p in (OPENCV, PETASTORM)]
            table.rows.append([kind, cpus, *map(rates.get, names), *ratios])
    return table


def _batches_task(batches: Callable[[], Iterable[Any]], is_random: bool) -> Task:
    def run() -> Any:
        rows = 0
        for batch in batches():
            rows += len(batch)
        # Random crops cannot agree, so then only the amount of work is checked.
        return [rows, *batch.shape[1:]] if is_random else batch

    return Task(run)


def _smalti_photos(path: Path, recipe: str) -> Task:
    from smalti.torch import IterableDataset

    train = recipe == "imagenet-train"

    def batches() -> Iterable[Any]:
        dataset = IterableDataset(path, BATCH, preprocess=recipe, shuffle=train)
        return (batch["image"] for batch in dataset)

    return _batches_task(batches, train)


class _Photos:
    def __init__(self, folder: Path, transform: Callable[[Any], Any]) -> None:
        self.files, self.transform = sorted(folder.glob("*.jpg")), transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> Any:
        from PIL import Image

        return self.transform(Image.open(self.files[row]).convert("RGB"))


def _pytorch_photos(folder: Path, recipe: str, workers: int) -> Task:
    import torch
    from torchvision import transforms as t

    train = recipe == "imagenet-train"
    steps = (
        [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]
        if train
        else [t.Resize(256), t.CenterCrop(224)]
    )
    normalise = t.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    loader = torch.utils.data.DataLoader(
        _Photos(folder, t.Compose([*steps, t.ToTensor(), normalise])),
        BATCH,
        shuffle=train,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )
    task = _batches_task(lambda: loader, train)
    task.close = lambda: setattr(loader, "_iterator", None)
    return task


def loading(options: Options) -> Table:
    """batches of photos for PyTorch, against its DataLoader with Pillow"""
    table = Table(
        "Loading 500x375 JPEG photos in batches of 32: photos a second",
        ["Recipe", "CPUs", SMALTI, DATALOADER, "Its workers", "Smalti / DataLoader"],
    )
    rows = options.size(16, 2) * BATCH
    for recipe in options.chosen(["imagenet", "imagenet-train"]):
        path, folder = data.dataset("photos", rows), _files("photos", rows, "jpg")
        for cpus in options.threads:
            contestants = [Contestant(SMALTI, partial(_smalti_photos, path, recipe))] + [
                Contestant(DATALOADER, partial(_pytorch_photos, folder, recipe, n), str(n))
                for n in ([0, 1] if cpus == 1 else [cpus])
            ]
            results = best_of_each(race(contestants, cpus, options.pace(3)))
            ours, theirs = (rows / results[name].median for name in (SMALTI, DATALOADER))
            workers = results[DATALOADER].contestant.variant
            table.rows.append([recipe, cpus, ours, theirs, workers, ours / theirs])
    return table


def _write_one_frame(rows: int, path: Path) -> None:
    """Only the first row is ever read, but the adapters must expect them all."""
    import smalti

    frame = smalti.Field("uint8", SHAPE, codec="png", nullable=True)
    items: list[Any] = [
        {"frame": data.images("frames", 1)[0], "note": NOTE},
        *[{"note": NOTE}] * (rows - 1),
    ]
    smalti.write_dataset(path, items, schema={"frame": frame, "note": smalti.Field("str")})


def _ready_frames(way: str, path: Path, rows: int) -> Task:
    """The native reader is replaced by one that has every row ready, one at a time."""
    from smalti import _arrays
    from smalti import _data as native

    ready: list[Any] = []

    def replay(real: Any, *arguments: Any) -> Any:
        if not ready:
            reader = real(*arguments)
            _, blobs, plain = reader.next()
            ready.extend([blobs, _arrays.imported(plain)])
            reader.close()
        blobs, batch = ready
        items = ((1, blobs, batch.__arrow_c_array__()) for _ in range(rows))
        return mock.Mock(next=partial(next, items, None))

    for name in ("Reader", "ListedRows"):
        real = getattr(native, name)
        mock.patch.object(native, name, wraps=real, side_effect=partial(replay, real)).start()
    frames = _frame_reader(way, path)
    return Task(lambda: sum(1 for _ in frames()))


def adapters(options: Options) -> Table:
    """how many ready frames each adapter can pass on, row by row"""
    table = Table("Adapters alone, on one CPU", ["Adapter", "Ready frames a second"])
    rows = options.size(2000, 20)
    for _ in options.chosen(["frames"]):
        path = cached(f"datasets/one-frame-of-{rows}", partial(_write_one_frame, rows))
        ways = [SMALTI, PYTORCH, TF_DATA, COMPAT]
        contestants = [Contestant(way, partial(_ready_frames, way, path, rows)) for way in ways]
        results = best_of_each(race(contestants, 1, options.pace(3)))
        table.rows += [[way, rows / results[way].median] for way in ways]
    return table


def _first_row_and_memory(path: Path, shuffle: bool) -> list[Cell]:
    import smalti

    open_dataset = smalti.open_dataset
    before, start = memory_mb("VmRSS"), time.perf_counter()
    rows = open_dataset(path).rows(shuffle=shuffle)
    next(rows)
    first = time.perf_counter() - start
    time.sleep(1)  # The reader runs as far ahead as it will.
    for _ in rows:
        pass
    rows = open_dataset(path).rows(shuffle=shuffle)
    next(rows)
    start = time.perf_counter()
    rows.close()
    return [first * 1e3, (time.perf_counter() - start) * 1e3, memory_mb("VmHWM") - before]


def first_row(options: Options) -> Table:
    """the wait for the first frame and for leaving, and the memory that an epoch takes"""
    table = Table(
        "Frames under the default budget of 537 MB",
        ["Layout", "Shuffled", "First row, ms", "Leaving, ms", "Peak memory, MB"],
    )
    layouts = {
        "512 MB row group": lambda: _frames("frames", 1, options.size(512 << 20, 4 << 20))[0],
        "128 MB Snappy pages": lambda: data.dataset("frames", options.size(240, 4)),
    }
    for name in options.chosen(layouts):
        for shuffle in (False, True):
            figures = in_new_process(
                partial(_first_row_and_memory, layouts[name](), shuffle), options.cpus
            )
            table.rows.append([name, "yes" if shuffle else "no", *figures])
    return table
