"""The architecture's rules: who may include whom, and what the libraries link and export."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import smalti

ROOT = Path(__file__).parent.parent

# Each folder of src/ may include itself and those before it, and the outside libraries named here.
FOLDERS = {
    "base": ["nlohmann"],
    "threads": [],
    "kernels": ["hwy"],
    "graph": [],
    "ops": [],
    "arrays": [],
    "import": ["protozero", "nlohmann"],
    "passes": [],
    "engine": [],
    "capi": [],
    "image": [
        "hwy",
        "jpeglib",
        "jerror",
        "libdeflate",
        "spng",
        "webp",
        "zlib",
        "gif_lib",
        "tiffio",
        "avif",
        "libheif",
    ],
    "dataset": ["arrow", "parquet", "nlohmann", "libdeflate"],
    "predict": ["arrow", "parquet", "nlohmann", "libdeflate"],
    "results": ["arrow", "parquet", "nlohmann"],
    "mosaic": ["hwy", "arrow"],
    "cuda": ["cuda_runtime", "cublas_v2"],
    "checkup": [],
    "cli": ["CLI", "arrow", "nlohmann"],
    "bindings": ["nanobind", "nlohmann"],
}
EVERYWHERE = ["fmt"]
# System calls stay here, so that a port is small.
SYSTEM_FOLDER = "src/base/os"

# The first folder of src/ that may include each public header.
PUBLIC_HEADERS = {
    "error.h": "base",
    "tensor.h": "base",
    "profile.h": "engine",
    "model_info.h": "import",
    "calibration.h": "engine",
    "model.h": "engine",
    "index_copy.h": "arrays",
    "smalti.h": "capi",
    "image.h": "image",
    "preprocess.h": "image",
    "dataset.h": "dataset",
    "predict.h": "predict",
    "mosaic.h": "mosaic",
}


def includes(folder):
    """(file, included name, whether it is the project's) for each #include under the folder."""
    found = [
        (path.relative_to(ROOT), name, opening == '"' or name.startswith("smalti/"))
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".cc", ".h", ".cu", ".cuh")
        for opening, name in re.findall(
            r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.M
        )
    ]
    assert found, f"{folder} includes nothing"
    return found


def is_standard(name):
    return re.fullmatch(r"[a-z_]+", name) is not None


def top(name):
    """The folder or library that an included name belongs to."""
    if name.startswith("smalti/"):
        return PUBLIC_HEADERS[name.removeprefix("smalti/")]
    return "capi" if name.startswith("mxnet") else re.split(r"[/.]", name)[0]


def tool_output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_every_folder_and_public_header_has_its_place():
    assert {path.name for path in (ROOT / "src").iterdir()} == set(FOLDERS)
    assert {path.name for path in (ROOT / "include/smalti").iterdir()} == set(PUBLIC_HEADERS)


@pytest.mark.parametrize(
    ("folder", "strangers"),
    [
        ("ops/framework", r"ops/(nn|math|tensor|control|mxnet)/"),
        ("image/codecs", r"image/recipe/"),
        ("image/resize", r"image/(codecs|recipe)/"),
        ("dataset/storage", r"dataset/(?!storage/)"),
        ("dataset/read", r"dataset/(opening|parquet|sources|write)/"),
        ("mosaic/search", r"dataset/|arrow/"),
    ],
)
def test_subfolder_knows_nothing_of_those_that_build_on_it(folder, strangers):
    assert [(f, n) for f, n, _ in includes(ROOT / "src" / folder) if re.match(strangers, n)] == []


def test_only_the_command_names_its_flags():
    sources = [path for path in (ROOT / "src").rglob("*.cc") if path.parent.name != "cli"]
    # The command that exports a model is another program's.
    flag = re.compile(r'^[^"\n]*"(?!optimum-cli )[^"\n]*(?<!-)--[a-z]', re.M)
    assert [path for path in sources if flag.search(path.read_text())] == []


def test_no_folder_is_a_heap():
    files = Counter(path.parent for path in (ROOT / "src").rglob("*") if path.is_file())
    assert [folder for folder, count in files.items() if count > 30] == []


@pytest.mark.parametrize("folder", FOLDERS)
def test_folder_includes_only_those_above_it(folder):
    order = list(FOLDERS)
    allowed = order[: order.index(folder) + 1]
    found = includes(ROOT / "src" / folder)
    assert [(f, name) for f, name, ours in found if ours and top(name) not in allowed] == []


@pytest.mark.parametrize("folder", FOLDERS)
def test_folder_uses_only_its_own_outside_libraries(folder):
    allowed = FOLDERS[folder] + EVERYWHERE
    libraries = {library for libraries in FOLDERS.values() for library in libraries}
    strays = [
        (file, name)
        for file, name, ours in includes(ROOT / "src" / folder)
        if not (ours or is_standard(name) or top(name) in allowed)
        and (
            top(name) in libraries
            or not (file.is_relative_to(SYSTEM_FOLDER) or name.endswith("intrin.h"))
        )
    ]
    assert strays == []


def test_public_headers_show_nothing_private_and_no_outside_library():
    found = includes(ROOT / "include")
    allowed = r"(smalti|mxnet|mxnet-cpp)/.+|std(bool|def|int)\.h"
    assert [(f, n) for f, n, _ in found if not (is_standard(n) or re.fullmatch(allowed, n))] == []


def test_engine_library_links_no_arrow_image_library_or_python():
    header = tool_output("readelf", "--dynamic", f"{smalti.get_library_dir()}/libsmalti.so")
    needed = set(re.findall(r"\(NEEDED\).*\[(?:lib)?([a-z_+]+)", header))
    assert "c" in needed
    assert needed <= {"c", "m", "dl", "pthread", "ld", "gcc_s", "stdc++", "fmt", "hwy"}


def exports(library):
    """The version node of each name that a library exports."""
    path = f"{smalti.get_library_dir()}/{library}"
    lines = tool_output("nm", "--dynamic", "--defined-only", "--just-symbols", path).split()
    return dict(line.partition("@@")[::2] for line in lines if not line.startswith("SMALTI_"))


@pytest.mark.parametrize("library", ["libsmalti.so", "libsmalti_data.so"])
def test_library_exports_only_smalti_names(library):
    names = exports(library)
    assert names
    assert [name for name in names if not re.match(r"_Z(T[ISV])?NK?6smalti|smalti_", name)] == []


def test_c_api_is_exported_under_its_stable_version():
    declared = re.findall(r"\b(smalti_\w+)\(", (ROOT / "include/smalti/smalti.h").read_text())
    exported = {name for name, node in exports("libsmalti.so").items() if node == "SMALTI_1"}
    assert exported == set(declared)


@pytest.mark.parametrize(
    ("start", "is_public"),
    [
        ("_ZNK6smalti5Model3run", True),
        ("_ZN6smalti10index_copy", True),
        ("_ZTIN6smalti5Error", True),
        ("_ZN6smalti7threads", False),
        ("_ZN6smalti6import", False),
        ("_ZN6smalti10rethrow_at", False),
    ],
)
def test_only_the_public_cpp_api_is_outside_the_private_version(start, is_public):
    release = smalti.__version__
    node = f"SMALTI_CXX_{release.rpartition('.')[0]}" if is_public else f"SMALTI_PRIVATE_{release}"
    assert {v for name, v in exports("libsmalti.so").items() if name.startswith(start)} == {node}
