"""A dataset for PyTorch's training loops."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

import numpy as np
import torch

from smalti._dataset import Dataset, Location, open_dataset
from smalti._engine import InvalidInputError
from smalti._native import data
from smalti._reading import Item, Plan, Reader, ReadOptions, natural

_DEFAULT_MEMORY_BUDGET = 512 << 20


class IterableDataset(torch.utils.data.IterableDataset):
    """Rows, or batches if `batch_size` is given, as dicts of tensors that share Smalti's memory.

    Iterate over it directly: it decodes in parallel by itself. Under `torch.distributed` each rank
    gets a shard, and all get equally many rows. The workers of a `DataLoader` take batches in turn,
    so the order is the same for any number of them, and they divide the CPUs and the memory budget.

    The options are those of `smalti.Reader`.
    """

    def __init__(
        self,
        dataset: Dataset | Location | Iterable[Location],
        batch_size: int | None = None,
        *,
        drop_last: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        whole = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
        self.dataset = whole.filter(options.pop("filters", None) or [])
        self.batch_size, self.drop_last = batch_size, drop_last
        self._state = options.pop("state", None)
        self._options = options
        self._ranks = (0, 1)
        # In shared memory, so that workers which outlive an epoch see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self._reader: Reader | None = None
        self.set_epoch(options.get("epoch", 0))
        self._plan()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order, and the random crops, of the iterations that follow."""
        self._epoch.fill_(natural("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """Where this process's latest iteration stands."""
        if self._state is not None:
            return dict(self._state)
        if self._reader is not None:
            return self._reader.state_dict()
        with Reader(self._plan()) as reader:
            return reader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration of the state's epoch go on from there."""
        self._state = state
        self.set_epoch(state["epoch"])

    def __len__(self) -> int:
        """The items in one epoch of this rank's, if no row is skipped."""
        return self._plan().count()

    def __iter__(self) -> Iterator[Item]:
        worker = torch.utils.data.get_worker_info()
        plan = self._plan((worker.id, worker.num_workers) if worker else (0, 1))
        state, self._state = self._state, None
        if state is not None and state["epoch"] == plan.first_epoch:
            plan.options["state"] = state
        self._reader = Reader(plan)
        return _as_tensors(self._reader)

    def __getstate__(self) -> dict[str, Any]:
        self._note_ranks()  # A spawned worker is in no process group.
        return vars(self) | {"_reader": None}

    def _note_ranks(self) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._ranks = (torch.distributed.get_rank(), torch.distributed.get_world_size())

    def _plan(self, worker: tuple[int, int] = (0, 1)) -> Plan:
        self._note_ranks()
        options = self._options.copy()
        options["epoch"] = int(self._epoch)
        options.setdefault("shard", self._ranks)
        options.setdefault("equal_shards", "repeat")
        cpus = options.get("threads") or data.pool_size() // int(
            os.environ.get("LOCAL_WORLD_SIZE", 1)
        )
        options["threads"] = max(cpus // worker[1], 1)
        budget = options.get("memory_budget")
        options["memory_budget"] = -(
            -(_DEFAULT_MEMORY_BUDGET if budget is None else budget) // worker[1]
        )
        return Plan(self.dataset, self.batch_size, self.drop_last, worker, **options)


def _as_tensors(reader: Reader) -> Iterator[Item]:
    with reader:
        for item in reader:
            yield {name: _converted(name, value) for name, value in item.items()}


def _converted(name: str, value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        raise InvalidInputError(
            f'column "{name}" has a null, which a tensor cannot hold; leave out the column, or its '
            f'nulls with filters=[("{name}", "not in", [None])]'
        )
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        value = value.astype(f"{value.dtype.kind}8[ns]").astype(np.int64)
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "biuf":
        return torch.from_numpy(value)
    return [_converted(name, one) for one in value] if value.dtype == object else value.tolist()
