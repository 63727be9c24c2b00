"""MXNet's predict API through ctypes, so that the same calls drive its library and Smalti's."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_float, c_int, c_uint32, c_void_p
from pathlib import Path
from typing import Any, Self

import numpy as np

from bench.harness import Array

Shapes = Mapping[str, Sequence[int]]

# In the order of MXNet's numbers for them.
DTYPES = [np.dtype(code) for code in ("f4", "f8", "f2", "u1", "i4", "i1", "i8", "?")]
_MONITOR = ctypes.CFUNCTYPE(None, c_char_p, c_void_p, c_void_p)


class CallError(Exception):
    """A call returned -1."""


class Library:
    """Calls a C function by its name, and raises if it fails."""

    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))
        self._library.MXGetLastError.restype = c_char_p

    def __call__(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, function)(*arguments) != 0:
            raise CallError(self._library.MXGetLastError().decode(errors="replace"))

    def read_list(self, contents: bytes) -> list[tuple[str, Array]]:
        handle, length = c_void_p(), c_uint32()
        self("MXNDListCreate", contents, len(contents), byref(handle), byref(length))
        arrays = [self.list_item(handle, index) for index in range(length.value)]
        self("MXNDListFree", handle)
        return arrays

    def list_item(self, handle: c_void_p, index: int) -> tuple[str, Array]:
        key, data, dims, rank = c_char_p(), POINTER(c_float)(), POINTER(c_uint32)(), c_uint32()
        self("MXNDListGet", handle, index, *map(byref, (key, data, dims, rank)))
        array = np.empty(dims[: rank.value], np.float32)
        ctypes.memmove(array.ctypes.data, data, array.nbytes)
        return (key.value or b"").decode(), array


@functools.cache
def smalti_library() -> Library:
    import smalti

    return Library(Path(smalti.get_library_dir()) / "libmxnet_predict.so")


def _array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def _keys(names: Sequence[str]) -> tuple[int, Any]:
    return len(names), _array(c_char_p, [name.encode() for name in names])


def _shapes(shapes: Shapes) -> tuple[Any, ...]:
    starts = [0, *itertools.accumulate(map(len, shapes.values()))]
    dims = [size for shape in shapes.values() for size in shape]
    return *_keys(list(shapes)), _array(c_uint32, starts), _array(c_uint32, dims)


class Predictor:
    def __init__(self, call: Library, handle: c_void_p) -> None:
        self.call, self.handle = call, handle

    @classmethod
    def create(
        cls,
        call: Library,
        symbol: bytes,
        params: bytes,
        shapes: Shapes,
        *,
        outputs: Sequence[str] = (),
        dtypes: Mapping[str, np.dtype[Any]] | None = None,
        device: int = 1,
        device_id: int = 0,
    ) -> Self:
        handle = c_void_p()
        common = (symbol, params, len(params), device, device_id, *_shapes(shapes))
        if outputs:
            call("MXPredCreatePartialOut", *common, *_keys(outputs), byref(handle))
        elif dtypes:
            codes = _array(c_int, [DTYPES.index(dtype) for dtype in dtypes.values()])
            call("MXPredCreateEx", *common, *_keys(list(dtypes)), codes, byref(handle))
        else:
            call("MXPredCreate", *common, byref(handle))
        return cls(call, handle)

    @classmethod
    def create_many(
        cls, call: Library, symbol: bytes, params: bytes, shapes: Shapes, count: int
    ) -> list[Self]:
        handles = (c_void_p * count)()
        common = (symbol, params, len(params), 1, 0, *_shapes(shapes))
        call("MXPredCreateMultiThread", *common, count, handles)
        return [cls(call, c_void_p(handle)) for handle in handles]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def free(self) -> None:
        self.call("MXPredFree", self.handle)

    def reshape(self, shapes: Shapes) -> Self:
        handle = c_void_p()
        self.call("MXPredReshape", *_shapes(shapes), self.handle, byref(handle))
        return type(self)(self.call, handle)

    def set_input(self, name: str, array: Array) -> None:
        dense = np.ascontiguousarray(array)
        data = c_void_p(dense.ctypes.data)
        self.call("MXPredSetInput", self.handle, name.encode(), data, dense.size)

    def forward(self) -> None:
        self.call("MXPredForward", self.handle)

    def output_shapes(self) -> list[tuple[int, ...]]:
        """Counts the outputs in the only way that there is: by asking for one too many."""
        shapes: list[tuple[int, ...]] = []
        dims, rank = POINTER(c_uint32)(), c_uint32()
        while True:
            try:
                self.call(
                    "MXPredGetOutputShape", self.handle, len(shapes), *map(byref, (dims, rank))
                )
            except CallError:
                return shapes
            shapes.append(tuple(dims[: rank.value]))

    def output_dtype(self, index: int) -> np.dtype[Any]:
        # MXNet stores the code at [index] and Smalti at [0].
        codes = (c_int * (index + 1))()
        self.call("MXPredGetOutputType", self.handle, index, codes)
        return DTYPES[int(max(codes))]

    @functools.cached_property
    def _output_kinds(self) -> list[tuple[tuple[int, ...], np.dtype[Any]]]:
        return [(shape, self.output_dtype(i)) for i, shape in enumerate(self.output_shapes())]

    def outputs(self) -> list[Array]:
        arrays = [np.empty(shape, dtype) for shape, dtype in self._output_kinds]
        for index, array in enumerate(arrays):
            data = c_void_p(array.ctypes.data)
            self.call("MXPredGetOutput", self.handle, index, data, array.size)
        return arrays

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        for name, array in inputs.items():
            self.set_input(name, array)
        self.forward()
        return self.outputs()

    def monitor(self, callback: Callable[[str, c_void_p], object], *, everything: bool) -> None:
        self._monitor = _MONITOR(lambda name, array, _: callback(name.decode(), c_void_p(array)))
        self.call("MXPredSetMonitorCallback", self.handle, self._monitor, None, c_bool(everything))


def run_once(
    call: Library,
    symbol: bytes,
    params: bytes,
    inputs: Mapping[str, Array],
    outputs: Sequence[str] = (),
) -> list[Array]:
    shapes = {name: array.shape for name, array in inputs.items()}
    dtypes = {name: array.dtype for name, array in inputs.items() if array.dtype != np.float32}
    with Predictor.create(
        call, symbol, params, shapes, outputs=outputs, dtypes=dtypes
    ) as predictor:
        return predictor.run(inputs)
