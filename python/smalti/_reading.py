"""Iterating over a dataset."""

from __future__ import annotations

import io
import json
import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa

from smalti import _arrays
from smalti import _data as data
from smalti._engine import InvalidInputError
from smalti._fields import Field
from smalti._paths import Location
from smalti._preprocess import Preprocess

Condition: TypeAlias = tuple[str, str, Any]
Filters: TypeAlias = Sequence[Condition] | Sequence[Sequence[Condition]]
Item: TypeAlias = dict[str, Any]


class ReadOptions(TypedDict, total=False):
    columns: Sequence[str] | None
    filters: Filters | None
    preprocess: Preprocess | Location | Mapping[str, Preprocess | Location] | None
    shuffle: bool
    shuffle_window: int | None
    seed: int
    epoch: int
    epochs: int | None
    shard: tuple[int, int]
    equal_shards: Literal["drop", "repeat"] | None
    on_error: Literal["fail", "skip"]
    state: Mapping[str, Any] | None
    threads: int | None
    memory_budget: int | None


def natural(name: str, value: int) -> int:
    if not 0 <= operator.index(value) < 1 << 64:
        raise InvalidInputError(f"{name} must be from 0 to 2**64 - 1, but is {value}")
    return operator.index(value)


class Outputs:
    """The columns to read, and the recipes for some of them."""

    def __init__(self, stored: dict[str, Field], preprocess: Any = None) -> None:
        self.stored = stored
        if not self.stored:
            raise InvalidInputError("expected the names of columns, but the list is empty")
        self.recipes = {
            name: recipe if isinstance(recipe, Preprocess) else Preprocess(recipe)
            for name, recipe in self._by_column(preprocess).items()
        }
        # What the columns are once they are read.
        self.fields = self.stored | {
            name: Field(recipe.dtype, recipe.shape, codec="ndarray")
            for name, recipe in self.recipes.items()
        }

    def _by_column(self, preprocess: Any) -> Mapping[str, Any]:
        if preprocess is None:
            return {}
        if isinstance(preprocess, Mapping):
            if unknown := set(preprocess) - set(self.stored):
                raise InvalidInputError(
                    f"preprocess maps columns to recipes, but {min(unknown)!r} is not being read"
                )
            return preprocess
        codecs = ("image", "images", "png", "jpeg", "webp")
        images = [name for name, field in self.stored.items() if field.codec in codecs]
        if len(images) != 1:
            raise InvalidInputError(
                f"expected one column of images to preprocess, but found {images or 'none'}; "
                "name it, as in preprocess={'column': recipe}"
            )
        return {images[0]: preprocess}

    def rows(self, blobs: list[Any], plain: Any) -> Iterator[Item]:
        columns = self._columns(blobs, plain, batched=False)
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def batch(self, blobs: list[Any], plain: Any) -> Item:
        return self._columns(blobs, plain, batched=True)

    def _columns(self, blobs: list[Any], plain: Any, batched: bool) -> Item:
        decoded = iter(blobs)
        table = _arrays.imported(plain) if plain else None
        columns: Item = {}
        for name, field in self.fields.items():
            if table is not None and not field._is_blob:
                columns[name] = _plain(name, table.column(name), batched)
                continue
            stacked, rows = next(decoded)
            if stacked is not None:
                columns[name] = _arrays.masked(stacked, rows) if any(rows) else stacked
                continue
            if field.codec is not None and not field._is_number:
                rows = [row if row is None else np.load(io.BytesIO(row)) for row in rows]
            columns[name] = _arrays.objects(rows) if batched else rows
        return columns


def _plain(name: str, column: pa.Array, batched: bool) -> Any:
    try:
        return _arrays.to_array(column) if batched else _arrays.to_values(column)
    except (UnicodeDecodeError, OverflowError) as error:
        raise InvalidInputError(f'column "{name}" has no form in Python: {error}') from error


