"""OrtValue and IOBinding, over NumPy arrays."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from smalti._engine import InvalidInputError, UnsupportedError

# ONNX's numbers for element types, which may stand for NumPy's.
_BY_NUMBER = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}


def type_name(dtype: np.dtype[Any]) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _BY_NUMBER:
        raise UnsupportedError(f"the element type {element_type} is not supported")
    return np.dtype(_BY_NUMBER[element_type])


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UnsupportedError(f'the device "{device_type}" is not supported; only "cpu" is')


def _array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise InvalidInputError("the buffer's address is null")
    memory = memoryview((ctypes.c_byte * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtDevice:
    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        _require_cpu(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0


class OrtValue:
    """A tensor that shares its memory with a NumPy array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return f"tensor({type_name(self._array.dtype)})"

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        if (np_arr.dtype, np_arr.shape) != (self._array.dtype, self._array.shape):
            raise InvalidInputError(
                f"the buffer is {self._array.dtype}{self.shape()}, "
                f"but the value is {np_arr.dtype}{list(np_arr.shape)}"
            )
        self._array[...] = np_arr


class IOBinding:
    """Where a session's inputs lie and its outputs go. It keeps bound arrays alive."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, OrtValue] = {}
        # None where each run allocates the output.
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise InvalidInputError("a buffer needs its element_type and shape")
        else:
            self._targets[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Nothing is ever in flight."""

    def synchronize_outputs(self) -> None:
        """Nothing is ever in flight."""

    def _deliver(self, arrays: list[NDArray[Any]]) -> None:
        self._results = {}
        for (name, target), array in zip(self._targets.items(), arrays, strict=True):
            if target is not None:
                target.update_inplace(array)
            self._results[name] = target or OrtValue(array)
