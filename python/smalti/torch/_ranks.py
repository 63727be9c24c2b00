"""Checks that the ranks of torch.distributed read a dataset between them, each row once."""

import collections
import datetime
import os
import traceback
import weakref
from typing import Any

import torch

from smalti._engine import InvalidInputError

_PATIENCE = datetime.timedelta(seconds=30)
_WAYS_OUT = (
    "pass shard=(0, 1) if the batches are dealt to the ranks afterwards, or else "
    "shard=(rank, world_size)"
)
_made: collections.Counter[str] = collections.Counter()
_living: weakref.WeakSet["Ranks"] = weakref.WeakSet()


class Ranks:
    """They confer through the group's store, since a collective would hang where only some of them
    read. A DataLoader's workers may not use it, and learn what their parent found."""

    def __init__(self, dataset: str, shard: tuple[int, int] | None, seed: int | None) -> None:
        """`seed` is None if the rows are not shuffled."""
        name = f"smalti/{dataset}/{shard[1] if shard else 'all'}/{seed is None}"
        _made[name] += 1
        self._name, self._given, self._seed = f"{name}/{_made[name]}", shard, seed
        self._place = (0, 1)
        self._conflict: str | None = None
        self._passes = 0
        _living.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.join()  # A spawned worker is in no process group.
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _living.add(self)

    def join(self) -> None:
        if _store() is not None:
            place = (torch.distributed.get_rank(), torch.distributed.get_world_size())
            if place != self._place:
                self._place = place
                self._agree("seed", self._seed, "give them all the same seed")

    def shard(self) -> tuple[int, int]:
        self.join()
        if self._conflict:
            raise InvalidInputError(self._conflict)
        if self._given is None and self._place[1] > 1 and _is_under_accelerate():
            raise InvalidInputError(
                "Accelerate deals the batches to the ranks itself, so most rows would never be "
                "read; pass shard=(0, 1)"
            )
        return self._given or self._place

    def note_reading(self) -> None:
        if self._place[0] > 0 and (store := _store()) is not None:
            store.set(f"{self._name}/read", "")

    def check_pass(self, counted_epoch: int | None) -> None:
        """At the end of one. The epoch is None if the caller chose it."""
        if self._place[1] == 1 or (store := _store()) is None:
            return
        if counted_epoch is not None:
            self._passes += 1
            self._agree(f"epoch in pass {self._passes}", counted_epoch, "call set_epoch on all")
        self._agree("seed", self._seed, "give them all the same seed")
        self.shard()
        if self._given is None and self._place[0] == 0:
            try:
                store.wait([f"{self._name}/read"], _PATIENCE)
            except RuntimeError:
                raise InvalidInputError(
                    f"rank 0 has read its shard, but no other rank reads theirs; {_WAYS_OUT}"
                ) from None

    def _agree(self, what: str, value: int | None, way_out: str) -> None:
        if self._seed is None or (self._given or self._place)[1] != self._place[1]:
            return
        store, conflict = _store(), f"{self._name}/conflict"
        if (first := int(store.compare_set(f"{self._name}/{what}", "", str(value)))) != value:
            store.set(
                conflict,
                f"the ranks differ in the {what}, {first} and {value}, so their shards overlap and "
                f"rows are left out; {way_out}",
            )
        if store.check([conflict]):
            self._conflict = store.get(conflict).decode()


def _store() -> Any:
    is_rank = torch.distributed.is_available() and torch.distributed.is_initialized()
    if is_rank and torch.utils.data.get_worker_info() is None:
        return torch.distributed.distributed_c10d._get_default_store()
    return None


def _is_under_accelerate() -> bool:
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "accelerate.data_loader" in callers


def _join_all() -> None:
    for ranks in list(_living):
        ranks.join()


os.register_at_fork(before=_join_all)