class Reading:
    """A way to read a dataset, checked but not started. Its filters have been applied."""

    def __init__(
        self,
        dataset: data.Dataset,
        field_named: Callable[[str], Field],
        batch_size: int | None,
        drop_last: bool,
        options: ReadOptions,
    ) -> None:
        if unknown := set(options) - set(ReadOptions.__annotations__):
            known = ", ".join(ReadOptions.__annotations__)
            raise TypeError(f"unknown option {min(unknown)!r}; there are: {known}")
        for name, choices in [("equal_shards", ("drop", "repeat")), ("on_error", ("fail", "skip"))]:
            if options.get(name) not in (None, *choices):
                raise InvalidInputError(
                    f"{name} must be one of {choices}, but is {options.get(name)!r}"
                )
        if batch_size is not None and batch_size < 1:
            raise InvalidInputError(f"batch_size must be 1 or more, but is {batch_size}")
        if len(shard := options.get("shard", (0, 1))) != 2:
            raise InvalidInputError(f"expected a shard as (index, count), but got {shard}")
        columns = dataset.columns if options.get("columns") is None else options["columns"]
        names = [columns] if isinstance(columns, str) else columns or []
        self.dataset = dataset
        self.outputs = Outputs({n: field_named(n) for n in names}, options.get("preprocess"))

        self.options = native = data.ReadOptions()
        native.columns, native.preprocess = list(self.outputs.stored), self.outputs.recipes
        native.batch_size, native.drop_last = batch_size or 0, bool(drop_last)
        native.shuffle = bool(options.get("shuffle"))
        native.seed = natural("seed", options.get("seed", 0))
        native.epoch = natural("epoch", options.get("epoch", 0))
        epochs = options.get("epochs", 1)
        native.epochs = None if epochs is None else natural("epochs", epochs)
        native.shard, native.shards = shard
        native.remainder = data.Remainder[options.get("equal_shards") or "keep"]
        native.skip_bad_rows = options.get("on_error") == "skip"
        for name in ("shuffle_window", "threads", "memory_budget"):
            if (value := options.get(name)) is not None:
                setattr(native, name, value)
        if (state := options.get("state")) is not None:
            native.state = json.dumps(dict(state), default=lambda number: number.item())

    def count(self) -> int | None:
        """The items in all epochs if no row is skipped, or None if they have no end."""
        return data.Reader.count(self.dataset, self.options)


class Reader(Iterator[Item]):
    """An iterator from `Dataset.rows` or `Dataset.batches`. It reads and decodes ahead, until it
    is closed or dropped.

    Options:
        columns: The columns to read; dotted names reach into structs. By default, all.
        filters: As for `Dataset.filter`.
        preprocess: A recipe for the column of images, or a dict of recipes by column.
        shuffle: Mix the rows, in an order that depends on `seed` and the epoch alone.
        shuffle_window: The rows that are mixed at a time. They come from all over the dataset.
        seed: For the shuffle, and for a recipe's random crops and flips.
        epoch: The number of the first epoch.
        epochs: How many to read, where None is without end. No batch spans two.
        shard: (index, count). Shards are disjoint, and differ in size by one row at most.
        equal_shards: "drop" or "repeat" a few rows, so that all shards have as many.
        on_error: A bad value raises, or with "skip", its row is left out and counted.
        state: What `state_dict` gave, to go on from there with the same options.
        threads: The most threads that decode. By default, all.
        memory_budget: Bytes of blobs and results in flight. By default 128 MiB for each thread, and
            512 MiB at least.

    Attributes:
        skipped: How many rows have been left out.
        errors: The file, row, column and cause for the first hundred of them.
    """

    def __init__(self, reading: Reading) -> None:
        self._lock = threading.RLock()
        self._reading = reading
        self._native = data.Reader(reading.dataset, reading.options)
        # Without a batch size, rows come several at a time.
        self._rows: Iterator[Item] = iter(())
        self._unused = 0
        self._is_closed = False

    @property
    def skipped(self) -> int:
        with self._lock:
            return self._native.skipped(self._unused)

    @property
    def errors(self) -> list[str]:
        with self._lock:
            return self._native.errors()

    def state_dict(self) -> dict[str, Any]:
        """Where the iterator stands, as a few values that JSON can hold."""
        with self._lock:
            return dict(json.loads(self._native.state(self._unused)))

    def __next__(self) -> Item:
        with self._lock:
            try:
                return self._next()
            except BaseException:
                self.close()
                raise

    def _next(self) -> Item:
        if self._is_closed:
            raise StopIteration
        if self._unused == 0:
            self._rows = iter(())  # So that rows which the caller has dropped can be reused.
            if (batch := self._native.next()) is None:
                raise StopIteration
            self._unused, blobs, plain = batch
            if self._reading.options.batch_size:
                item, self._unused = self._reading.outputs.batch(blobs, plain), 0
                return item
            self._rows = self._reading.outputs.rows(blobs, plain)
        self._unused -= 1
        return next(self._rows)

    def __len__(self) -> int:
        """All the items that it gives, if no row is skipped."""
        if (count := self._reading.count()) is None:
            raise TypeError("an iterator without end has no length")
        return count

    def close(self) -> None:
        """Stops the work, and ends the iteration."""
        with self._lock:
            self._is_closed, self._rows = True, iter(())
            self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
