"""`smalti mosaic`, run as a user runs it."""

import json
import os
import platform
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from smalti.mosaic import Shape, TileLibrary
from support.jobs import COMMAND, report, run
from support.pictures import assert_same_bits


@pytest.fixture
def job(folder, target):
    Image.fromarray(target).save("photo.png")
    return ["mosaic", "photo.png", folder]


def test_with_no_options_it_is_pythons_default(job, folder, target):
    done = run(*job, "-o", "out.jpg", "--placement", "cells.json", "--profile")
    mosaic = TileLibrary(folder).generate(target)
    mosaic.save("same.jpg")
    assert Path("out.jpg").read_bytes() == Path("same.jpg").read_bytes()
    assert Image.open("out.jpg").size == (7680, 5675)
    placement = json.loads(Path("cells.json").read_text())
    assert placement["version"] == 1
    assert placement["cells"] == [cell._asdict() for cell in mosaic.cells]
    assert "2700 cells" in done.stderr
    assert "match" in done.stdout


def test_options_reach_the_library(job, folder, target):
    mask = np.tri(12, 16, dtype=bool)
    Image.fromarray(mask).save("mask.png")
    options = """-o out.png --across 9 --shape mask.png --spacing 15,11 --alternate-spacing 9,8
        --offset 3,-2 --flip-columns h --flip-rows v --steps 1 --entropy 5 --omit mask.png
        --metric rgb --detail 70 --scheme compound --repeat-range 1 --repeat-penalty 9
        --max-uses 20 --use-all --width 300 --adjust .2 --blend .1 --background ff8000
        --tile-size 24 --crop entropy --save-library l.parquet"""
    summary = report(*job, *options.split())
    spacings = {"spacing": (15, 11), "alternate_spacing": (9, 8), "offset": (3, -2)}
    shape = Shape(mask, **spacings, flip_columns="h", flip_rows="v")
    cells = {"across": 9, "shape": shape, "steps": 1, "entropy": 5, "omit": mask}
    matching = {"metric": "rgb", "detail": 70, "scheme": "compound", "repeat_range": 1}
    mosaic = TileLibrary(folder, size=(24, 18), crop="entropy").generate(
        target, **cells, **matching, repeat_penalty=9, max_uses=20, use_all=True
    )
    expected = mosaic.render(width=300, adjust=0.2, blend=0.1, background=(255, 128, 0))
    assert_same_bits(expected, Image.open("out.png"))
    assert TileLibrary("l.parquet").size == (24, 18)
    assert (summary["used"], summary["approximate"], summary["error"]) == (40, True, mosaic.error)
    assert 0.8 < sum(summary["stages"].values()) / summary["seconds"] <= 1


@pytest.mark.parametrize(
    "options",
    [
        "-o out.jpg --metric ciede2000 --across 20 --adjust 0.3",
        "-o out.png --shape hexagon --across 12 --steps 1 --use-all --blend 0.2",
    ],
)
def test_bytes_are_the_same_on_any_threads_and_instruction_set(job, options, monkeypatch):
    baseline = "ssse3" if platform.machine() == "x86_64" else "neon"
    outputs = set()
    for threads, isa in [(1, ""), (5, ""), (2, baseline)]:
        monkeypatch.setenv("SMALTI_THREADS", str(threads))
        monkeypatch.setenv("SMALTI_ISA", isa)
        run(*job, *options.split(), "--width", 900, "--placement", "cells.json", "--overwrite")
        outputs.add((Path(options.split()[1]).read_bytes(), Path("cells.json").read_text()))
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("", 2, "expected -o"),
        ("-o a.gif", 2, ".jpg, .png or .webp"),
        ("-o a.jpg --cell 8 --across 8", 2, "not both"),
        ("-o a.jpg --metric lab", 2, "rgb, cie76, ciede2000"),
        ("-o a.jpg --blend 30%", 2, "expected a number"),
        ("-o photo.png --overwrite", 1, "would replace the input"),
        ("-o a.png --placement a.png", 1, "given twice"),
        ("-o a.jpg --cell 16 --max-uses 1 --save-library l.parquet", 1, "a cap of 4 would do"),
        ("-o a.jpg --width 70000 --placement a.json", 1, "at most 65500"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(job, options, status, message):
    assert message in run(*job, *options.split(), status=status).stderr
    assert os.listdir() == ["photo.png"]


def test_progress_shows_and_ctrl_c_leaves_no_file(job):
    ours, theirs = pty.openpty()
    words = [*COMMAND, *job, "-o", "out.png", "--width", "60000"]
    with subprocess.Popen(words, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"rows/s" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    os.close(ours)
    assert os.listdir() == ["photo.png"]


def test_ctrl_c_interrupts_python_and_the_library_goes_on(library, target):
    mosaic = library.generate(target)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            mosaic.save("out.png", width=60_000)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert os.listdir() == []
    assert mosaic.save("out.png", width=203) == (203, 150)
