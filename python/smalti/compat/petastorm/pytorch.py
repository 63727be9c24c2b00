"""Readers as PyTorch's batches."""

import decimal
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

Batch = dict[str, Any]

# Petastorm converts these, and scripts have come to rely on it.
_CONVERTED = {"uint16": np.int32, "uint32": np.int64, "bool": np.uint8}


def decimal_friendly_collate(batch: Sequence[Any]) -> Any:
    """PyTorch's `default_collate`, except that decimals stay a list, as strings do."""
    first = batch[0]
    if isinstance(first, decimal.Decimal | str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {name: decimal_friendly_collate([row[name] for row in batch]) for name in first}
    if isinstance(first, Sequence):
        return [decimal_friendly_collate(column) for column in zip(*batch, strict=True)]
    return torch.utils.data.default_collate(batch)


class _Loader:
    """Each pass after the first resets the reader, so the one before must have been finished."""

    def __init__(self, reader: Any, batch_size: int, shuffling_queue_capacity: int) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, but is {batch_size}")
        self.reader, self.batch_size = reader, batch_size
        self.shuffling_queue_capacity = shuffling_queue_capacity
        self._has_started = False

    def __iter__(self) -> Iterator[Any]:
        if self._has_started:
            if not self.reader.last_row_consumed:
                raise RuntimeError("finish one pass over the loader before starting another")
            self.reader.reset()
        self._has_started = True
        return self._batches()

    def _batches(self) -> Iterator[Any]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reader.stop()


class DataLoader(_Loader):
    """Collates rows, mixed in a queue of `shuffling_queue_capacity`."""

    def __init__(
        self,
        reader: Any,
        batch_size: int = 1,
        collate_fn: Callable[[list[Any]], Any] = decimal_friendly_collate,
        shuffling_queue_capacity: int = 0,
    ) -> None:
        super().__init__(reader, batch_size, shuffling_queue_capacity)
        self.collate_fn = collate_fn

    def _batches(self) -> Iterator[Any]:
        rows = _mixed(self._rows(), self.shuffling_queue_capacity)
        while batch := list(itertools.islice(rows, self.batch_size)):
            yield self.collate_fn(batch)

    def _rows(self) -> Iterator[Any]:
        for item in self.reader:
            values = _for_torch(item)
            if self.reader.batched_output:
                yield from (
                    dict(zip(values, row, strict=True))
                    for row in zip(*values.values(), strict=True)
                )
            else:
                yield values


class BatchedDataLoader(_Loader):
    """Cuts batches from whole columns, which is much faster for small rows."""

    def __init__(
        self,
        reader: Any,
        batch_size: int = 1,
        transform_fn: Callable[[Any], Any] | None = None,
        shuffling_queue_capacity: int = 0,
    ) -> None:
        super().__init__(reader, batch_size, shuffling_queue_capacity)
        self.transform_fn = transform_fn or torch.as_tensor

    def _batches(self) -> Iterator[Batch]:
        capacity = self.shuffling_queue_capacity
        parts: list[Batch] = []
        held = 0
        for part in _columns(self.reader, self.transform_fn):
            parts.append(part)
            held += _length(part)
            if held < capacity + self.batch_size:
                continue
            # Half of the queue stays, to be mixed with the rows that follow.
            given = (held - capacity // 2) // self.batch_size * self.batch_size
            columns = _joined(parts, torch.randperm(held) if capacity else None)
            yield from _cut(columns, range(0, given, self.batch_size))
            parts, held = [{name: column[given:] for name, column in columns.items()}], held - given
        if held:
            columns = _joined(parts, torch.randperm(held) if capacity else None)
            yield from _cut(columns, range(0, held, self.batch_size))


class InMemBatchedDataLoader:
    """Reads up to `rows_capacity` rows once, and gives `num_epochs` of them in its one pass."""

    def __init__(
        self,
        reader: Any,
        batch_size: int = 1,
        transform_fn: Callable[[Any], Any] | None = None,
        num_epochs: int = 1,
        seed: int = 0,
        rows_capacity: int = 1024,
        shuffle: bool = False,
    ) -> None:
        self._batch_size, self._seed, self._shuffle = batch_size, seed, shuffle
        self._epochs, self._has_started = num_epochs, False
        self._parts: list[Batch] = []
        self._rows = 0
        for part in _columns(reader, transform_fn or torch.as_tensor):
            self._parts.append({name: c[: rows_capacity - self._rows] for name, c in part.items()})
            self._rows += _length(self._parts[-1])
            if self._rows == rows_capacity:
                break
        reader.stop()
        self._parts = [_joined(self._parts, None)] if self._parts else []

    def __iter__(self) -> Iterator[Batch]:
        if self._has_started:
            raise RuntimeError("the loader makes one pass, which has all of its num_epochs")
        self._has_started = True
        for epoch in range(self._epochs):
            yield from self._batches(epoch)

    def _batches(self, epoch: int) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(self._seed + epoch)
        order = (
            torch.randperm(self._rows, generator=generator)
            if self._shuffle
            else torch.arange(self._rows)
        )
        for columns in self._parts:
            for rows in order.split(self._batch_size):
                yield {name: column[rows] for name, column in columns.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def _for_torch(item: Any) -> dict[Any, Any]:
    if isinstance(item, dict):
        return {offset: _for_torch(row) for offset, row in item.items()}
    values: Batch = item._asdict()
    for name, value in values.items():
        if value is None or isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"field {name} has a null, which PyTorch cannot hold")
        if isinstance(value, np.ndarray) and value.dtype.kind in "SUO":
            raise TypeError(f"field {name} is an array of strings or objects, which PyTorch lacks")
        if isinstance(value, np.ndarray | np.bool_) and value.dtype.name in _CONVERTED:
            values[name] = value.astype(_CONVERTED[value.dtype.name])
    return values


def _mixed(rows: Iterable[Any], capacity: int) -> Iterator[Any]:
    queue: list[Any] = []
    for row in rows:
        queue.append(row)
        if len(queue) >= capacity:
            index = np.random.randint(len(queue)) if capacity > 1 else -1
            queue[index], queue[-1] = queue[-1], queue[index]
            yield queue.pop()
    yield from (queue[index] for index in np.random.permutation(len(queue)))


def _columns(reader: Any, transform: Callable[[Any], Any]) -> Iterator[Batch]:
    for item in reader:
        values = _for_torch(item).items()
        yield {n: transform(v if reader.batched_output else np.asarray(v)[None]) for n, v in values}


def _length(columns: Batch) -> int:
    return len(next(iter(columns.values())))


def _joined(parts: list[Batch], order: Any) -> Batch:
    columns = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    return columns if order is None else {name: column[order] for name, column in columns.items()}


def _cut(columns: Batch, starts: range) -> Iterator[Batch]:
    for start in starts:
        yield {name: column[start : start + starts.step] for name, column in columns.items()}
