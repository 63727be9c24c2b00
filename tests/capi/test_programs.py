"""Programs in C and C++, compiled as a user would compile them."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import smalti
from support.graphs import Graph
from support.symbols import assert_near, classifier, classify, normal

from bench import fronts

ROOT = Path(__file__).parents[2]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def run(*command, **variables):
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


@pytest.fixture
def doubler(tmp_path):
    g = Graph()
    x = g.input("x", ["batch", 3])
    onnx.save(g.model(g.Add(x, x)), tmp_path / "doubler.onnx")
    return tmp_path / "doubler.onnx"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The build under test, installed and then moved."""
    build, folder = (
        Path(smalti.get_library_dir()).resolve().parent,
        tmp_path_factory.mktemp("prefix"),
    )
    if not (build / "CMakeCache.txt").exists():
        pytest.skip("the package under test is not in a build folder")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.mark.parametrize("header", ["smalti/smalti.h", "mxnet/c_predict_api.h"])
def test_header_is_c99(header):
    run("cc", "-std=c99", *STRICT, "-fsyntax-only", "-xc", f"{smalti.get_include()}/{header}")


def test_c_api_from_c(doubler, tmp_path):
    libraries, program = smalti.get_library_dir(), tmp_path / "program"
    source = [f"-I{smalti.get_include()}", ROOT / "tests/capi/c_api_test.c"]
    link = [f"-L{libraries}", "-lsmalti", "-lmxnet_predict", f"-Wl,-rpath,{libraries}"]
    run("cc", "-std=c11", *STRICT, *source, *link, "-o", program)
    assert run(program, doubler) == f"{smalti.__version__}\n"


@pytest.mark.heavy
def test_every_interface_gives_the_same_bits(tmp_path):
    s, x = classifier(), normal(3, 3, 8, 8)
    arguments = fronts.compile_fronts(tmp_path), s.save(tmp_path), x
    expected = fronts.open_front(fronts.PYTHON, *arguments)()
    assert_near(expected, classify(s.stored, x)["prob"])
    for front in fronts.NATIVE:
        assert fronts.open_front(front, *arguments)().tobytes() == expected.tobytes()


@pytest.mark.heavy
def test_examples_build_outside_the_tree_with_find_package(prefix, doubler, tmp_path):
    source, build = shutil.copytree(ROOT / "examples", tmp_path / "examples"), tmp_path / "build"
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    assert run(build / "run_model", doubler) == "add0_0: 2 2 2\n"
    assert run(build / "run_model_c", doubler) == "add0_0: 2 2 2\n"
    s = classifier()
    best = classify(s.stored, np.full((1, 3, 8, 8), 0.5))["prob"].argmax()
    files = s.save(tmp_path), tmp_path / "net-0000.params"
    assert run(build / "mxnet_classify", *files, "8") == f"class {best}\n"


@pytest.mark.heavy
def test_project_in_c_alone_finds_the_package(prefix, doubler, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(user C)
        find_package(smalti REQUIRED)
        add_executable(user {ROOT}/examples/run_model.c)
        target_link_libraries(user smalti::smalti)""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/user", doubler) == "add0_0: 2 2 2\n"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("package", "source"),
    [("smalti", "examples/run_model.c"), ("smalti mxnet_predict", "tests/capi/c_api_test.c")],
)
def test_pkg_config(prefix, doubler, tmp_path, package, source):
    flags = run(
        "pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig"
    )
    run("cc", ROOT / source, *flags.split(), "-o", tmp_path / "program")
    printed = run(tmp_path / "program", doubler, LD_LIBRARY_PATH=f"{prefix}/lib")
    assert printed == ("add0_0: 2 2 2\n" if package == "smalti" else f"{smalti.__version__}\n")
