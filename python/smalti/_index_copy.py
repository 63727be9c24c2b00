"""Replacing slices of an array by index, and the gradient of that."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smalti import _engine
from smalti._engine import InvalidInputError, UnsupportedError

Array = NDArray[Any]

# The types that the engine knows. It takes any other as bytes, or as pairs of reals.
_PLAIN = frozenset(np.dtype(code) for code in "?bhilqBHILQefd")
_COMPLEX = frozenset(np.dtype(code) for code in "FD")


def index_copy(
    old: ArrayLike,
    index: ArrayLike,
    new: ArrayLike,
    *,
    axis: int = 0,
    out: Array | None = None,
    device: str = "cpu",
) -> Array:
    """Returns `old` with slice `index[i]` along `axis` replaced by slice `i` of `new`.

    Negative indices count from the end, and of duplicates the last wins. The result goes into
    `out` if that is given; `out=old` works in place. A call that raises changes nothing.
    With `device="cuda"`, the arrays go to the GPU and the result comes back.
    """
    old = np.asarray(old)
    new = np.asarray(new, None if hasattr(new, "dtype") else old.dtype)
    result = np.empty(old.shape, old.dtype) if out is None else _dense_target(out, "out")
    if old.dtype in _PLAIN and result.dtype in _PLAIN:
        _engine.index_copy(result, old, index, new, axis, device)
    else:
        views = [_as_plain(array, old.dtype) for array in (result, old, new)]
        _engine.index_copy(views[0], views[1], index, views[2], _from_start(axis, old), device)
    return result if out is None else _written_back(result, out)


@overload
def index_copy_backward(
    grad: ArrayLike, index: ArrayLike, *, axis: int = 0, device: str = "cpu"
) -> tuple[Array, Array]: ...
@overload
def index_copy_backward(
    grad: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    out: tuple[Array | None, Array | None],
    accumulate: bool | tuple[bool, bool] = False,
    device: str = "cpu",
) -> tuple[Array | None, Array | None]: ...
def index_copy_backward(
    grad: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    out: tuple[Array | None, Array | None] | None = None,
    accumulate: bool | tuple[bool, bool] = False,
    device: str = "cpu",
) -> tuple[Array | None, Array | None]:
    """Returns the gradients of `old` and `new`, given that of the result of `index_copy`.

    A slice of `new` that a later duplicate overwrote gets zero. `out` names an array for each
    gradient, or None to skip it. `accumulate` adds to those arrays: to both, or by a pair of flags.
    """
    grad, index = np.asarray(grad), np.asarray(index)
    first = _from_start(axis, grad)
    adds_old, adds_new = accumulate if isinstance(accumulate, tuple) else (accumulate, accumulate)
    dtype = grad.dtype
    if out is None:
        if adds_old or adds_new:
            raise InvalidInputError("accumulate needs out, the arrays to add to")
        shape = list(grad.shape)
        shape[first] = index.size
        out = (np.empty(grad.shape, dtype), np.empty(shape, dtype))
        if dtype in _PLAIN:  # For a small array, the steps below would cost as much as the work.
            _engine.index_copy_backward(out[0], False, out[1], False, grad, index, first, device)
            return out
    elif not isinstance(out, tuple | list) or len(out) != 2:
        raise InvalidInputError("out must be a pair, with an array or None for each gradient")

    targets = [None if one is None else _dense_target(one, "each of out") for one in out]
    if (adds_old or adds_new) and dtype not in _PLAIN and dtype not in _COMPLEX:
        raise UnsupportedError(f"cannot accumulate gradients of {dtype}")
    of_old, of_new = [None if one is None else _as_plain(one, dtype) for one in targets]
    whole = _as_plain(grad, dtype)
    _engine.index_copy_backward(of_old, adds_old, of_new, adds_new, whole, index, first, device)
    for target, array in zip(targets, out, strict=True):
        if target is not None and array is not None:
            _written_back(target, array)
    return out[0], out[1]


def _from_start(axis: int, array: Array) -> int:
    if not -array.ndim <= axis < array.ndim:
        raise InvalidInputError(f"axis {axis} is out of range for rank {array.ndim}")
    return axis % array.ndim


def _dense_target(array: object, name: str) -> Array:
    """The array itself if the engine can write into it, and otherwise a copy."""
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        raise InvalidInputError(f"{name} must be a writable NumPy array")
    return array if array.flags.carray else array.copy()


def _written_back(target: Array, array: Array) -> Array:
    if target is not array:
        array[...] = target
    return array


def _as_plain(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array, or a view of it with one more axis for the parts of each element."""
    if array.dtype != dtype:
        raise InvalidInputError(f"the arrays must have one type, but are {dtype} and {array.dtype}")
    if dtype in _PLAIN:
        return array
    if dtype.hasobject:
        raise UnsupportedError(f"cannot copy arrays of {dtype}, which hold Python objects")
    return array[..., np.newaxis].view(array.real.dtype if dtype in _COMPLEX else np.uint8)
