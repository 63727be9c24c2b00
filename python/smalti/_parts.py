"""A folder of results that many processes fill, a part each, and that appears once it is whole."""

import fcntl
import json
import os
import re
import shutil
import time
import uuid
from pathlib import Path
from typing import Self

from smalti._dataset import Location
from smalti._engine import FileError, InvalidInputError, UnsupportedError

# Readers of Parquet pass over names that start with an underscore.
_MANIFEST = "_smalti_job.json"
_FORMAT_VERSION = 1
_OWN_NAME = re.compile(rf"{_MANIFEST}|_running-[0-9a-f]+|part-\d+\.parquet(\.partial)?")
_SECONDS_BETWEEN_LOOKS = 0.1


class Lease:
    """A file that exists for as long as one job's workers may write."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"_running-{uuid.uuid4().hex}"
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
        self._output = Path(os.path.abspath(output))
        self._staging = self._output.with_name(f"{self._output.name}.partial")
        self._identity, self._count = identity, count
        self._overwrite, self._resume = overwrite, resume
        self.lease = Lease(self._staging)

    @property
    def parts(self) -> list[Path]:
        """In the order of their rows, and of their names."""
        digits = max(5, len(str(self._count - 1)))
        return [self._staging / f"part-{i:0{digits}}.parquet" for i in range(self._count)]

    def __enter__(self) -> Self:
        self._check_output()
        try:
            self._staging.mkdir(exist_ok=True)
            _check_own(self._staging)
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

    def __exit__(self, kind: object, *details: object) -> None:
        with self._manifest:
            self.lease.end()
            if kind is None:
                self._commit()
            elif not any(self._staging.glob("part-*")):
                shutil.rmtree(self._staging)

    def _check_output(self) -> None:
        if os.path.lexists(self._output) and _check_own(self._output) and not self._overwrite:
            raise FileError(f"{self._output} exists; pass overwrite=True to replace it")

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
                raise UnsupportedError(f"{self._staging} is from a later release of Smalti")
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

    def _commit(self) -> None:
        # A worker that died just after its commit has left its journal.
        for journal in self._staging.glob("part-*.partial"):
            shutil.rmtree(journal)
        self._check_output()
        replaced = self._output.with_name(f".{self._output.name}.replaced-{os.getpid()}")
        if self._output.exists():
            self._output.rename(replaced)
        self._staging.rename(self._output)
        if replaced.exists():
            shutil.rmtree(replaced)


def _check_own(folder: Path) -> bool:
    """Raises unless a job made all that is in the folder. Returns whether there is anything."""
    if folder.is_dir() and not folder.is_symlink():
        names = os.listdir(folder)
        if not names or (_MANIFEST in names and all(map(_OWN_NAME.fullmatch, names))):
            return bool(names)
    raise FileError(f"{folder} is in the way, and no job of Smalti's made it")
