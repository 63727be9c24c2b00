"""Which rows a reader gives, and in what order."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smalti.compat.petastorm._store import Piece

# Rows are planned in stretches that double up to this, so that the first comes soon.
_LONGEST_STRETCH = 1 << 20


@dataclass
class Epochs:
    groups: Sequence[Any]
    seed: int | None
    shuffle_rows: bool
    shuffle_row_groups: bool
    drop_partitions: int
    shard: tuple[int, int]
    shard_seed: int
    # The length of an NGram. Its windows lie inside row groups, so those are not cut for shards.
    window: int | None

    def __post_init__(self) -> None:
        self._epochs = itertools.count()

    def next_epoch(self) -> Iterator[Piece]:
        epoch = next(self._epochs)
        random = np.random.default_rng(
            None if self.seed is None else [self.seed % 2**64, epoch, *self.shard]
        )
        parts = [part for rows in self._share(epoch) for part in self._cut(rows)]
        if self.shuffle_row_groups:
            parts = [parts[index] for index in random.permutation(len(parts))]
        for rows in parts:
            piece = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
            yield random.permutation(piece) if self.shuffle_rows else piece

    def _share(self, epoch: int) -> Sequence[Any]:
        """All shards work this out alike."""
        index, count = self.shard
        groups = self.groups
        if self.shuffle_row_groups and count > 1:
            order = np.random.default_rng([self.shard_seed % 2**64, epoch]).permutation(len(groups))
            groups = [groups[number] for number in order]
        if self.window is not None:
            return groups[index::count]
        starts = [0, *itertools.accumulate(map(len, groups))]
        first, end = starts[-1] * index // count, starts[-1] * (index + 1) // count
        parts = (
            rows[max(first - at, 0) : max(end - at, 0)]
            for rows, at in zip(groups, starts, strict=False)
        )
        return [part for part in parts if len(part)]

    def _cut(self, rows: Any) -> list[Any]:
        count = min(self.drop_partitions, len(rows))
        ends = [-(-len(rows) * index // count) for index in range(count + 1)]
        overlap = (self.window or 1) - 1
        return [rows[start : end + overlap] for start, end in itertools.pairwise(ends)]


def stretches(pieces: Iterator[Piece], first_rows: int) -> Iterator[list[Piece]]:
    stretch: list[Piece] = []
    rows, wanted = 0, first_rows
    for piece in pieces:
        stretch.append(piece)
        rows += len(piece)
        if rows >= wanted:
            yield stretch
            stretch, rows, wanted = [], 0, min(2 * rows, _LONGEST_STRETCH)
    if stretch:
        yield stretch
