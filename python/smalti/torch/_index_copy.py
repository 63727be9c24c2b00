"""`smalti.index_copy` as an autograd function."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from smalti import _index_copy
from smalti._engine import InvalidInputError, UnsupportedError

_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _array(tensor: torch.Tensor) -> NDArray[Any]:
    if not tensor.is_cpu:
        raise UnsupportedError(f"index_copy takes tensors on the CPU, but got {tensor.device}")
    tensor = tensor.detach()
    if tensor.is_floating_point() and tensor.itemsize < 4:  # NumPy lacks most of these.
        tensor = tensor.view(_INTEGER_OF_SIZE[tensor.itemsize])
    array: NDArray[Any] = tensor.numpy(force=True)
    return array


def _tensor(array: NDArray[Any], dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor if tensor.dtype == dtype else tensor.view(dtype).detach()


class _IndexCopy(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, old: torch.Tensor, index: torch.Tensor, new: torch.Tensor, axis: int
    ) -> torch.Tensor:
        context.save_for_backward(index)
        context.axis, context.shapes = axis, (old.shape, new.shape)
        result = _index_copy.index_copy(_array(old), _array(index), _array(new), axis=axis)
        return _tensor(result, old.dtype)

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        needs = context.needs_input_grad[::2]
        of_old, of_new = _Gradients.apply(
            grad, *context.saved_tensors, context.axis, context.shapes, needs
        )
        return of_old, None, of_new, None


class _Gradients(torch.autograd.Function):
    """The transpose of index_copy, so that each is the other's gradient."""

    @staticmethod
    def forward(
        context: Any,
        grad: torch.Tensor,
        index: torch.Tensor,
        axis: int,
        shapes: tuple[torch.Size, torch.Size],
        needs: tuple[bool, bool],
    ) -> tuple[torch.Tensor | None, ...]:
        context.save_for_backward(index)
        context.axis, context.shapes, context.dtype = axis, shapes, grad.dtype
        whole = _array(grad)
        # NumPy's large arrays get huge pages, which makes them much cheaper to fill.
        out = (
            np.empty(shapes[0], whole.dtype) if needs[0] else None,
            np.empty(shapes[1], whole.dtype) if needs[1] else None,
        )
        _index_copy.index_copy_backward(whole, _array(index), axis=axis, out=out)
        return tuple(None if one is None else _tensor(one, grad.dtype) for one in out)

    @staticmethod
    def backward(context: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        old, new = (
            torch.zeros(shape, dtype=context.dtype) if grad is None else grad
            for grad, shape in zip(grads, context.shapes, strict=True)
        )
        (index,) = context.saved_tensors
        return _IndexCopy.apply(old, index, new, context.axis), None, None, None, None


def index_copy(
    old: torch.Tensor, index: torch.Tensor, new: torch.Tensor, *, axis: int = 0
) -> torch.Tensor:
    """`old` with slice `index[i]` along `axis` replaced by slice `i` of `new`, on the CPU.

    Unlike `torch.index_copy`, it takes negative indices, and of duplicates the last wins and alone
    gets the gradient.
    """
    if new.dtype != old.dtype:
        raise InvalidInputError(f"old is {old.dtype}, but new is {new.dtype}")
    if index.is_floating_point() and index.numel() > 0:
        raise InvalidInputError(f"the index must be a vector of integers, but is {index.dtype}")
    return _IndexCopy.apply(old, index, new, axis)
