"""InferenceSession, over a Smalti model."""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smalti._engine import Error, InvalidInputError
from smalti._model import ValueInfo, load
from smalti.compat.onnxruntime import _errors
from smalti.compat.onnxruntime._options import RunOptions, SessionOptions
from smalti.compat.onnxruntime._profiler import Profiler
from smalti.compat.onnxruntime._values import IOBinding, OrtValue, type_name

CPU = "CPUExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(value: ValueInfo) -> NodeArg:
    tensor = f"tensor({type_name(value.dtype)})"
    if value.is_sequence:
        return NodeArg(value.name, f"seq({tensor})", [])
    return NodeArg(value.name, tensor, list(value.shape or ()))


def _check_providers(providers: Sequence[Provider] | None) -> None:
    names = [given if isinstance(given, str) else given[0] for given in providers or [CPU]]
    if names[0] != CPU:
        warnings.warn(f"Smalti has no {names[0]}, so it uses {CPU}", stacklevel=3)


def _check_not_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise _errors.Fail("the run was ended, as its options have terminate set")


def _as_input(given: Any, declared: ValueInfo | None) -> Any:
    if isinstance(given, OrtValue):
        return given.numpy()
    # A plain list takes the type that the model wants.
    if isinstance(given, list) and declared and not declared.is_sequence:
        return np.array(given, declared.dtype)
    return given


class InferenceSession:
    """Any number of threads may run one session at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        _check_providers(providers)
        self._options = options = sess_options or SessionOptions()
        profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        self._profiler = profiler
        self._profiling_start = profiler.start_time_ns if profiler else 0
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        try:
            threads = max(options.intra_op_num_threads, 0)
            self._model = load(path_or_bytes, threads=threads, op_threads=options.op_threads)
        except Error as error:
            raise _errors.translated(error, _errors.AT_LOAD) from None
        if profiler:
            source = "array" if isinstance(path_or_bytes, bytes) else "uri"
            profiler.record(f"model_loading_{source}", 0)
        start = profiler.now() if profiler else 0
        self._inputs = {value.name: value for value in self._model.inputs}
        self._outputs = [value.name for value in self._model.outputs]
        if options.optimized_model_filepath:
            # Plans are not stored, so the model itself is what a later session should load.
            contents = path_or_bytes
            contents = contents if isinstance(contents, bytes) else Path(contents).read_bytes()
            _write_unless_same(Path(options.optimized_model_filepath), contents)
        if profiler:
            profiler.record("session_initialization", start)
            # The profile of a session that is never ended is written when the session goes.
            self._write_profile = weakref.finalize(self, profiler.write)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or with no names all. Inner values may be named too."""
        _check_not_terminated(run_options)
        try:
            outputs = self._run(output_names or self._outputs, input_feed, run_options)
        except Error as error:
            _check_not_terminated(run_options)
            raise _errors.translated(error, _errors.AT_RUN) from None
        _check_not_terminated(run_options)
        return outputs

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """On another thread, `callback` gets the outputs, `user_data`, and an error or ""."""

        def run(feed: Mapping[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=run, args=[dict(input_feed)]).start()

    def _run(
        self, names: Sequence[str], input_feed: Mapping[str, Any], options: RunOptions | None
    ) -> list[Any]:
        whole = set(names) == set(self._outputs)
        model = self._model if whole else self._model.with_outputs(list(dict.fromkeys(names)))
        feed = {name: _as_input(x, self._inputs.get(name)) for name, x in input_feed.items()}
        if profiler := self._profiler:
            start = profiler.now()
            results, profile = model._native.run_profiled(feed)
            profiler.record("model_run", start, profile)
        elif options is not None:
            results = model._native.run_unless(feed, lambda: bool(options.terminate))
        else:
            results = model.run(feed)
        return [results[name] for name in names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [
            OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)
        ]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._targets:
            raise InvalidInputError("at least one output must be bound")
        iobinding._deliver(self.run(list(iobinding._targets), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._model._native.header(), dict(self._model.metadata))

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _check_providers(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def end_profiling(self) -> str:
        """Writes the profile and returns its file's name, which is empty if there is none."""
        profiler, self._profiler = self._profiler, None
        return (self._write_profile() or "") if profiler else ""


def _write_unless_same(path: Path, contents: bytes) -> None:
    """By rename, as a session may have the old file mapped."""
    if path.is_file() and path.read_bytes() == contents:
        return
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(contents)
    partial.replace(path)
