"""Says which slow groups of tests are due: those whose own files changed since they last passed.

    slow_tests.py due [--all]     prints their names
    slow_tests.py idle [--all]    prints the others, as an expression for pytest's -m
    slow_tests.py passed NAME...  notes in slow_tests.json that these pass as their files now are

The notes are committed, so this needs no history, and a group whose note is stale simply runs.
"""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTES = Path(__file__).with_suffix(".json")

# Each is also a marker of pytest's. The paths are patterns as git reads them.
GROUPS = {
    "arm": "src/kernels src/capi src/image/resize cmake tests/platforms tests/kernels "
    "tools/debian_root.sh tools/build_wheel.py",
    "windows": "src/base/os src/kernels src/threads src/capi cmake tests/platforms "
    "tools/windows_libraries.sh",
    "races": "src/threads src/base/os src/engine src/dataset/read tests/threads tests/dataset/*.cc",
    "clusters": "python/smalti/ray.py python/smalti/spark.py python/smalti/_cluster.py "
    "python/smalti/_parts.py python/smalti/compat/petastorm/etl tests/cluster",
    "packages": "python/smalti/compat/onnxruntime python/smalti/compat/stand_ins "
    "tests/compat/test_packages.py tests/compat/package_programs.py",
    "other_pyarrows": "cmake/Arrow.cmake python/smalti/_arrays.py python/smalti/_tables.py "
    "src/bindings/data/capsules.cc tests/packaging/test_any_pyarrow.py",
    "tensorflow": "*tensorflow.py *tf_utils.py cmake/Arrow.cmake cmake/Exports.cmake "
    "tests/packaging/test_import_order.py",
    "installs": "CMakeLists.txt cmake tools/build_wheel.py tests/packaging",
    "gpu_networks": "src/cuda src/ops/framework/work.h tests/cuda",
}


def digest_of(group: str) -> str:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    paths = [*GROUPS[group].split(), "pyproject.toml"]
    names = subprocess.check_output([*listing, *paths], cwd=ROOT, text=True).split("\0")
    digest = hashlib.sha256()
    for name in sorted(name for name in names if (ROOT / name).is_file()):
        digest.update(name.encode() + hashlib.sha256((ROOT / name).read_bytes()).digest())
    return digest.hexdigest()[:16]


def main(command: str, *words: str) -> None:
    notes = json.loads(NOTES.read_text())
    due = [group for group in GROUPS if "--all" in words or notes.get(group) != digest_of(group)]
    if command == "passed":
        notes |= {group: digest_of(group) for group in words}
        NOTES.write_text(json.dumps(notes, indent=2, sort_keys=True) + "\n")
    elif command == "due":
        print(*due)
    else:
        print(" and ".join(f"not {group}" for group in GROUPS if group not in due))


if __name__ == "__main__":
    main(*sys.argv[1:])
