"""Datasets."""

import os
from collections.abc import Iterable
from typing import TypeAlias

from smalti._native import data

Location: TypeAlias = str | os.PathLike[str]


class Dataset(data.Dataset):
    """Rows with images, from `open_dataset`. It may be used from many threads at once."""

    def __repr__(self) -> str:
        return f"<smalti.Dataset: {len(self)} rows of {', '.join(self.columns)}>"


def open_dataset(source: Location | Iterable[Location], *, split: str | None = None) -> Dataset:
    """Opens Parquet files or images: a file, a folder, a glob pattern, or a list of those.

    A folder that holds several splits, such as `train-*` and `test-*`, needs `split`.
    """
    locations = [source] if isinstance(source, str | bytes | os.PathLike) else list(source)
    return Dataset([os.fspath(location) for location in locations], split or "")
