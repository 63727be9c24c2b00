"""Runs clang-tidy in parallel, skipping sources that it has already found clean.

    tidy.py BUILD_FOLDER FILE...

It checks what the compiler compiles, which is mostly a folder at a time, so a file stands for all
that is compiled with it, and a header for all that includes it. A result is remembered, under
~/.cache, by clang-tidy's version and configuration, the flags, and the content of every file read.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = (".cc", ".cu", ".cxx")
PROGRAM = os.environ.get("CLANG_TIDY", "clang-tidy")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "smalti" / "clang-tidy"


@functools.cache
def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass
class Source:
    path: Path
    compiler: str
    flags: list[str]
    target: str | None = None

    def files_read(self) -> list[Path]:
        rule = output_of(self.compiler, *self.flags, "-M", self.path)
        return [Path(name).resolve() for name in shlex.split(rule.replace("\\\n", " "))[1:]]

    def receipt(self, files_read: list[Path]) -> Path:
        """The file whose existence says that this source, as it now is, was clean."""
        parts = [
            output_of(PROGRAM, "--version"),
            output_of(PROGRAM, "--dump-config", self.path.with_name("any.cc"), "--"),
            *self.flags,
            *(f"{path} {digest(path)}" for path in files_read),
        ]
        # Without the root, checkouts in different places share their results.
        key = "\n".join(parts).replace(str(ROOT), "")
        return CACHE / hashlib.sha256(key.encode()).hexdigest()


def read_sources(build: Path) -> dict[Path, Source]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        compiler, *words = shlex.split(entry["command"])
        # The CUDA module is checked as the tests compile it, against their double.
        is_cuda = "nvcc" in compiler or "smalti_cuda.dir" in entry["command"]
        if path.is_relative_to(ROOT) and path.suffix in SOURCES and not is_cuda:
            # nanobind defines a package's name, whose hyphen clang-tidy takes for a minus.
            unwanted = ("-Werror", "-DNB_BACKEND_PYPI=nanobind-backend")
            flags = words[: words.index("-o")]
            flags = [word for word in flags if word not in unwanted and "--param" not in word]
            sources[path] = Source(path, compiler, flags)
    return by_member(sources.values())


def by_member(sources: Iterable[Source]) -> dict[Path, Source]:
    """Each of the project's files, and what it is compiled as."""
    members: dict[Path, Source] = {}
    for source in sources:
        is_unity = source.path.suffix == ".cxx"
        names = re.findall(r'#include "(.*)"', source.path.read_text()) if is_unity else []
        paths = [ROOT / name for name in names]
        members |= dict.fromkeys(paths or [source.path], source)
    return members


def borrow_flags(path: Path, sources: dict[Path, Source]) -> Source:
    """For a file that this build leaves out, such as an example: its nearest neighbour's flags."""
    if path.parent.name == "windows":
        # mingw has no fmt or GoogleTest, but their headers are the same everywhere.
        folders = [f"-I{ROOT / name}" for name in ("include", "src", "tests")]
        flags = ["-std=c++20", "-DNOMINMAX", *folders, "-idirafter/usr/include"]
        return Source(path, "x86_64-w64-mingw32-g++-posix", flags, "x86_64-w64-mingw32")
    nearest = sources[max(sources, key=lambda other: len(os.path.commonpath([path, other])))]
    return Source(path, nearest.compiler, nearest.flags)


def check(source: Source, wanted: set[Path]) -> bool:
    """Whether the source is clean, or has nothing to do with the wanted files."""
    files_read = source.files_read()
    if wanted.isdisjoint(files_read):
        return True
    receipt = source.receipt(files_read)
    if receipt.exists():
        return True
    command = [PROGRAM, "--quiet", str(source.path), "--", *source.flags, "-w"]
    if source.target:
        command.append(f"--target={source.target}")
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, sep="", flush=True)
        return False
    receipt.touch()
    return True


def main(build: str, *names: str) -> int:
    wanted = {Path(name).resolve() for name in names}
    built = read_sources(Path(build))
    sources = {p: built.get(p) or borrow_flags(p, built) for p in wanted if p.suffix in SOURCES}
    if len(sources) < len(wanted):
        sources |= built
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = {source.path: source for source in sources.values()}
        clean = list(pool.map(lambda path: check(units[path], wanted), sorted(units)))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
