"""A dataset for PyTorch's training loops."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

import numpy as np
import torch

from smalti import _data as data
from smalti._arrays import nanoseconds
from smalti._dataset import Dataset, open_dataset
from smalti._engine import InvalidInputError
from smalti._paths import Location
from smalti._reading import Item, Reader, Reading, ReadOptions, natural
from smalti.torch._passes import Ledger, Pass, Passes
from smalti.torch._ranks import Ranks


class IterableDataset(torch.utils.data.IterableDataset):
    """Rows, or batches if `batch_size` is given, as dicts of tensors that share Smalti's memory.

    Iterate over it directly: it decodes in parallel by itself. Each pass is the next epoch. Under
    `torch.distributed` each rank gets a shard, and all get equally many rows. The workers of a
    `DataLoader` take batches in turn, so the order is the same for any number of them, and they
    divide the CPUs and the memory budget.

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
        state = options.pop("state", None)
        self._options = options
        checked = self.dataset._reading(batch_size, drop_last, options).options
        self._epochs_in_a_pass = options.get("epochs") or 1
        self._passes = Passes(Ledger(Pass(checked.epoch)), self._epochs_in_a_pass)
        seed = checked.seed if checked.shuffle else None
        self._ranks = Ranks(str(self.dataset._name_digest()), options.get("shard"), seed)
        len(self)  # Bad options are refused now.
        self._reader: Reader | None = None
        # torchdata's StatefulDataLoader gives each worker a state of its own.
        self._workers_state: Mapping[str, Any] | None = None
        if state is not None:
            self.load_state_dict(state)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order, and the random crops, of the next pass."""
        self._ranks.shard()
        self._passes.choose(natural("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass stands. It must have been made in this process."""
        is_worker = torch.utils.data.get_worker_info() is not None
        with self._passes.ledger() as ledger:
            coming, latest = ledger.next, ledger.latest
        if (state := self._workers_state or coming.state) is not None:
            return dict(state)
        if latest and latest.loader and not is_worker:
            raise InvalidInputError(
                "only the DataLoader's workers know where they stand; iterate without workers, as "
                "Smalti decodes in parallel by itself, or use torchdata's StatefulDataLoader"
            )
        if self._reader is not None and (latest or is_worker):
            return self._reader.state_dict()
        with Reader(self._reading(coming.epoch)) as reader:
            return reader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there, unless `set_epoch` chooses another epoch."""
        epoch = natural("epoch", state.get("epoch", -1))
        first = epoch - (epoch - self._options.get("epoch", 0)) % self._epochs_in_a_pass
        if torch.utils.data.get_worker_info() is None:
            self._passes.choose(first, dict(state))
        else:
            self._workers_state = state
            self._passes.choose(first)

    def __len__(self) -> int:
        """The items in one epoch of this rank's, if no row is skipped."""
        reading = self._reading(0)
        reading.options.epochs = 1
        return reading.count() or 0

    def __iter__(self) -> Iterator[Item]:
        worker = torch.utils.data.get_worker_info()
        this, is_chosen = self._passes.begin()
        state, self._workers_state = self._workers_state or this.state, None
        place = (worker.id, worker.num_workers) if worker else (0, 1)
        self._reader = Reader(self._reading(this.epoch, place, state))
        return self._as_tensors(self._reader, this.epoch, is_chosen)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reader": None}

    def _reading(
        self, epoch: int, worker: tuple[int, int] = (0, 1), state: Mapping[str, Any] | None = None
    ) -> Reading:
        options = self._options.copy()
        options["state"] = state
        options["epoch"], options["shard"] = epoch, self._ranks.shard()
        options.setdefault("equal_shards", "repeat")
        cpus = options.get("threads") or data.pool_size() // int(
            os.environ.get("LOCAL_WORLD_SIZE", 1)
        )
        options["threads"] = max(cpus // worker[1], 1)
        budget = options.get("memory_budget")
        budget = data.default_memory_budget(cpus) if budget is None else budget
        options["memory_budget"] = -(-budget // worker[1])
        reading = self.dataset._reading(self.batch_size, self.drop_last, options)
        reading.options.worker, reading.options.workers = worker
        return reading

    def _as_tensors(self, reader: Reader, epoch: int, is_chosen: bool) -> Iterator[Item]:
        self._ranks.note_reading()
        # A loop may take just as many items as there are, and never ask for one more.
        last = 0 if self._options.get("epochs", 1) is None else len(reader)
        with reader:
            for count, item in enumerate(reader, 1):
                if count == last:
                    self._passes.finish(epoch)
                yield {name: _converted(name, value) for name, value in item.items()}
        self._passes.finish(epoch)
        self._ranks.check_pass(None if is_chosen else epoch)


def _converted(name: str, value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        raise InvalidInputError(
            f'column "{name}" has a null, which a tensor cannot hold; leave out the column, or its '
            f'nulls with filters=[("{name}", "not in", [None])]'
        )
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        value = nanoseconds(name, value)
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "biuf":
        return torch.from_numpy(value)
    return [_converted(name, one) for one in value] if value.dtype == object else value.tolist()
