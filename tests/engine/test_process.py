"""What the engine does to its process: threads, idle CPU time, memory, fork and exit."""

import os
import subprocess
import sys
import textwrap

import onnx
import pytest
from support.graphs import Graph

PRELUDE = """
import os, sys, time
import numpy as np
import smalti

def load():
    return smalti.load(sys.argv[1], op_threads={"Conv": 0})

def run(model, height=20, width=20):
    x = np.linspace(-1, 1, 16 * height * width, dtype=np.float32).reshape(1, 16, height, width)
    return next(iter(model.run({"x": x}).values())).tobytes()

def workers():
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    return names.count("smalti-worker\\n")
"""


@pytest.fixture
def script(tmp_path):
    g = Graph()
    x = g.input("x", [1, 16, "h", "w"])
    for _ in range(8):
        x = g.Tanh(g.conv(x, 16, 16, 3, 3, pads=[1] * 4))
    onnx.save(g.model(x), tmp_path / "model.onnx")

    def run(code, **variables):
        environment = {k: v for k, v in os.environ.items() if k != "SMALTI_THREADS"}
        result = subprocess.run(
            [sys.executable, "-c", PRELUDE + textwrap.dedent(code), tmp_path / "model.onnx"],
            env=environment | {"OPENBLAS_NUM_THREADS": "1"} | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.split()

    return run


def test_the_pool_fits_one_allowed_cpu_that_need_not_be_the_first(script):
    code = """
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        model = load()
        run(model)
        print(model.threads, workers())
    """
    assert script(code) == ["1", "0"]


def test_any_number_of_threads_gives_the_same_bits(script):
    code = "import zlib; print(load().threads, zlib.crc32(run(load(), 61, 47)))"
    results = [script(code, SMALTI_THREADS=count) for count in ("1", "3", "16")]
    assert [threads for threads, _ in results] == ["1", "3", "16"]
    assert len({bits for _, bits in results}) == 1


def test_models_share_one_pool_which_sleeps_when_idle(script):
    code = """
        for model in [load(), load(), load()] * 3:
            run(model)
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(1)
        print(workers(), time.process_time() - before)
    """
    workers, seconds = script(code, SMALTI_THREADS="3")
    assert int(workers) == 2
    assert float(seconds) < 0.02


def test_memory_levels_off_over_thousands_of_shapes(script):
    code = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        model = load()
        first = run(model, 2, 60)
        run(model, 100, 60)
        for height in range(1, 91):
            for width in range(1, 41):
                run(model, height, width)
            if height == 60:
                settled = resident()
        print(resident() - settled, run(model, 2, 60) == first)
    """
    growth, same = script(code, SMALTI_THREADS="1")
    assert int(growth) < 4 << 20
    assert same == "True"


def test_a_forked_child_has_a_pool_of_its_own(script):
    code = """
        model = load()
        expected = run(model)
        if (child := os.fork()) == 0:
            same = run(model) == expected
            del model
            sys.exit(0 if same else 1)
        print(os.waitpid(child, 0)[1], run(model) == expected)
    """
    assert script(code, SMALTI_THREADS="2", PYTHONWARNINGS="ignore") == ["0", "True"]


def test_python_can_exit_with_runs_still_queued(script):
    code = """
        model = load()
        for _ in range(500):
            model.submit({"x": np.ones((1, 16, 40, 40), np.float32)})
        print("leaving")
    """
    assert script(code) == ["leaving"]


def test_python_can_exit_with_a_daemon_thread_inside_and_futures_chained(script):
    code = """
        import threading
        model = load()
        def again(_=None):
            model.submit({"x": np.ones((1, 16, 9, 9), np.float32)}).add_done_callback(again)
        def forever():
            while True:
                run(model)
        again()
        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.2)
        print("leaving")
    """
    assert script(code) == ["leaving"]


def test_a_future_inherited_across_fork_raises(script):
    code = """
        model = load()
        futures = [model.submit({"x": np.ones((1, 16, 99, 99), np.float32)}) for _ in range(200)]
        if os.fork() == 0:
            try:
                futures[-1].result(20)
            except smalti.Error as error:
                print("fork" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert script(code) == ["True"]


def test_model_file_that_is_cut_short_gives_an_error_or_the_old_weights(script):
    code = """
        expected, model = run(load()), load()
        open(sys.argv[1], "wb").close()
        try:
            print(run(model) == expected)
        except smalti.FileError:
            print(True)
    """
    assert script(code) == ["True"]


def test_memory_of_one_large_request_comes_back(script):
    code = """
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        model = load()
        run(model)
        before = megabytes()
        run(model, 1100, 1100)
        for _ in range(100):
            run(model)
            time.sleep(0.1)
            if megabytes() < before + 40:
                break
        print(megabytes() < before + 40)
    """
    assert script(code) == ["True"]


@pytest.mark.parametrize("variable", ["SMALTI_THREADS", "SMALTI_ISA"])
def test_a_wrong_setting_is_named(script, variable):
    code = """
        try:
            run(load())
        except smalti.Error as error:
            print(error)
    """
    assert variable in script(code, **{variable: "many"})
