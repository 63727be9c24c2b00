"""Loading and running models."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smalti import _engine
from smalti._future import Future
from smalti._hub import locate, tokenize

if TYPE_CHECKING:
    from smalti._preprocess import Preprocess


Precision: TypeAlias = Literal["float32", "bfloat16", "int8"] | None
# What `calibrate` gives, as it is or as JSON, or a file of that.
Calibration: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | None


def calibration_text(given: Calibration) -> str | os.PathLike[str]:
    return json.dumps(dict(given)) if isinstance(given, Mapping) else given or ""


class ValueInfo(NamedTuple):
    """An input or output. A free axis is its name or None; an unknown rank makes `shape` None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None

    @property
    def is_sequence(self) -> bool:
        """Whether the value is a list of arrays, each of that type and shape."""
        return isinstance(self, SequenceInfo)


class SequenceInfo(ValueInfo):
    """Of a value that is a list of arrays."""


def _described(values: "list[_engine._Value]") -> list[ValueInfo]:
    return [
        (SequenceInfo if is_sequence else ValueInfo)(name, np.dtype(dtype), shape)
        for name, dtype, shape, is_sequence in values
    ]


class StepProfile(NamedTuple):
    """One step of a plan: a kernel that covers one or more of the model's nodes."""

    nodes: list[str]
    operators: list[str]
    kernel: str
    threads: int
    flops: float
    seconds: float
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    weight_bytes: int


@dataclass(frozen=True)
class Profile:
    """Mean times of warm runs. `trace` is in Chrome's trace format, which Perfetto opens.

    `overruled` has keys of `op_threads`, with the number of fused steps that another key decided.
    """

    steps: list[StepProfile]
    runs: int
    seconds: float
    trace: str = field(repr=False)
    overruled: dict[str, int]


def to_profile(native: "_engine._Profile", runs: int) -> Profile:
    steps, seconds, trace, overruled = native
    described = [StepProfile(*s[:6], _described(s[6]), _described(s[7]), s[8]) for s in steps]
    return Profile(described, runs, seconds, trace, overruled)


@dataclass(frozen=True)
class Card:
    """What a checkpoint says of how to use it. It supplies the defaults of `predict`.

    `source` and `revision` are its name and commit on the hub, or else its folder and None.
    """

    task: str
    labels: list[str] = field(repr=False)
    folder: Path
    source: str
    revision: str | None

    @property
    def recipe(self) -> "Preprocess":
        from smalti._preprocess import Preprocess

        return Preprocess(self.folder)


def _embed_classes(model: _engine.Model, classes: tuple[str, ...]) -> list[list[float]]:
    from smalti import _data as data

    return data.embed_classes(model, classes, tokenize)


class Model:
    """A loaded model, from `smalti.load`. Any number of threads may use it at once."""

    def __init__(self, native: _engine.Model) -> None:
        self._native = native
        self.inputs = _described(native.inputs())
        self.outputs = _described(native.outputs())
        self.metadata = native.metadata()
        card = native.card()
        self.card = Card(*card[:3], str(card[3]), card[4] or None) if card else None
        # A cluster's worker starts a job for each batch, and should read the classes only once.
        self._class_vectors = functools.lru_cache(4)(functools.partial(_embed_classes, native))
        # Each variant has plans and working memory of its own, so only a few are kept.
        self._variant = functools.lru_cache(8)(lambda names: Model(native.with_outputs(names)))

    @property
    def device(self) -> str:
        """As it was named to `load`."""
        return self._native.device()

    @property
    def precision(self) -> str:
        """As it was named to `load`, or as its calibration has it."""
        return self._native.precision()

    @property
    def threads(self) -> int:
        """The most threads that one run uses."""
        return self._native.threads()

    def prepare(self, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        """Pays every first-call cost for these shapes. Inputs of fixed shape may be left out."""
        self._native.prepare(dict(shapes or {}))

    def values(self, shapes: Mapping[str, Sequence[int]] | None = None) -> list[ValueInfo]:
        """Every value that the model computes, for inputs of these shapes or the declared ones."""
        return _described(self._native.values(dict(shapes or {})))

    def with_outputs(self, names: Sequence[str]) -> "Model":
        """The same model, sharing its weights, with any of its values as the outputs."""
        chosen = (names,) if isinstance(names, str) else tuple(names)
        if chosen == tuple(output.name for output in self.outputs):
            return self
        return self._variant(chosen)

    def run(
        self, inputs: Mapping[str, ArrayLike], *, outputs: Sequence[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Returns the outputs by name, in the model's order. The work is finished on return.

        `outputs` asks for any of the model's `values` instead, and only what they need is run.
        """
        model = self if outputs is None else self.with_outputs(outputs)
        return model._native.run(self._named(inputs))

    def submit(self, inputs: Mapping[str, ArrayLike]) -> Future:
        """Queues a run. The arrays are not copied, so leave them alone until it is done."""
        return Future(self._native, self._named(inputs))

    def profile(self, inputs: Mapping[str, ArrayLike], *, runs: int = 10) -> Profile:
        """Warms the model up, then times each step of `runs` runs."""
        return to_profile(self._native.profile(self._named(inputs), runs), runs)

    def _named(self, inputs: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        if not isinstance(inputs, Mapping):
            example = ", ".join(f"{value.name!r}: array" for value in self.inputs)
            raise _engine.InvalidInputError(
                f"expected the inputs by name, as {{{example}}}, but got {type(inputs).__name__}"
            )
        return dict(inputs)

    def __repr__(self) -> str:
        inputs, outputs = ([value.name for value in side] for side in (self.inputs, self.outputs))
        return f"<smalti.Model from {inputs} to {outputs}>"


def load(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    threads: int | None = None,
    op_threads: Mapping[str, int] | None = None,
    device: str = "cpu",
    weights: str | os.PathLike[str] | None = None,
    outputs: Sequence[str] | None = None,
    precision: Precision = None,
    calibration: Calibration = None,
) -> Model:
    """Loads a checkpoint by its folder or its name on the Hugging Face Hub, as ORG/NAME[@REVISION],
    or an ONNX model or an MXNet symbol from its path or its bytes.

    `weights` names an MXNet model's .params file; by default it is looked for beside the symbol.
    `outputs` names any values to give in place of its own; what they do not need is dropped.

    `threads` caps one run; by default it may use the whole pool. `op_threads` fixes the threads of
    the steps that cover an operator type or a node name, where 0 means all.

    `device` is "cpu" or "cuda". "cuda:1" chooses a GPU, and "cuda+tf32" allows TF32 products.

    `precision` is "float32" by default, or "bfloat16" or "int8", which `predict` checks first.
    `calibration` takes the result of such a check, so that `run` gives what that job did.

    Raises UnsupportedError with a list of all that the model needs and Smalti lacks.
    """
    names = [outputs] if isinstance(outputs, str) else list(outputs or ())
    options = (threads or 0, dict(op_threads or {}), device, weights or "", names)
    arithmetic = (precision or "", calibration_text(calibration))
    if isinstance(model, bytes | bytearray | memoryview):
        return Model(_engine.Model.from_bytes(bytes(model), *options, *arithmetic))
    return Model(_engine.Model.load(locate(model), *options, *arithmetic))
