"""Datasets."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, Unpack

import pyarrow as pa

from smalti import _data as data
from smalti import _fields, _tables
from smalti._engine import FileError, InvalidInputError
from smalti._fields import Field
from smalti._paths import Location
from smalti._reading import Filters, Reader, Reading, ReadOptions, natural


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


# The items of an iterable are locations, or else images.
Source: TypeAlias = Location | ArrowStream | Iterable[Any]


class LeftOut(NamedTuple):
    """Files of one kind that lie among a dataset's, and are no part of it."""

    ending: str
    reason: str
    files: int


class Dataset(data.Dataset):
    """Rows, from `open_dataset`. It may be used from many threads at once. A pickle of it opens the
    files again, and refuses them if they have changed."""

    def __init__(self, native: data.Dataset, remake: tuple[Callable[..., Dataset], Any]) -> None:
        super().__init__(native)
        self._remake = remake
        self._known_fields: dict[str, Field] = {}

    @property
    def schema(self) -> dict[str, Field]:
        """What each column holds, once it is decoded."""
        return {name: self._field_named(name) for name in self.columns}

    @property
    def class_names(self) -> list[str] | None:
        """What the values of `label`, or else of the first column that has classes, stand for."""
        names = sorted(self.columns, key=lambda name: name != "label")
        return next((list(f.classes) for f in map(self._field_named, names) if f.classes), None)

    @property
    def left_out(self) -> list[LeftOut]:
        """The files that were found but not taken, and why."""
        return [LeftOut(*kind) for kind in self._left_out()]

    def rows(self, **options: Unpack[ReadOptions]) -> Reader:
        """Iterates over dicts of NumPy arrays and scalars, in which an image is (height, width, 3).

        `Reader` explains the options.
        """
        return Reader(self._reading(None, False, options))

    def batches(
        self, batch_size: int, *, drop_last: bool = False, **options: Unpack[ReadOptions]
    ) -> Reader:
        """Iterates over dicts of arrays, with `batch_size` rows in each but the last.

        A column whose shape may vary is an array of objects, and numbers with nulls are masked.
        `Reader` explains the options.
        """
        return Reader(self._reading(operator.index(batch_size), drop_last, options))

    def filter(self, filters: Filters) -> Dataset:
        """The rows that meet all the (column, comparison, value) conditions, or any list of them.

        Partitions and statistics rule out row groups unread, and of the others only the columns
        named are read.
        """
        if not filters:
            return self
        any_of: Any = [filters] if _is_condition(filters[0]) else filters
        conditions = [[_condition(one) for one in all_of] for all_of in any_of]
        return _filtered(self, conditions)

    def split(self, fraction: float, *, seed: int = 0) -> tuple[Dataset, Dataset]:
        """Holds out a random `fraction` of the rows: returns the rest, and then those."""
        rest, part = (
            self._derived(native, (_part_of, (self, fraction, seed, index)))
            for index, native in enumerate(self._split(fraction, natural("seed", seed)))
        )
        return rest, part

    def shard(self, index: int, count: int) -> Dataset:
        """Contiguous shard `index`, from 0, of `count`. Their lengths differ by at most one."""
        return self._derived(self._shard(index, count), (Dataset.shard, (self, index, count)))

    def _reading(self, batch_size: int | None, drop_last: bool, options: ReadOptions) -> Reading:
        rows = self.filter(options.get("filters") or [])
        return Reading(rows, self._field_named, batch_size, drop_last, options)

    def _derived(self, native: data.Dataset, remake: tuple[Callable[..., Dataset], Any]) -> Dataset:
        derived = Dataset(native, remake)
        derived._known_fields = self._known_fields
        return derived

    def _field_named(self, name: str) -> Field:
        if name not in self._known_fields:
            (self._known_fields[name],) = _fields.from_json(self._field(name)).values()
        return self._known_fields[name]

    def __reduce__(self) -> tuple[Callable[..., Dataset], Any]:
        return _remade, (*self._remake, self._stamp_digest())

    def __repr__(self) -> str:
        return f"<smalti.Dataset: {len(self)} rows of {', '.join(self.columns)}>"


