"""The result of `Model.submit`."""

import atexit
import concurrent.futures
import os
import threading
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from smalti import _engine


class Timing(NamedTuple):
    """Where the time of a submitted run went, in seconds."""

    queued: float
    compute: float
    transfer: float


class Future(concurrent.futures.Future[dict[str, NDArray[Any]]]):
    """A run on Smalti's pool. Callbacks run there too, so they should be brief."""

    timing: Timing | None = None
    """Set once the run is done."""

    def __init__(self, model: _engine.Model, inputs: dict[str, ArrayLike]) -> None:
        super().__init__()
        self._model = model
        self._native: _engine.Future | None = None
        _unfinished.add(self)
        if _exiting and threading.current_thread() not in _may_submit:
            _unfinished.discard(self)
            return  # It stays pending, as any answer could make its callbacks submit another.
        try:
            self._native = model.submit(inputs, self._finish)
        except BaseException:
            _unfinished.discard(self)
            raise
        if _exiting:  # From a later exit handler, which nothing would wait for.
            concurrent.futures.wait([self])
            _engine.wait_for_tasks(1.0)

    def cancel(self) -> bool:
        """Withdraws the run, unless it has started."""
        return super().cancel() if self._native is None else self._native.cancel()

    def running(self) -> bool:
        return self._native is not None and self._native.running()

    def _finish(self, native: _engine.Future) -> None:
        self.timing = Timing(*native.timing())
        try:
            outputs = self._model.result(native)
        except Exception as error:
            self.set_exception(error)
        else:
            if outputs is not None:
                self.set_result(outputs)
            else:
                super().cancel()
                self.set_running_or_notify_cancel()
        finally:
            _unfinished.discard(self)


_unfinished: set[Future] = set()
_exiting = False
_may_submit: set[threading.Thread] = set()


def _fail_inherited() -> None:
    """The runs go on in the parent, and so do their callbacks."""
    for future in _unfinished:
        concurrent.futures.Future.__init__(future)
        future._native = None
        future.set_exception(
            _engine.InvalidInputError("a submitted run cannot be carried across fork")
        )
    _unfinished.clear()


os.register_at_fork(after_in_child=_fail_inherited)


@atexit.register
def _drain() -> None:
    """A run that ends calls into Python, so none may end after the interpreter has."""
    global _exiting
    _exiting = True
    concurrent.futures.wait([future for future in list(_unfinished) if not future.cancel()])
    _engine.wait_for_tasks(1.0)  # the last worker has still to leave `_finish`
    _may_submit.add(threading.current_thread())
