"""`smalti.index_copy` as a PyTorch operator, with its gradient and its rule for `vmap`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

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


@torch.library.custom_op("smalti::index_copy", mutates_args=())
def _copy(old: Tensor, index: Tensor, new: Tensor, axis: int) -> Tensor:
    result = _index_copy.index_copy(_array(old), _array(index), _array(new), axis=axis)
    return _tensor(result, old.dtype)


@torch.library.custom_op("smalti::index_copy_backward", mutates_args=())
def _pick(grad: Tensor, index: Tensor, axis: int) -> Tensor:
    """The gradient of `new`: the indexed slices, with zeros for those that are named again."""
    whole = _array(grad)
    picked = np.empty(_picked_shape(grad, index, axis), whole.dtype)
    _index_copy.index_copy_backward(whole, _array(index), axis=axis, out=(None, picked))
    return _tensor(picked, grad.dtype)


def _picked_shape(grad: Tensor, index: Tensor, axis: int) -> list[int]:
    shape = list(grad.shape)
    shape[axis] = index.numel()
    return shape


_copy.register_fake(lambda old, index, new, axis: old.new_empty(old.shape))
_pick.register_fake(lambda grad, index, axis: grad.new_empty(_picked_shape(grad, index, axis)))


def _over_a_batch(operator: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, int]]:
    def rule(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Tensor, int]:
        *tensors, axis = arguments
        batches = [
            one.expand(info.batch_size, *one.shape) if at is None else one.movedim(at, 0)
            for one, at in zip(tensors, axes, strict=False)
        ]
        if axes[1] is not None:  # Each has its own index.
            return torch.stack([operator(*one, axis) for one in zip(*batches, strict=True)]), 0
        return operator(batches[0], tensors[1], *batches[2:], axis + (axis >= 0)), 0

    return rule


class _Differentiable(torch.autograd.Function):
    """`torch.func` takes a gradient only in this form, not the one that an operator registers."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])
        ctx.axis, ctx.shape = inputs[-1], inputs[0].shape


class _Copy(_Differentiable):
    @staticmethod
    def forward(old: Tensor, index: Tensor, new: Tensor, axis: int) -> Tensor:
        return _copy(old, index, new, axis)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (index,), needs = ctx.saved_tensors, ctx.needs_input_grad
        zeros = grad.new_zeros(()).expand(_picked_shape(grad, index, ctx.axis))
        of_old = _Copy.apply(grad, index, zeros, ctx.axis) if needs[0] else None
        return of_old, None, _Pick.apply(grad, index, ctx.axis) if needs[2] else None, None


class _Pick(_Differentiable):
    @staticmethod
    def forward(grad: Tensor, index: Tensor, axis: int) -> Tensor:
        return _pick(grad, index, axis)

    @staticmethod
    def backward(ctx: Any, picked: Tensor) -> tuple[Tensor | None, ...]:
        zeros = picked.new_zeros(ctx.shape)
        return _Copy.apply(zeros, ctx.saved_tensors[0], picked, ctx.axis), None, None


for _operator, _function in [(_copy, _Copy), (_pick, _Pick)]:
    _operator.register_autograd(_function.backward, setup_context=_function.setup_context)
    _operator.register_vmap(_over_a_batch(_operator))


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
    return _Copy.apply(old, index, new, axis)
