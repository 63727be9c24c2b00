"""Which epoch each pass over a dataset reads."""

import contextlib
import dataclasses
import fcntl
import multiprocessing.context
import multiprocessing.reduction
import os
import pickle
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_MOST_WAITING = 16


@dataclasses.dataclass
class Pass:
    epoch: int
    state: Mapping[str, Any] | None = None
    # Tells apart the workers of two DataLoaders.
    loader: tuple[int, int] | None = None
    joined: set[int] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class Ledger:
    next: Pass
    # An epoch that was asked for outlasts a pass that is given up, such as a look at one batch.
    is_held: bool = False
    latest: Pass | None = None
    # Those that some of their workers have yet to join.
    waiting: list[Pass] = dataclasses.field(default_factory=list)


class Passes:
    """A DataLoader's workers each hold a copy of the dataset, and tell their parent nothing. So the
    count is kept in a nameless file that they inherit. Ranks may inherit it too, and each has a
    ledger of its own there."""

    def __init__(self, first: Ledger, step: int, inherited: Any = None) -> None:
        self._first, self._step = first, step
        self._file = inherited.detach() if inherited else os.memfd_create("smalti-passes")
        weakref.finalize(self, os.close, self._file)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        is_for_child = multiprocessing.context.get_spawning_popen() is not None
        file = multiprocessing.reduction.DupFd(self._file) if is_for_child else None
        with self.ledger() as ledger:
            return Passes, (ledger, self._step, file)

    @contextlib.contextmanager
    def ledger(self) -> Iterator[Ledger]:
        parent = multiprocessing.parent_process() if torch.utils.data.get_worker_info() else None
        owner = parent.pid if parent else os.getpid()
        with self._lock:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                saved = os.pread(self._file, os.fstat(self._file).st_size, 0)
                ledgers = pickle.loads(saved or pickle.dumps({None: self._first}))
                if owner not in ledgers:  # A new process goes on from where the first one is.
                    ledgers[owner] = pickle.loads(pickle.dumps(next(iter(ledgers.values()))))
                    ledgers.pop(None, None)
                yield ledgers[owner]
                os.pwrite(self._file, pickle.dumps(ledgers), 0)
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)

    def choose(self, epoch: int, state: Mapping[str, Any] | None = None) -> None:
        with self.ledger() as ledger:
            if state is not None or epoch != ledger.next.epoch:
                ledger.next = Pass(epoch, state)
            ledger.is_held, ledger.latest, ledger.waiting = state is None, None, []

    def begin(self) -> tuple[Pass, bool]:
        """Returns the pass, and whether its epoch was asked for."""
        worker = torch.utils.data.get_worker_info()
        loader = (worker.seed - worker.id, worker.num_workers) if worker else None
        me, count = (worker.id, worker.num_workers) if worker else (0, 1)
        with self.ledger() as ledger:
            begun = (p for p in ledger.waiting if p.loader == loader and me not in p.joined)
            if (this := next(begun, None)) is None:
                ledger.latest = this = ledger.next
                this.loader = loader
                ledger.next = Pass(this.epoch + (0 if ledger.is_held else self._step))
                ledger.waiting = [*ledger.waiting[-_MOST_WAITING:], this]
            this.joined.add(me)
            if len(this.joined) == count:
                ledger.waiting.remove(this)
            return this, ledger.is_held

    def finish(self, epoch: int) -> None:
        with self.ledger() as ledger:
            if ledger.is_held and ledger.latest and ledger.next.epoch == epoch:
                ledger.is_held, ledger.next = False, Pass(epoch + self._step)
