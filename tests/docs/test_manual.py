"""Every example in the README and docs/ runs, and every link leads somewhere."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import smalti
from support import manual
from support.hub import needs_hub
from support.manual import PAGES, ROOT, blocks_of

from bench import report

# Examples that install things or need a cluster, and the test that does the same.
ELSEWHERE = {
    ("README.md", "Smalti", "sh"): "examples/test_demo.py",
    ("README.md", "Smalti", "console"): "examples/test_demo.py",
    ("install.md", "From a checkout", "sh"): "examples/test_demo.py",
    ("install.md", "With pip", "sh"): "packaging/test_install.py",
    ("install.md", "From C and C++", "sh"): "packaging/test_install.py",
    ("install.md", "Benchmarks", "sh"): "docs/test_manual.py",
    ("mosaic.md", "The studio", "sh"): "mosaic/test_studio.py",
    ("operators.md", "Conformance", "sh"): "ops/test_conformance.py",
    ("c-api.md", "Compiling", "sh"): "capi/test_programs.py",
    ("c-api.md", "Compiling", "cmake"): "capi/test_programs.py",
    ("clusters.md", "Ray", "python"): "cluster/ray_cases.py",
    ("clusters.md", "Ray Data", "python"): "cluster/ray_cases.py",
    ("clusters.md", "Spark", "python"): "cluster/spark_cases.py",
    ("petastorm.md", "Writing with Spark", "python"): "cluster/spark_cases.py",
}

PYTHON = """if True:
    import os, sys
    sys.modules["triton"] = None
    from support import manual
    names = {} if sys.argv[1].startswith("guides/") else manual.values()
    blocks = [manual.Block(*fields) for fields in eval(sys.stdin.read())]
    if any("keras_model" in block.code for block in blocks):
        import keras
        layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
        names["keras_model"] = keras.Sequential(layers)
        names["keras_model"].compile(loss=keras.losses.SparseCategoricalCrossentropy(True))
    manual.run_python(blocks, names)"""


def run(command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"


def run_native(block, folder):
    """The lines after the includes become the body of main."""
    includes, body = block.code.split("\n\n", 1)
    pixels = "static float pixels[3 * 224 * 224];"
    source = folder / f"example.{block.language}"
    source.write_text(f"#include <stdio.h>\n{includes}\n{pixels}\nint main() {{\n{body}}}")
    compiler = ["cc"] if block.language == "c" else ["c++", "-std=c++20"]
    libraries = smalti.get_library_dir()
    link = [f"-L{libraries}", "-lsmalti", f"-Wl,-rpath,{libraries}"]
    run([*compiler, f"-I{smalti.get_include()}", source, *link, "-o", "example"], folder)
    run(["./example"], folder)


@pytest.mark.heavy
@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks_of(page))])
def test_examples_run(page, tmp_path, monkeypatch):
    if page.startswith("guides/"):
        manual.furnish_with_photos(tmp_path)
    else:
        manual.furnish(tmp_path, split="train" if page == "writing-datasets.md" else "test")
    paths = [Path(smalti.__file__).parents[1], ROOT, ROOT / "tests"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, paths)))
    code = "".join(block.code for block in blocks_of(page) if block.language in ("sh", "python"))
    for name in set(re.findall(r"(?:timm|facebook|google)/[\w.-]+", code)):
        with needs_hub():
            smalti.Preprocess(name)
    if page == "gpu.md":
        build = Path(smalti.get_library_dir()).resolve().parent
        monkeypatch.setenv("LD_PRELOAD", str(build / "cuda_double/libsmalti_cuda.so"))

    scripts = []
    for block in blocks_of(page):
        block.code = block.code.replace("file:///data", f"file://{tmp_path}")
        if test := ELSEWHERE.get((page, block.heading, block.language)):
            assert (ROOT / "tests" / test).exists()
        elif block.language == "python":
            scripts.append((block.heading, block.language, block.code))
        elif block.language == "sh":
            run(["bash", "-e", "-c", block.code], tmp_path)
        elif block.language == "json":
            json.loads(block.code)
        else:
            run_native(block, tmp_path)
    for output in tmp_path.glob("out.parquet"):
        output.unlink()
    run([sys.executable, "-c", PYTHON, page], tmp_path, input=repr(scripts))


@pytest.mark.heavy
def test_the_benchmark_runs(tmp_path):
    arguments = ["models", "--only", "resnet18", "--threads", "1", "--peers", "onnxruntime"]
    results = tmp_path / "results.json"
    run([sys.executable, "-m", "bench", *arguments, "--smoke", "--json", results], ROOT)
    assert "resnet18" in results.read_text()


def test_the_charts_bars_are_to_scale():
    bars = ElementTree.fromstring(report.chart({"a & b": 1.0, "c": 1.5})).findall("{*}rect")[1:]
    assert float(bars[1].get("width")) == 1.5 * float(bars[0].get("width"))


def anchors_of(path):
    headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", path.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
    assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"].read_text()
