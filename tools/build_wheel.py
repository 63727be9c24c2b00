"""Builds a manylinux wheel that carries the system's libraries which it links, and their licences.

It leaves out cuBLAS for its size, and libheif and libtiff, whose usual builds link GPL code.
It needs pyproject.toml's `wheel` group on PATH, and Debian's way of keeping licences.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
LEFT_OUT = ["libcublas*", "libheif.so*", "libtiff.so*"]
# These are compiled in.
HEADER_PACKAGES = ["libcli11-dev", "libprotozero-dev", "nlohmann-json3-dev"]


def run(*command: object, **variables: str) -> None:
    subprocess.run([str(word) for word in command], env=os.environ | variables, check=True)


def for_arm(root: Path, scratch: Path) -> dict[str, str]:
    """The environment that makes the build a cross build."""
    # The build's own pyarrow is for this machine, so it cannot give the libraries.
    [pyarrow] = set(re.findall(r"pyarrow==[\d.*]+", (SOURCE / "pyproject.toml").read_text()))
    where = ["--platform=manylinux_2_28_aarch64", "--target", scratch / "arm"]
    run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", *where, pyarrow)
    [headers] = root.glob("usr/include/python3*")
    options = [
        f"--toolchain={SOURCE}/cmake/aarch64.cmake",
        f"-DCMAKE_SYSROOT={root}",
        f"-DPYARROW_DIR={scratch}/arm/pyarrow",
        f"-DPython_INCLUDE_DIR={headers}",
        "-DSMALTI_CUDA=OFF",
    ]
    return {"SKBUILD_CMAKE_ARGS": ";".join(options)}


def package_with(library: Path, root: Path) -> str:
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)  # auditwheel adds a digest
    for listing in root.glob("var/lib/dpkg/info/lib*.list"):
        if f"/{name}\n" in listing.read_text():
            return listing.stem.partition(":")[0]
    raise SystemExit(f"no package holds {name}, so its licence is unknown")


def add_licences(unpacked: Path, root: Path) -> None:
    [folder] = unpacked.glob("*.dist-info/licenses")
    carried = [package_with(library, root) for library in unpacked.glob("smalti.libs/*")]
    for package in carried + HEADER_PACKAGES:
        text = (root / "usr/share/doc" / package / "copyright").read_text()
        (folder / f"{package}.txt").write_text(text)
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", text):
            shutil.copy(Path("/usr/share/common-licenses", name), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the wheel")
    parser.add_argument("--arm", type=Path, metavar="ROOT", help="cross-build, with this root")
    arguments = parser.parse_args()
    root = (arguments.arm or Path("/")).resolve()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        variables = for_arm(root, scratch) if arguments.arm else {}
        run("pyproject-build", "--wheel", "--outdir", scratch, SOURCE, **variables)
        options = [f"--exclude={library}" for library in LEFT_OUT]
        if arguments.arm:
            run("wheel", "tags", "--remove", "--platform-tag=linux_aarch64", *scratch.glob("*.whl"))
            options.append(f"--ldpaths={root}/usr/lib/aarch64-linux-gnu")
        repaired = scratch / "repaired"
        run("auditwheel", "repair", "-z0", *options, "-w", repaired, *scratch.glob("*.whl"))
        run("wheel", "unpack", "--dest", scratch, *repaired.iterdir())
        [unpacked] = scratch.glob("smalti-*/")
        add_licences(unpacked, root)
        run("wheel", "pack", "--dest-dir", arguments.output, unpacked)


if __name__ == "__main__":
    main()
