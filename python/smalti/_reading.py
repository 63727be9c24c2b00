"""Iterating over a dataset."""

from __future__ import annotations

import copy
import io
import itertools
import operator
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from smalti import _arrays, _fields
from smalti._engine import InvalidInputError
from smalti._fields import Field
from smalti._native import data
from smalti._preprocess import Preprocess

if TYPE_CHECKING:
    from smalti._dataset import Dataset, Location

Condition: TypeAlias = tuple[str, str, Any]
Filters: TypeAlias = Sequence[Condition] | Sequence[Sequence[Condition]]
Item: TypeAlias = dict[str, Any]

_STATE_VERSION = 2
# The places that a window's rows come from: few where each costs a whole page or a request.
_FEW_RUNS, _MANY_RUNS = 16, 4096
_ERRORS_KEPT = 100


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
        codecs = ("image", "png", "jpeg", "webp")
        images = [name for name, field in self.stored.items() if field.codec in codecs]
        if len(images) != 1:
            raise InvalidInputError(
                f"expected one column of images to preprocess, but found {images or 'none'}; "
                "name it, as in preprocess={'column': recipe}"
            )
        return {images[0]: preprocess}

    def open(self, dataset: Dataset, options: data.ReadOptions) -> data.Stream:
        outputs = [(_fields.to_json({n: f}), self.recipes.get(n)) for n, f in self.stored.items()]
        return data.Stream(dataset, outputs, options)

    def rows(self, cells: list[Any], plain: Any) -> Iterator[Item]:
        columns = self._columns(cells, plain, batched=False)
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def batch(self, cells: list[Any], plain: Any) -> Item:
        return self._columns(cells, plain, batched=True)

    def _columns(self, cells: list[Any], plain: Any, batched: bool) -> Item:
        decoded = iter(cells)
        table = _arrays.imported(plain) if plain else None
        columns: Item = {}
        for name, field in self.fields.items():
            if table is not None and not field._is_cell:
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


