"""The index of a large archive, which is compact and is kept for other processes."""

import hashlib
import os
import random
from pathlib import Path

import pytest
import smalti
from support.datasets import archive, column, marked, numbers

ROWS = 700


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/smalti/tar-index-2"


def members_of(keys):
    files = {f"{key}.png": marked(row) for row, key in enumerate(keys)}
    return {
        name: data for png in files for name, data in [(png, files[png]), (png[:-3] + "cls", b"1")]
    }


@pytest.mark.parametrize("ending", [".tar", ".tar.gz"])
@pytest.mark.parametrize("length", [0, 64, 128])
@pytest.mark.parametrize("is_scattered", [False, True])
def test_keys_of_any_length_and_files_in_any_order(tmp_path, ending, length, is_scattered):
    keys = [f"a/{hashlib.sha512(bytes(row)).hexdigest()[:length]}{row}" for row in range(ROWS)]
    members = [*members_of(keys).items(), ("README.md", b""), ("no ending", b"")]
    if is_scattered:
        members = members[::2] + random.Random(0).sample(members[1::2], len(members) // 2)
    path = archive(tmp_path / f"a{ending}", dict(members))
    for _ in range(2):
        dataset = smalti.open_dataset(path)
        assert (column(dataset, "__key__"), numbers(dataset)) == (keys, [*range(ROWS)])
        assert sum(kind.files for kind in dataset.left_out) == 2


@pytest.mark.parametrize(("length", "has_room"), [(0, True), (64, True), (64, False)])
def test_only_long_keys_go_to_a_temporary_file(tmp_path, monkeypatch, length, has_room):
    keys = [f"{hashlib.sha512(bytes(row)).hexdigest()[:length]}{row}" for row in range(ROWS)]
    for half in (0, 1):
        archive(tmp_path / f"{half}.tar.gz", members_of(keys[half::2]))
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path / "temporary"))
    if has_room:
        folder.mkdir()
    dataset = smalti.open_dataset(tmp_path / "*.tar.gz")
    held = [file for file in Path("/proc/self/fd").iterdir() if folder in file.resolve().parents]
    assert len(held) == (length > 0 and has_room)
    assert not list(folder.glob("*"))
    assert column(dataset, "__key__") == keys[::2] + keys[1::2]


def test_the_cache_is_used_only_while_it_is_whole_and_current(tmp_path, cache):
    def keys():
        return column(smalti.open_dataset(path), "__key__")

    old, new = ([f"{letter}{row:03}" for row in range(ROWS)] for letter in "ab")
    path = archive(tmp_path / "a.tar", members_of(old))
    assert keys() == old
    (entry,) = cache.iterdir()
    written = entry.stat().st_mtime_ns
    assert (keys(), entry.stat().st_mtime_ns, cache.stat().st_mode & 0o77) == (old, written, 0)
    entry.write_bytes(entry.read_bytes().replace(b"a000", b"c000"))
    assert keys() == old

    before = path.stat()
    os.utime(archive(path, members_of(new)), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert keys() == new


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "cache").write_text("")
    assert len(smalti.open_dataset(archive(tmp_path / "a.tar", members_of(range(ROWS))))) == ROWS
