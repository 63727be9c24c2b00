"""`smalti run` runs a program that knows nothing of Smalti."""

import signal
import subprocess
import sys

from support.jobs import run

PROGRAM = """
import multiprocessing, sys
import onnxruntime, petastorm.codecs
from onnxruntime.capi._pybind_state import InvalidArgument
from petastorm.etl.dataset_metadata import materialize_dataset

def name():
    return onnxruntime.__name__

if __name__ == "__main__":
    import smalti.compat.petastorm.codecs
    assert petastorm.codecs is smalti.compat.petastorm.codecs
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(name), sys.argv[1:])
    sys.exit(7)
"""


def test_a_script_a_module_and_a_command_with_their_children(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for start in [["program.py"], ["-m", "program"], ["--", sys.executable, "program.py"]]:
        done = run("run", *start, "--help", "a b", status=7, cwd=tmp_path)
        assert done.stdout == "smalti.compat.onnxruntime ['--help', 'a b']\n"


def test_signals_and_mistakes():
    for number in (signal.SIGTERM, signal.SIGPIPE):
        run("run", "sh", "-c", f"kill -{number:d} $$", status=-number)
    assert "cannot run no-such-program" in run("run", "no-such-program", status=127).stderr
    assert "usage" in run("run", status=2).stderr
    missing = run("run", "-c", "import onnxruntime.quantization", status=1).stderr
    assert "No module named 'onnxruntime.quantization'" in missing


def test_nothing_is_shadowed_otherwise():
    check = "import smalti.compat.onnxruntime, onnxruntime as o; assert o.__name__ == 'onnxruntime'"
    subprocess.run([sys.executable, "-c", check], check=True)
