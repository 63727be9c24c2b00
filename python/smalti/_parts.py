"""A folder of results that many processes fill, a part each, and that appears once it is whole."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import time
import uuid
from pathlib import Path
from typing import Self

from smalti import _data as data
from smalti._engine import FileError, InvalidInputError, UnsupportedError
from smalti._paths import Location

# Readers of Parquet pass over names that start with an underscore.
_MANIFEST = "_smalti_job.json"
_FORMAT_VERSION = 2
_OWN_NAME = re.compile(rf"{_MANIFEST}|_running-[0-9a-f]+|\.?part-\d+\.parquet(\.partial|\.smalti)?")
_SECONDS_BETWEEN_LOOKS = 0.1


class Lease:
    """A file that exists for as long as one job's workers may write."""

    def __init__(self, folder: Path) -> None:
        self.name = f"_running-{uuid.uuid4().hex}"
        self._path = folder / self.name
        self._last_look = -_SECONDS_BETWEEN_LOOKS

    def grant(self) -> None:
        """Ends those of earlier jobs, whose workers may have outlived them."""
        for earlier in self._path.parent.glob("_running-*"):
            earlier.unlink()
        self._path.touch()

    def end(self) -> None:
        self._path.unlink(missing_ok=True)

    def check(self) -> None:
        self._last_look = time.monotonic()
        try:
            self._path.open("rb").close()  # NFS would answer a stat from its cache.
        except OSError as error:
            raise FileError(
                f"the job has stopped, or a worker cannot see {self._path.parent}: {error.strerror}"
            ) from None

    def check_now_and_then(self) -> None:
        if time.monotonic() - self._last_look >= _SECONDS_BETWEEN_LOOKS:
            self.check()


class PartsFolder:
    """While it is entered, the parts go into OUTPUT.partial, which no other job can have."""

    def __init__(
        self,
        output: Location,
        identity: dict[str, str],
        count: int,
        *,
        overwrite: bool,
        resume: bool,
    ) -> None:
        self._target = data.OutputFolder(output, overwrite, _is_own)
        self._output = self._target.path()
        self._staging = self._output.with_name(f"{self._output.name}.partial")
        if self._target.staging_folder() == self._output:
            self._staging = self._output / ".smalti-partial-parts"
        self._identity, self._count = identity, count
        self._overwrite, self._resume = overwrite, resume
        self.lease = Lease(self._staging)

    @property
    def parts(self) -> list[Path]:
        """In the order of their rows, and of their names."""
        digits = max(5, len(str(self._count - 1)))
        return [self._staging / f"part-{i:0{digits}}.parquet" for i in range(self._count)]

    def __enter__(self) -> Self:
        try:
            self._staging.mkdir(exist_ok=True)
            if self._staging.is_symlink() or not all(map(_is_own, self._staging.iterdir())):
                raise FileError(f"{self._staging} is in the way, and no job of Smalti's made it")
            self._manifest = open(self._staging / _MANIFEST, "a+", encoding="utf-8")
        except OSError as error:
            raise FileError(f"cannot create {self._staging}: {error.strerror}") from None
        try:
            self._claim()
            self.lease.grant()
        except BaseException:
            self._manifest.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        with self._manifest, contextlib.suppress(FileNotFoundError):
            self.lease.end()
            # Once it is published or discarded, a folder of that name is another job's.
            ours, there = os.fstat(self._manifest.fileno()), (self._staging / _MANIFEST).stat()
            in_use = [*self._staging.glob("part-*"), *self._staging.glob("_running-*")]
            if os.path.samestat(ours, there) and not in_use:
                shutil.rmtree(self._staging)

    @property
    def replaces_results(self) -> bool:
        return (self._output / _MANIFEST).exists()

    def discard(self) -> None:
        self.lease.check()
        shutil.rmtree(self._staging)

    def commit(self) -> None:
        self.lease.check()
        # A worker that died just after its commit has left its journal.
        for journal in self._staging.glob("part-*.partial"):
            shutil.rmtree(journal)
        self.lease.end()
        self._target.publish(self._staging)
        if self._staging.parent == self._output:
            shutil.rmtree(self._staging)

    def _claim(self) -> None:
        try:
            fcntl.flock(self._manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"another job is writing {self._output}") from None
        earlier = list(self._staging.glob("part-*"))
        if earlier and self._resume:
            return self._adopt_stopped_job()
        if earlier and not self._overwrite:
            raise FileError(
                f"{self._staging} holds the rows of a stopped job; pass resume=True to go on, or "
                "overwrite=True to start again"
            )
        for path in earlier:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._manifest.truncate(0)
        saved = {"format_version": _FORMAT_VERSION, "parts": self._count, "job": self._identity}
        json.dump(saved, self._manifest)
        self._manifest.flush()
        os.fsync(self._manifest.fileno())

    def _adopt_stopped_job(self) -> None:
        self._manifest.seek(0)
        try:
            saved = json.load(self._manifest)
            if saved["format_version"] != _FORMAT_VERSION:
                raise UnsupportedError(
                    f"{self._staging} is from another release of Smalti; to start again, pass "
                    "overwrite=True in place of resume"
                )
            changed = [
                name for name, now in self._identity.items() if saved["job"].get(name) != now
            ]
            self._count = int(saved["parts"])
        except (ValueError, KeyError, TypeError, AttributeError):
            changed = ["job's record"]
        if changed:
            raise InvalidInputError(
                f"cannot resume {self._output}: the {changed[0]} changed since the job stopped; to "
                "start again, pass overwrite=True in place of resume"
            )


def finished_parts(output: Location, identity: dict[str, str]) -> list[Path]:
    """The parts of this very job, if it has been done."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(Path(output, _MANIFEST).read_bytes())
        parts = sorted(Path(output).glob("part-*.parquet"))
        found = (saved["format_version"], saved["job"], saved["parts"])
        if found == (_FORMAT_VERSION, identity, len(parts)):
            return parts
    return []


def _is_own(entry: Path) -> bool:
    return bool(_OWN_NAME.fullmatch(entry.name)) and entry.with_name(_MANIFEST).exists()
