"""Each way to install gives a Smalti that works once its sources and build are gone."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from support.checkpoints import photos, save_checkpoint, tiny_vit
from support.isolated import ISOLATED
from support.jobs import RECIPE
from support.pictures import picture

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]
COLOURS = [(255, 0, 0), (0, 128, 0), (10, 20, 30)]
SLOW_WAYS = ["wheel", "git", "archive"]
# What a user's shell has: nothing that leads to the checkout or to the tests' own packages.
USER_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
}


def run(*command, cwd=None, **variables):
    environment = USER_ENVIRONMENT | variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


def werror_option():
    """As the build under test has it. With equal flags, ccache spares these builds the work."""
    cache = Path(smalti.get_library_dir()).resolve().parent / "CMakeCache.txt"
    enabled = cache.exists() and "SMALTI_WERROR:BOOL=ON" in cache.read_text()
    return f"-DSMALTI_WERROR={'ON' if enabled else 'OFF'}"


def copy_checkout(destination):
    """A new repository with the working tree's files."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *step, cwd=destination)
    return destination


@pytest.fixture(
    scope="module",
    params=["folder", *(pytest.param(way, marks=pytest.mark.installs) for way in SLOW_WAYS)],
)
def installed(request, tmp_path_factory):
    """A new virtual environment with Smalti in it."""
    folder = tmp_path_factory.mktemp(request.param)
    source, venv = copy_checkout(folder / "source"), folder / "venv"
    # For ccache again: CMake's own name for the compiler, and a folder as deep as build/dev.
    settings = {
        "CMAKE_ARGS": werror_option(),
        # The wheel is built for every GPU, as users get it.
        **({} if request.param == "wheel" else {"CUDAARCHS": "90"}),
        "CXX": os.environ.get("CXX", "c++"),
        "SKBUILD_BUILD_DIR": "build/wheel",
    }

    if request.param == "wheel":
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        run(sys.executable, source / "tools/build_wheel.py", venv / "dist", PATH=path, **settings)
        [requirement] = venv.glob("dist/smalti-*-cp311-abi3-manylinux*.whl")
    elif request.param == "archive":
        run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, source)
        [requirement] = folder.glob("smalti-*.tar.gz")
    else:
        requirement = f"git+file://{source}" if request.param == "git" else "."
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-compile", requirement, cwd=source, **settings)

    shutil.rmtree(source)
    yield venv
    shutil.rmtree(venv)


