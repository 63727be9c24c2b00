"""Mixing several readers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np


class WeightedSamplingReader:
    """Takes each item from a reader that NumPy's global generator picks, and ends when the one
    picked has ended."""

    def __init__(self, readers: Sequence[Any], probabilities: Sequence[float]) -> None:
        if len(readers) < 2 or len(readers) != len(probabilities):
            raise ValueError("expected two or more readers, and a probability for each")
        if min(probabilities) < 0 or not sum(probabilities) > 0:
            raise ValueError(f"the weights {probabilities} are no probabilities")
        first = readers[0]
        self.batched_output, self.ngram, self.schema = (
            first.batched_output,
            first.ngram,
            first.schema,
        )
        kind = (self.batched_output, self.ngram, set(self.schema.fields))
        if any((one.batched_output, one.ngram, set(one.schema.fields)) != kind for one in readers):
            raise ValueError("the readers must have the same fields, ngram and batched_output")
        self._readers = readers
        self._ends = np.cumsum(probabilities) / np.sum(probabilities)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        index = np.searchsorted(self._ends[:-1], np.random.random(), "right")
        return next(self._readers[int(index)])

    def next(self) -> Any:
        return next(self)

    @property
    def last_row_consumed(self) -> bool:
        return any(reader.last_row_consumed for reader in self._readers)

    def reset(self) -> None:
        """Starts again those that have ended."""
        for reader in self._readers:
            if reader.last_row_consumed:
                reader.reset()

    def stop(self) -> None:
        for reader in self._readers:
            reader.stop()

    def join(self) -> None:
        for reader in self._readers:
            reader.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
