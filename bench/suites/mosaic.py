"""The suites that time photomosaics."""

import io
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from bench import data
from bench.harness import SMALTI, Array, Contestant, Task, best_of_each, in_new_process, race
from bench.options import Options
from bench.paths import cached
from bench.report import Table

TILES, CELL = 215, 128
METAPIXEL = "metapixel"
# None of these is the target's photo, as tiles cut from that would make the search too easy.
_SOURCES = ["chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "ihc.png"]


def _target(options: Options) -> Path:
    width, height = options.size(5000, 640), options.size(4000, 512)
    return cached(
        f"mosaic/target-{width}.jpg",
        lambda path: data.scene(0, width, height, noise=3).save(path, quality=92),
    )


def _crops(count: int, side: int) -> Iterator[bytes]:
    """Squares from the photos, each turned, tinted and exposed in its own way."""
    random = np.random.default_rng(side)
    folder = resources.files("skimage") / "data"
    opened = [Image.open(io.BytesIO((folder / name).read_bytes())) for name in _SOURCES]
    photos = [photo.convert("RGB").reduce(2 if side < CELL else 1) for photo in opened]
    for index in range(count):
        photo = photos[index % len(photos)]
        length = random.uniform(0.3, 1) * min(photo.size)
        left, top = (random.uniform(0, extent - length) for extent in photo.size)
        box = (left, top, left + length, top + length)
        pixels = np.asarray(photo.resize((side, side), Image.Resampling.BILINEAR, box))
        gains = random.uniform(0.4, 1.6) * random.uniform(0.8, 1.2, 3)
        tinted = np.rot90(pixels, int(random.integers(4)))[..., random.permutation(3)] * gains
        file = io.BytesIO()
        Image.fromarray(tinted.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
        yield file.getvalue()


def _flowers() -> list[Path]:
    """Real photos, which the project does not ship."""
    folder = os.environ.get("SMALTI_TEST_DATA")
    return sorted(Path(folder, "photos", "tiles").glob("*.jpg")) if folder else []


def kinds() -> list[str]:
    return ["crops", "flowers"] if _flowers() else ["crops"]


def files(kind: str, count: int, side: int) -> Iterator[bytes]:
    return _crops(count, side) if kind == "crops" else map(Path.read_bytes, _flowers()[:count])


def _folder(kind: str) -> Path:
    def write(folder: Path) -> None:
        folder.mkdir()
        for index, file in enumerate(files(kind, TILES, CELL)):
            (folder / f"{index:03}.jpg").write_bytes(file)

    return cached(f"mosaic/{kind}", write)


def _table(kind: str, count: int) -> Path:
    return cached(
        f"mosaic/{kind}-{count}.parquet",
        lambda path: pq.write_table(pa.table({"image": list(files(kind, count, 32))}), path),
    )


def _matching(tiles: Path, target: Path, cell: int, exhaustive: bool) -> Task:
    """Its latencies are the time in the search alone."""
    import smalti

    library = smalti.mosaic.TileLibrary(tiles, size=cell)
    pixels = smalti.image.decode(target.read_bytes())
    searches: list[float] = []

    def run() -> object:
        mosaic = library.generate(pixels, cell=cell, repeat_range=0, exhaustive=exhaustive)
        searches.append(mosaic.stages["match"])
        return mosaic

    return Task(run, lambda mosaic: np.array([cell.cost for cell in mosaic.cells]), searches)


def search(options: Options) -> Table:
    """a mosaic's pruned search, against the exhaustive one"""
    table = Table(
        f"Matching {TILES} tiles at {CELL} px, exactly: milliseconds on one CPU",
        ["Tiles", "Timed", "Exhaustive", "Pruned", "Exhaustive / pruned"],
    )
    for kind in options.chosen(kinds()):
        task = partial(_matching, _folder(kind), _target(options), CELL)
        methods = [Contestant(name, partial(task, name == "all")) for name in ("all", "pruned")]
        results = best_of_each(race(methods, 1, options.pace(3, 0.3)))
        for timed, field in [("the search", "latencies"), ("with converting the target", "times")]:
            slow, fast = (statistics.median(getattr(results[m.name], field)) for m in methods)
            table.rows.append([kind, timed, slow * 1e3, fast * 1e3, slow / fast])
    return table


def _costs_unchecked(set_up: Callable[[], Task]) -> Task:
    task = set_up()
    task.output = lambda mosaic: np.array([len(mosaic.cells)])
    return task


def scaling(options: Options) -> Table:
    """a mosaic's search as the library grows"""
    table = Table(
        "Matching at 32 px as the library grows: milliseconds on one CPU",
        ["Tiles", "Count", "The search", "With converting the target", "Search / a tenth's"],
    )
    for kind in options.chosen(kinds()):
        counts = [1000, 10_000, 100_000] if kind == "crops" and not options.smoke else [100, 1000]
        tasks = [partial(_matching, _table(kind, n), _target(options), 32, False) for n in counts]
        libraries = [
            Contestant(str(count), partial(_costs_unchecked, task))
            for count, task in zip(counts, tasks, strict=True)
        ]
        results = best_of_each(race(libraries, 1, options.pace(3)))
        before = 0.0
        for count in counts:
            result = results[str(count)]
            seconds = statistics.median(result.latencies)
            growth = seconds / before if before else None
            table.rows.append([kind, count, seconds * 1e3, result.median * 1e3, growth])
            before = seconds
    return table


def _size_of(picture: Path) -> Array:
    """To the nearest cell, as metapixel pads its picture to whole ones."""
    return np.array([math.ceil(side / CELL) for side in Image.open(picture).size])


def _command(words: list[object], picture: Path) -> Task:
    run = partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)
    return Task(run, lambda _: _size_of(picture))


def _resident(library: Path, target: Path, picture: Path) -> Task:
    import smalti

    tiles = smalti.mosaic.TileLibrary(library)

    def run() -> None:
        mosaic = tiles.generate(target, cell=CELL, repeat_range=0)
        mosaic.save(picture, scale=1, adjust=0, overwrite=True)

    return Task(run, lambda _: _size_of(picture))


def _save_library(folder: Path, path: Path) -> None:
    import smalti

    smalti.mosaic.TileLibrary(folder).save(path)


def _prepare_metapixel(folder: Path, path: Path) -> None:
    path.mkdir()
    size = [f"--width={CELL}", f"--height={CELL}"]
    subprocess.run(["metapixel-prepare", *size, folder, path], check=True, capture_output=True)


def _colour_error(picture: Path, target: Path) -> float:
    """The mean CIE76 distance by scikit-image, on every fifth row and column."""
    from skimage.color import rgb2lab

    wanted = np.asarray(Image.open(target))
    got = np.asarray(Image.open(picture).convert("RGB").resize(wanted.shape[1::-1]))
    return float(np.linalg.norm(rgb2lab(got[::5, ::5]) - rgb2lab(wanted[::5, ::5]), axis=-1).mean())


def to_jpeg(options: Options) -> Table:
    """a mosaic from a prepared library to a JPEG, against metapixel"""
    table = Table(
        f"From {TILES} prepared tiles and a JPEG to a JPEG, with {CELL} px cells",
        ["Tiles", "CPUs", "Program", "Milliseconds", "Mean CIE76 error", "metapixel / this"],
    )
    if shutil.which(METAPIXEL) is None:
        print("  skipped: metapixel is not installed", file=sys.stderr)
        return table
    target = _target(options)
    for kind in options.chosen(kinds()):
        folder = _folder(kind)
        ours = cached(
            f"mosaic/{kind}-library.parquet",
            lambda path: in_new_process(partial(_save_library, folder, path)),  # noqa: B023
        )
        theirs = cached(f"mosaic/{kind}-metapixel", partial(_prepare_metapixel, folder))
        with tempfile.TemporaryDirectory() as scratch:
            names = [METAPIXEL, f"{SMALTI}, the command", f"{SMALTI}, resident, free repeats"]
            out = [Path(scratch, f"{index}.jpg") for index in range(len(names))]
            peer = [METAPIXEL, "-l", theirs, *f"-w {CELL} -h {CELL} -d 0 --metapixel".split()]
            flags = f"--cell {CELL} --scale 1 --overwrite -o".split()
            command = [sys.executable, "-m", "smalti", "mosaic", target, ours, *flags]
            tasks = [
                partial(_command, [*peer, target, out[0]], out[0]),
                partial(_command, [*command, out[1]], out[1]),
                partial(_resident, ours, target, out[2]),
            ]
            for cpus in options.threads:
                programs = [Contestant(*pair) for pair in zip(names, tasks, strict=True)]
                results = best_of_each(race(programs, cpus, options.pace(3)))
                for name, picture in zip(names, out, strict=True):
                    seconds, error = results[name].median, _colour_error(picture, target)
                    ratio = results[METAPIXEL].median / seconds
                    table.rows.append([kind, cpus, name, seconds * 1e3, error, ratio])
    return table
