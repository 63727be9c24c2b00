"""What a person who makes a mosaic with the defaults waits for."""

import io
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench import data
from bench.harness import Contestant, Task, best_of_each, race
from bench.options import Options
from bench.paths import cached
from bench.report import Table
from bench.suites.mosaic import files, kinds

# Resolves to the milliseconds from a slider's move until the new picture is drawn.
_SLIDE = """([name, value]) => new Promise((resolve) => {
  const start = performance.now();
  const drawn = () => requestAnimationFrame(() => resolve(performance.now() - start));
  document.addEventListener("preview", drawn, { once: true });
  form[name].value = value;
  form.dispatchEvent(new Event("input"));
})"""
_SLIDES = {"across": (59, 60), "variety": (60, 40), "adjust": (0.3, 0.5), "blend": (0.2, 0)}


def _inputs(options: Options) -> tuple[Path, Path]:
    """A thousand tiles, and a target."""
    kind, count, width = kinds()[-1], options.size(1000, 40), options.size(4000, 400)

    def write(folder: Path) -> None:
        folder.mkdir()
        for index, file in enumerate(files(kind, count, 128)):
            (folder / f"{index:03}.jpg").write_bytes(file)

    scene = partial(data.scene, 0, width, width * 3 // 4, noise=3)
    target = cached(f"mosaic/scene-{width}.jpg", lambda path: scene().save(path, quality=92))
    return cached(f"mosaic/{kind}-{count}", write), target


def _making(tiles: Path, file: Path, width: int | None, is_decoded: bool) -> Task:
    import smalti

    library, folder = smalti.mosaic.TileLibrary(tiles), tempfile.TemporaryDirectory()
    path = Path(folder.name, "mosaic.jpg")
    target = smalti.image.decode(file.read_bytes()) if is_decoded else file
    return Task(
        lambda: library.generate(target).save(path, width=width, overwrite=True),
        lambda _: np.frombuffer(path.read_bytes(), np.uint8),
        close=folder.cleanup,
    )


def cores(options: Options) -> Table:
    """a mosaic with the defaults, on one CPU and on more"""
    table = Table(
        "From a resident library to a JPEG of the default size",
        ["Target", "CPUs", "Milliseconds", "Gain"],
    )
    for target in ("pixels", "JPEG"):
        task = partial(
            _making, *_inputs(options), 400 if options.smoke else None, target == "pixels"
        )
        counts = [Contestant(str(cpus), task, cpus=cpus) for cpus in options.threads]
        results = best_of_each(race(counts, max(options.threads), options.pace(7)))
        times = [results[one.name].median for one in counts]
        for cpus, seconds in zip(options.threads, times, strict=True):
            table.rows.append([target, cpus, seconds * 1e3, times[0] / seconds])
    return table


def _using_all(tiles: Path, target: Path, across: int) -> Task:
    import smalti

    library, pixels = smalti.mosaic.TileLibrary(tiles), smalti.image.decode(target.read_bytes())
    return Task(
        partial(library.generate, pixels[::4, : len(pixels) : 4], across=across, use_all=True),
        lambda mosaic: np.array([len({cell.tile for cell in mosaic.cells})]),
    )


def use_all(options: Options) -> Table:
    """a mosaic that uses every photo, as its cells grow in number"""
    table = Table("Using every photo, on one CPU", ["Cells", "Seconds", "Microseconds a cell"])
    sides, task = [7, 9] if options.smoke else [35, 60, 95], partial(_using_all, *_inputs(options))
    grids = [Contestant(str(side**2), partial(task, side)) for side in sides]
    for cells, one in best_of_each(race(grids, 1, options.pace(3))).items():
        table.rows.append([int(cells), one.median, one.median / int(cells) * 1e6])
    return table


def studio(options: Options) -> Table:
    """the time that the studio's preview takes to follow a slider, in Chromium"""
    table = Table("From a slider to the preview: milliseconds", ["Slider", "Median", "Longest"])
    if (chromium := shutil.which("chromium")) is None:
        print("  skipped: chromium is not installed", file=sys.stderr)
        return table
    from playwright.sync_api import sync_playwright

    command = [
        sys.executable,
        "-m",
        "smalti",
        "studio",
        *map(str, _inputs(options)),
        "--no-browser",
    ]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
            page.goto((server.stdout or io.StringIO()).readline())
            page.wait_for_function("() => original")
            for name, values in _SLIDES.items():
                moves = values * options.size(10, 1)
                times = [page.evaluate(_SLIDE, [name, value]) for value in moves]
                table.rows.append([name, statistics.median(times), max(times)])
        finally:
            server.terminate()
    return table