@pytest.fixture
def mean_colour_model(tmp_path):
    text = """
        <ir_version: 8, opset_import: ["": 17]>
        mean_colour (float[batch, 3, 8, 8] image) => (float[batch, 3] colour) {
            pooled = GlobalAveragePool(image)
            colour = Flatten(pooled)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def run_example(folder, include, libraries, model):
    """Compiles examples/run_model.cc by hand, and returns what it prints."""
    source, program = ROOT / "examples/run_model.cc", folder / "run_model"
    link = [f"-L{libraries}", "-lsmalti", f"-Wl,-rpath,{libraries}"]
    run("c++", "-std=c++20", f"-I{include}", source, *link, "-o", program)
    return run(program, model)


def test_command_predicts(installed, mean_colour_model, tmp_path):
    (tmp_path / "images").mkdir()
    for index, colour in enumerate(COLOURS):
        Image.new("RGB", (20, 12), colour).save(tmp_path / f"images/{index}.png")
    recipe = json.dumps({"size": [8, 8], "fit": "stretch", "scale": 1, "mean": 0, "std": 1})

    arguments = [mean_colour_model, "images", "-o", "out.parquet", "--preprocess", recipe]
    run(installed / "bin/smalti", "predict", *arguments, cwd=tmp_path)

    np.testing.assert_allclose(
        pq.read_table(tmp_path / "out.parquet")["colour"].to_pylist(), COLOURS
    )


@pytest.fixture
def wheel(installed):
    return next(installed.glob("dist/*.whl"))


ONLY_WHEEL = pytest.mark.parametrize(
    "installed", [pytest.param("wheel", marks=pytest.mark.installs)], indirect=True
)


@ONLY_WHEEL
def test_the_wheel_carries_a_licence_for_each_library(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    licences = " ".join(name.partition(".dist-info/licenses/")[2] for name in names)
    for part in ["arrow/NOTICE", "nanobind/", "nlohmann", "libcli11", "libjpeg", "Apache-2.0"]:
        assert part in licences
    assert ("cuda/" in licences) == ("smalti/lib/libsmalti_cuda.so" in names)


@ONLY_WHEEL
@pytest.mark.isolated
def test_the_wheel_labels_photos_on_a_bare_debian_without_pyarrow(wheel, tmp_path):
    root = tmp_path / "root"
    run(ROOT / "tools/debian_root.sh", root, "amd64", "python3", "libstdc++6")
    target = ["--no-compile", "--python-version=3.11", "--only-binary=:all:", "--no-deps"]
    target.append(f"--target={root}/usr/lib/python3/dist-packages")
    run(sys.executable, "-m", "pip", "install", *target, wheel, "nanobind-backend")
    photos(root / "photos")
    save_checkpoint(root / "model", *tiny_vit())

    inside = [*ISOLATED, "chroot", root, "/usr/bin/python3", "-m", "smalti"]
    run(*inside, "predict", "/model", "/photos", "-o", "/out.parquet")
    smalti.predict(root / "model", root / "photos", tmp_path / "expected.parquet")
    expected = pq.read_table(tmp_path / "expected.parquet")["top_labels"]
    assert pq.read_table(root / "out.parquet")["top_labels"] == expected


@ONLY_WHEEL
def test_the_wheel_serves_later_pythons(wheel, mean_colour_model, tmp_path):
    later = [*Path.home().glob(".pyenv/versions/3.1[2-9].*/bin/python")]
    later += Path("/usr/bin").glob("python3.1[2-9]")
    for number, python in enumerate(later or [sys.executable]):
        run(python, "-m", "venv", "--without-pip", venv := tmp_path / str(number))
        pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
        run(*pip, "install", "--no-compile", wheel)
        photos(venv / "photos")
        script = f"""if True:
            import smalti
            model = {str(mean_colour_model)!r}
            [batch] = smalti.predict_batches(model, "photos", preprocess={RECIPE!r})
            print(batch["colour"].shape)"""
        assert run(venv / "bin/python", "-c", script, cwd=venv) == "(3, 3)\n"


def test_only_the_wheel_carries_its_system_libraries(installed, request):
    carried = {path.name.split("-")[0] for path in installed.glob("lib/*/*/smalti.libs/*")}
    if request.node.callspec.params["installed"] == "wheel":
        assert carried >= {
            "libdeflate",
            "libhwy",
            "libjpeg",
            "libspng",
            "libwebp",
            "libgif",
            "libavif",
        }
        assert carried.isdisjoint({"libheif", "libx265", "libtiff", "libjbig"})
        assert carried.isdisjoint({"libarrow", "libparquet", "libcublas", "libcublasLt"})
    else:
        assert carried == set()


def test_the_codecs_that_load_on_demand(installed, tmp_path):
    for format in ("TIFF", "AVIF"):
        picture(5, 4).save(tmp_path / "image", format)
        script = "import smalti.image; print(smalti.image.decode(open('image', 'rb').read()).shape)"
        assert run(installed / "bin/python", "-c", script, cwd=tmp_path).strip() == "(4, 5, 3)"


def test_cuda_module_loads_if_there_was_nvcc(installed):
    report = json.loads(run(installed / "bin/smalti", "doctor", "--json", CUDA_VISIBLE_DEVICES=""))
    was_built = (Path(smalti.get_library_dir()) / "libsmalti_cuda.so").exists()
    expected = "driver is missing|no CUDA-capable device" if was_built else "built without it"
    assert re.search(expected, report["no_gpu_because"])


def test_package_is_typed(installed):
    [package] = installed.glob("lib/python*/site-packages/smalti")
    assert (package / "py.typed").exists()
    assert {p.name for p in package.glob("*.pyi")} == {"_data.pyi", "_engine.pyi"}


def test_cpp_program_links_the_package(installed, mean_colour_model, tmp_path):
    script = "import smalti; print(smalti.get_include()); print(smalti.get_library_dir())"
    include, libraries = run(installed / "bin/python", "-c", script, cwd=tmp_path).splitlines()
    assert run_example(tmp_path, include, libraries, mean_colour_model) == "colour: 1 1 1\n"


@pytest.mark.installs
def test_engine_builds_alone(mean_colour_model, tmp_path):
    source, prefix = copy_checkout(tmp_path / "source"), tmp_path / "prefix"
    build = source / "build/engine"
    options = ["-DSMALTI_DATA=OFF", "-DSMALTI_CUDA=OFF", werror_option()]
    options.append("-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON")
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", prefix)
    shutil.rmtree(source)

    libraries = {path.name for path in (prefix / "lib").glob("*.so")}
    assert libraries == {"libsmalti.so", "libmxnet_predict.so"}
    printed = run_example(tmp_path, prefix / "include", prefix / "lib", mean_colour_model)
    assert printed == "colour: 1 1 1\n"

    script = """if True:
        import ctypes, sys
        smalti, options, model = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
        smalti.smalti_options_create(ctypes.byref(options))
        smalti.smalti_options_set_device(options, b"cuda")
        smalti.smalti_model_load(sys.argv[2].encode(), options, ctypes.byref(model))
        smalti.smalti_last_error.restype = ctypes.c_char_p
        print(smalti.smalti_last_error())"""
    printed = run(sys.executable, "-c", script, prefix / "lib/libsmalti.so", mean_colour_model)
    assert "built without it" in printed