class Plan:
    """A way to read a dataset, checked but not started."""

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int | None,
        drop_last: bool = False,
        worker: tuple[int, int] = (0, 1),
        **options: Unpack[ReadOptions],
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
        self.dataset = dataset.filter(options.get("filters") or [])
        columns = options.get("columns")
        names = (
            dataset.columns
            if columns is None
            else [columns]
            if isinstance(columns, str)
            else columns
        )
        self.outputs = Outputs(
            {n: dataset._field_named(n) for n in names}, options.get("preprocess")
        )
        self.batch_size, self.drop_last, self.options = batch_size, drop_last, options
        self.skips = options.get("on_error") == "skip"
        self.first_epoch = natural("epoch", options.get("epoch", 0))
        epochs = options.get("epochs", 1)
        self.end_epoch = None if epochs is None else self.first_epoch + natural("epochs", epochs)
        window = options.get("shuffle_window")
        self.runs = _MANY_RUNS if window is None and self.dataset._is_seekable() else _FEW_RUNS
        # All that the order depends on, besides the dataset, the runs and the epoch.
        self.identity: dict[str, Any] = {
            "shuffle": bool(options.get("shuffle")),
            "seed": natural("seed", options.get("seed", 0)),
            "shuffle_window": self.dataset._window() if window is None else operator.index(window),
            "shard": [operator.index(number) for number in options.get("shard", (0, 1))],
            "equal_shards": options.get("equal_shards"),
            "worker": [*worker, batch_size if worker[1] > 1 else None],
        }
        self.order(0)

    def following(self) -> Plan:
        """For as many epochs again."""
        later = copy.copy(self)
        later.options = self.options | {"state": None}
        if self.end_epoch is not None:
            later.first_epoch, later.end_epoch = (
                self.end_epoch,
                2 * self.end_epoch - self.first_epoch,
            )
        return later

    def order(self, epoch: int, drop_last: bool = False) -> data.Order:
        of = self.identity
        if len(of["shard"]) != 2:
            raise InvalidInputError(f"expected a shard as (index, count), but got {of['shard']}")
        return data.Order(
            len(self.dataset),
            of["shuffle"],
            of["seed"],
            epoch,
            of["shuffle_window"],
            tuple(of["shard"]),
            data.Remainder[of["equal_shards"] or "keep"],
            self.batch_size or 1,
            drop_last,
            tuple(of["worker"][:2]),
            self.runs,
        )

    def count(self, position: int = 0) -> int:
        """The items in an epoch from `position` on, if no row is skipped."""
        whole, rest = divmod(len(self.order(0)) - position, self.batch_size or 1)
        return whole + (rest > 0 and not self.drop_last)

    def open(self, epoch: int, position: int) -> data.Stream:
        native = data.ReadOptions()
        native.batch_size = self.batch_size or 0
        # Rows that are sure to be dropped need not be decoded.
        is_sure = self.drop_last and not self.skips and position % (self.batch_size or 1) == 0
        native.order = self.order(epoch, is_sure)
        native.seed, native.epoch, native.position = self.identity["seed"], epoch, position
        native.skip_bad_rows = self.skips
        for name in ("threads", "memory_budget"):
            if (value := self.options.get(name)) is not None:
                setattr(native, name, value)
        return self.outputs.open(self.dataset, native)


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
        on_error: A bad cell raises, or with "skip", its row is left out and counted.
        state: What `state_dict` gave, to go on from there with the same options.
        threads: The most threads that decode. By default, all.
        memory_budget: Bytes of cells and results in flight. By default, 512 MiB.

    Attributes:
        skipped: How many rows have been left out.
        errors: The file, row, column and cause for the first hundred of them.
    """

    def __init__(self, plan: Plan) -> None:
        self._lock = threading.Lock()
        self._progress = _Progress(plan.first_epoch)
        self._plan = plan = copy.copy(plan)
        if (state := plan.options.get("state")) is not None:
            self._restore(state)
        self._first_count = plan.count(self._progress.position)
        self._first_epoch = self._progress.epoch
        self._items = _read(plan, self._progress)
        next(self._items)  # Work starts now, and so do any objections to the options.

    @property
    def skipped(self) -> int:
        return self._progress.skipped

    @property
    def errors(self) -> list[str]:
        return self._progress.errors

    def state_dict(self) -> dict[str, Any]:
        """Where the iterator stands, as a few values that JSON can hold."""
        with self._lock:
            place = {name: getattr(self._progress, name) for name in _PLACE}
        plan = self._plan
        order = {"dataset": f"{plan.dataset._contents:016x}", "runs": plan.runs, **plan.identity}
        return {"version": _STATE_VERSION, **order, **place}

    def _restore(self, state: Mapping[str, Any]) -> None:
        plan = self._plan
        if (version := state.get("version")) not in (1, _STATE_VERSION):
            raise InvalidInputError(f"the state has version {version!r}, which is unknown here")
        digest = plan.dataset._name_digest() if version == 1 else plan.dataset._contents
        if state.get("dataset") != f"{digest:016x}":
            raise InvalidInputError("the state has another dataset, or its files have changed")
        plan.runs = _FEW_RUNS if version == 1 else natural("runs", state.get("runs", -1))
        for name, value in plan.identity.items():
            saved = state.get(name)
            if (list(saved) if isinstance(saved, tuple) else saved) != value:
                raise InvalidInputError(f"the state has {name} {saved!r}, but here it is {value!r}")
        epoch, position, skipped = (natural(name, state.get(name, -1)) for name in _PLACE)
        if epoch < plan.first_epoch or (plan.end_epoch is not None and epoch >= plan.end_epoch):
            raise InvalidInputError(f"the state is of epoch {epoch}; pass that epoch too")
        self._progress = _Progress(epoch, position, skipped)

    def __next__(self) -> Item:
        with self._lock:
            return next(self._items)

    def __len__(self) -> int:
        """All the items that it gives, if no row is skipped."""
        if self._plan.end_epoch is None:
            raise TypeError("an iterator without end has no length")
        epochs = self._plan.end_epoch - self._first_epoch
        return self._first_count + (epochs - 1) * self._plan.count() if epochs else 0

    def close(self) -> None:
        """Stops the work, and ends the iteration."""
        with self._lock:
            self._items.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_PLACE = ("epoch", "position", "skipped")


class _Progress:
    def __init__(self, epoch: int, position: int = 0, skipped: int = 0) -> None:
        self.epoch, self.position, self.skipped = epoch, position, skipped
        self.errors: list[str] = []

    def advance(self, position: int, rows: int) -> None:
        self.skipped += position - self.position - rows
        self.position = position


def _read(plan: Plan, progress: _Progress) -> Generator[Item, None, None]:
    """First yields an empty item, once it has started. It does not refer to the Reader, so that
    dropping that stops the work at once."""
    is_first = True
    for epoch in itertools.count(progress.epoch):
        if epoch == plan.end_epoch:
            break
        if not is_first:
            progress.epoch, progress.position = epoch, 0
        is_whole = progress.position == 0
        stream = plan.open(epoch, progress.position)
        try:
            if is_first:
                is_first = False
                yield {}
            if not (yield from _read_epoch(plan, stream, progress)) and is_whole:
                return  # Every further epoch would be as empty.
        finally:
            stream.close()
    if is_first:
        yield {}


def _read_epoch(
    plan: Plan, stream: data.Stream, progress: _Progress
) -> Generator[Item, None, bool]:
    """Returns whether it gave anything."""
    has_given = False
    while True:
        positions, cells, plain, errors = stream.next()
        progress.errors += errors[: _ERRORS_KEPT - len(progress.errors)]
        if not positions or (plan.drop_last and len(positions) != plan.batch_size):
            if plan.skips:
                progress.advance(len(plan.order(0)), len(positions))
            return has_given
        has_given = True
        if plan.batch_size is not None:
            progress.advance(positions[-1] + 1, len(positions))
            yield plan.outputs.batch(cells, plain)
        else:
            for position, row in zip(positions, plan.outputs.rows(cells, plain), strict=True):
                progress.advance(position + 1, 1)
                yield row
        del cells  # So that a batch which the caller has dropped can be reused.
