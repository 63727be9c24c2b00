"""`cache_type="local-disk"`: copies of remote files, which later epochs and readers use."""

import hashlib
import shutil
import tempfile
import warnings
from pathlib import Path, PurePosixPath

from pyarrow import fs

_PREFIX = "smalti-"


def _listing(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    """With the schema, which lies above any partitions."""
    entry = system.get_file_info(path)
    is_folder = entry.type == fs.FileType.Directory
    files = system.get_file_info(fs.FileSelector(path, recursive=True)) if is_folder else [entry]
    top = PurePosixPath(path) if is_folder else PurePosixPath(path).parent
    while "=" in top.name:
        top = top.parent
    files.append(system.get_file_info(f"{top}/_common_metadata"))
    return sorted({one.path: one for one in files if one.is_file}.values(), key=lambda f: f.path)


class LocalDiskCache:
    def __init__(self, location: str, size_limit: int) -> None:
        self._location, self._size_limit = Path(location), size_limit
        self._used: list[Path] = []

    def local(self, url: str) -> str:
        """Where to read it. A copy is named by its files' sizes and times, so it is never stale."""
        if "://" not in url or url.startswith("file:"):
            return url
        system, path = fs.FileSystem.from_uri(url)
        files = _listing(system, path)
        facts = repr([url.split("@")[-1], *((one.path, one.size, one.mtime_ns) for one in files)])
        copy = self._location / f"{_PREFIX}{hashlib.sha256(facts.encode()).hexdigest()[:32]}"
        if not copy.exists():
            held = sum(one.stat().st_size for one in self._location.glob(f"{_PREFIX}*/**/*"))
            if not files or held + sum(one.size for one in files) > self._size_limit:
                warnings.warn("the data passes cache_size_limit, so it is not cached", stacklevel=6)
                return url
            self._fill(copy, system, files)
        self._used.append(copy)
        return str(copy / path.strip("/"))

    def _fill(self, copy: Path, system: fs.FileSystem, files: list[fs.FileInfo]) -> None:
        self._location.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self._location) as partial:
            staged = Path(partial, "copy")
            for one in files:
                if ".." in PurePosixPath(one.path).parts:
                    raise ValueError(f"the file {one.path!r} would lie outside the cache")
                target = staged / one.path.strip("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(one.path, str(target), source_filesystem=system)
            try:
                staged.rename(copy)
            except OSError:
                if not copy.exists():  # Or else another reader was sooner.
                    raise

    def cleanup(self) -> None:
        while self._used:
            shutil.rmtree(self._used.pop(), ignore_errors=True)
