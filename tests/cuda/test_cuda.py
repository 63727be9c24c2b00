"""Runs the *_cases.py beside it on the double and on a GPU, and checks what nvcc made."""

import ctypes
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import smalti
from support.jobs import RECIPE, classifier, images, report, run, write

LIBRARIES = Path(smalti.get_library_dir()).resolve()
BUILD = LIBRARIES.parent
MODULE = LIBRARIES / "libsmalti_cuda.so"
needs_module = pytest.mark.skipif(not MODULE.exists(), reason="the build had no nvcc")


@pytest.fixture(params=["double", "gpu"])
def environment(request):
    if request.param == "double":
        double = BUILD / "cuda_double/libsmalti_cuda.so"
        if not double.exists():
            pytest.skip("the package under test has no C++ tests beside it")
        return os.environ | {"LD_PRELOAD": str(double)}
    if reason := report("doctor")["no_gpu_because"]:
        pytest.skip(f"no GPU: {reason}")
    return os.environ


@pytest.mark.parametrize(
    "cases",
    [
        "model",
        "front",
        pytest.param("checkpoint", marks=[pytest.mark.heavy, pytest.mark.gpu_networks]),
        pytest.param("network", marks=[pytest.mark.heavy, pytest.mark.gpu_networks]),
    ],
)
def test_cases(cases, environment):
    file = Path(__file__).with_name(f"{cases}_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", file]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_a_gpu_nothing_falls_back_to_the_cpu(tmp_path):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    model = classifier(tmp_path / "model.onnx")
    dataset = write(tmp_path / "in.parquet", {"image": images(2)})
    (tmp_path / "target.png").write_bytes(images(1)[0])
    for command in (
        ["predict", model, dataset, "--preprocess", RECIPE, "-o", tmp_path / "out.parquet"],
        ["bench", model],
        ["profile", model],
        ["mosaic", tmp_path / "target.png", dataset, "--across", 2, "-o", tmp_path / "out.png"],
    ):
        done = run(*command, "--device", "cuda", status=1, env=hidden)
        assert 'the device "cuda" is not available: ' in done.stderr
    assert list(tmp_path.glob("out*")) == []
    assert re.search(r"GPU +none \(", run("doctor", env=hidden).stdout)

    script = "import smalti; smalti.index_copy([1], [0], [2], device='cuda')"
    done = subprocess.run([sys.executable, "-c", script], env=hidden, capture_output=True)
    assert b"UnsupportedError" in done.stderr


@pytest.mark.parametrize("name", ["gpu", "CUDA", "cuda:", "cuda:-1", "cuda:0x", "cpu+tf32", ""])
def test_other_names_are_refused(name, tmp_path):
    with pytest.raises(smalti.UnsupportedError, match="is unknown"):
        smalti.load(classifier(tmp_path / "model.onnx"), device=name)
    assert "is unknown" in run("bench", "m.onnx", f"--device={name or ' '}", status=2).stderr


def test_the_cpu_never_loads_the_module(tmp_path):
    script = f"""if True:
        import smalti
        smalti.load("{classifier(tmp_path / "model.onnx")}").prepare({{"x": (1, 3, 8, 8)}})
        print(open("/proc/self/maps").read())"""
    maps = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "libsmalti.so" in maps
    assert "cuda" not in re.sub(r"\S*/", "", maps)


def needed_by(file):
    listing = subprocess.run(["ldd", file], capture_output=True, text=True, check=True).stdout
    return set(re.findall(r"lib([a-zA-Z_]+)[.\d]", listing))


@needs_module
def test_the_module_and_its_test_program_need_no_arrow_or_python():
    assert ctypes.CDLL(MODULE).smalti_cuda_new_device
    for file in (MODULE, BUILD / "bin/cuda_test"):
        assert "smalti" in needed_by(file)
        assert needed_by(file).isdisjoint({"arrow", "parquet", "python", "smalti_data"})


@needs_module
@pytest.mark.parametrize("kernels", ["patches", "rows", "samples", "search"])
def test_exact_kernels_are_compiled_without_fusing_or_estimates(kernels, tmp_path):
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    [entry] = [e for e in entries if e["file"].endswith("/units/kernels.cu")]
    words = shlex.split(entry["command"])
    flags = [word for word in words[: words.index("-c")] if not word.startswith("--generate-code")]
    source = Path(__file__).parents[2] / f"src/cuda/kernels/{kernels}.cu"
    command = [*flags, "--ptx", source, "-o", tmp_path / "kernels.ptx"]
    subprocess.run(command, cwd=entry["directory"], check=True)
    ptx = (tmp_path / "kernels.ptx").read_text()
    assert ".entry" in ptx
    floating = set(re.findall(r"^\s*(?:@\S+ )?([a-z0-9.]+\.f(?:32|64))\s", ptx, re.M))
    assert [name for name in floating if re.search(r"fma|mad|approx|full|ftz", name)] == []
    # Without a named rounding, the assembler would be free to fuse these.
    assert [name for name in floating if re.fullmatch(r"(add|sub|mul)\.f\d+", name)] == []