_IMAGE = Field("uint8", (None, None, 3), codec="image", nullable=True)


def open_dataset(
    source: Source,
    *,
    split: str | None = None,
    schema: Mapping[str, Field] | None = None,
    image_root: Location | None = None,
    format: Literal["parquet", "webdataset", "images", "zip", "arrow", "csv"] | None = None,
) -> Dataset:
    """Opens a file, folder, glob pattern or URI, or a list of those. The files are images, Parquet,
    tar, zip or Arrow files, or a CSV or JSON Lines table of paths.

    It also takes whatever offers an Arrow stream, such as a DataFrame, and any iterable of images:
    the bytes of files, arrays of (height, width[, channels]), or Pillow images.

    Args:
        split: Needed for a folder that holds several, such as `train-*` and `test-*`.
        schema: What some columns hold, where the files do not say: that the images all have one
            size, that they are masks, or that they are wanted as bytes.
        image_root: A folder, besides the dataset's own, where a column of paths may lead.
    format: Which files are the dataset, where there are several kinds.
    """
    fields = _fields.to_json(schema or {})
    root = os.path.abspath(image_root) if image_root else ""
    given: Any = [source] if _tables.is_path(source) else source
    if (table := _tables.table_in(given)) is None:
        items = iter(_tables.checked_iterable(given))
        # A damaged image's bytes could pass for a path.
        first = list(itertools.islice(items, 64))
        given = itertools.chain(first, items)
        if not all(map(_tables.is_path, first)):
            table = _tables.table_of_images(given)
            fields = _fields.to_json({"image": _IMAGE, **(schema or {})})
    if table is not None:
        if split or format:
            raise InvalidInputError(f"a table has no {'splits' if split else 'format'}")
        return _open_table(table, root, fields)
    locations = [os.fsdecode(location) for location in given]
    base = "" if all(map(os.path.isabs, locations)) else os.getcwd()
    return _open_files(locations, split or "", root, fields, format or "", base)


def _open_table(table: pa.Table | pa.RecordBatch, root: str, fields: str) -> Dataset:
    batches = table.to_batches() if isinstance(table, pa.Table) else [table]
    native = data.open_table(
        batches or [pa.RecordBatch.from_pylist([], table.schema)], root, fields
    )
    return Dataset(native, (_open_table, (table, root, fields)))


def _open_files(*arguments: Any) -> Dataset:
    return Dataset(data.open_dataset(*arguments), (_open_files, arguments))


def _remade(make: Callable[..., Dataset], arguments: Any, digest: int) -> Dataset:
    dataset = make(*arguments)
    if dataset._stamp_digest() != digest:
        raise FileError(
            "the dataset's files were added to, removed or changed since it was opened, so this "
            "process would read other rows; open it again, and leave them be while it is in use"
        )
    return dataset


def _filtered(dataset: Dataset, conditions: list[list[tuple[str, str, pa.Array]]]) -> Dataset:
    return dataset._derived(dataset._filter(conditions), (_filtered, (dataset, conditions)))


def _part_of(dataset: Dataset, fraction: float, seed: int, index: int) -> Dataset:
    return dataset.split(fraction, seed=seed)[index]


def _is_condition(one: Any) -> bool:
    return isinstance(one, Sequence) and len(one) == 3 and isinstance(one[0], str)


def _condition(one: Any) -> tuple[str, str, pa.Array]:
    if not _is_condition(one) or isinstance(one, str):
        raise InvalidInputError(
            f'expected filters such as [("year", ">=", 2024)], but they have {one!r}'
        )
    column, comparison, value = one
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_list != (comparison in ("in", "not in")):
        raise InvalidInputError(
            f'"in" and "not in" take a list, and no other does, but got {one!r}'
        )
    values = list(value) if is_list else [value]
    is_huge = any(isinstance(v, int) and v >= 1 << 63 for v in values)
    try:
        return column, comparison, pa.array(values, pa.uint64() if is_huge else None)
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidInputError(f'the filter on "{column}": {error}') from None
