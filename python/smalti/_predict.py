"""Running a model over a dataset."""

import json
import os
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import pyarrow as pa
from numpy.typing import NDArray

from smalti import _data as data
from smalti._arrays import imported, to_arrays
from smalti._dataset import Dataset, LeftOut, Source, open_dataset
from smalti._engine import InvalidInputError
from smalti._hub import locate
from smalti._model import Calibration, Model, Precision, load
from smalti._paths import Location
from smalti._preprocess import Preprocess

Recipe: TypeAlias = Preprocess | Location | Mapping[str, Any] | None


class Options(TypedDict, total=False):
    task: Literal["classify", "embed", "zero-shot", "detect", "segment", "raw"] | None
    classes: Location | Sequence[str] | None
    threshold: float | None
    precision: Precision
    calibration: Calibration
    limit: int | None
    image: str | None
    inputs: Mapping[str, str] | None
    keep: Sequence[str] | None
    outputs: Sequence[str] | None
    top_k: int | None
    softmax: bool
    labels: Location | Sequence[str] | None
    geometry: bool
    on_error: Literal["record", "fail"]
    max_failed: float
    threads: int | None
    memory_budget: int | None


@dataclass(frozen=True)
class PredictSummary:
    """What a job did. `stages` has the seconds of read, decode, preprocess, model, write and idle,
    which add up to `threads * seconds`. `resumed` counts the rows that an earlier run finished,
    `dropped` those of its rows that an update found gone or changed, and `left_out` the files that
    were no part of the dataset. `bottleneck` is the longest stage, or "memory budget". For int8,
    `calibration` is what `calibrate` would give.
    """

    rows: int
    failed: int
    resumed: int
    first_error: str | None
    threads: int
    seconds: float
    rows_per_second: float
    stages: dict[str, float]
    left_out: list[LeftOut]
    calibration: dict[str, Any] | None = None
    calibration_seconds: float = 0
    dropped: int = 0
    bottleneck: str = ""


def predict(
    model: Model | Location,
    dataset: Dataset | Source,
    output: Location,
    *,
    preprocess: Recipe = None,
    overwrite: bool = False,
    resume: bool = False,
    update: bool = False,
    progress: bool = False,
    **options: Unpack[Options],
) -> PredictSummary:
    """Writes a row of results for each row of `dataset`, in order, to .parquet, .jsonl or .csv.

    A checkpoint's card supplies the task, the recipe and the labels.

    Args:
        preprocess: The recipe. With a card, a dict of options changes the card's own.
        task: What to make of the model's outputs. "raw" writes them as they are.
        classes: Names in your own words, or a file of them, for a model such as CLIP or SigLIP.
        threshold: The score that a detected box must pass.
        precision, calibration: As for `load`, where the model is not loaded yet.
        limit: Take only so many of the first rows.
        overwrite: Replace an existing output, once the new one is whole.
        resume: Go on from the rows that a stopped job left. A finished job is not done again.
        update: Compute only the rows that are new, changed or failed since the Parquet output was
            written, or since its job was stopped. The result is that of a fresh run.
        progress: Show the progress on standard error.
        image: The column of images, if there are several.
        inputs: The column of numbers for each input that has none of its own name. The one input
            that is left over gets the images, through `preprocess`.
        keep: Columns to copy; dotted names reach into structs. By default, the scalar columns and
            the image's path.
        outputs: Any of the model's values. By default, its outputs.
        top_k: Write `top_indices` and `top_scores` in place of the output.
        softmax: Make the top scores probabilities.
        labels: Class names, or a file with one on each line. Adds `top_labels`.
        geometry: Add each image's upright size, scale and offset.
        on_error: A null or damaged image gives a row with `error` set, or with "fail", raises.
        max_failed: If a greater share of the rows fail, this raises once the output is written.
            By default, 0.5.
        threads: The most threads to use. By default, as many as the model may.
        memory_budget: Bytes of images and results in flight. By default 128 MiB for each thread,
            and 512 MiB at least.
    """
    if not os.fspath(output):
        raise InvalidInputError("expected the path of an output file, but it is empty")
    job = native_job(model, dataset, preprocess, options)
    inputs = files_among(model, preprocess, *map(options.get, ("labels", "classes", "calibration")))
    done = data.predict(*job, output, inputs, overwrite, resume, update, progress, None)
    done["calibration"] = json.loads(done["calibration"] or "null")
    return PredictSummary(**done, left_out=job[1].left_out)


def calibrate(
    model: Model | Location,
    dataset: Dataset | Source,
    *,
    preprocess: Recipe = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Checks int8, or bfloat16, as `predict` would, and gives the record for `calibration=`."""
    if not isinstance(model, Model):
        options["precision"] = options.get("precision") or "int8"
    return dict(json.loads(data.calibrate(*native_job(model, dataset, preprocess, options))))


def files_among(*arguments: object) -> list[Location]:
    return [one for one in arguments if isinstance(one, str | os.PathLike)]


def predict_batches(
    model: Model | Location,
    dataset: Dataset | Source,
    *,
    preprocess: Recipe = None,
    batch_size: int = 64,
    **options: Unpack[Options],
) -> Generator[dict[str, NDArray[Any]], None, None]:
    """Yields the columns that `predict` would write, `batch_size` rows at a time, as arrays.

    An output has the shape (rows, ...). A column of numbers with nulls, such as an output where a
    row failed, is a masked array. Leaving the loop stops the work.
    """
    if batch_size < 1:
        raise InvalidInputError(f"batch_size must be 1 or more, but is {batch_size}")
    # Not a generator itself, so that a job that cannot work is refused by this call.
    return _batches(
        data.PredictStream(*native_job(model, dataset, preprocess, options)), batch_size
    )


def _batches(
    stream: data.PredictStream, size: int
) -> Generator[dict[str, NDArray[Any]], None, None]:
    try:
        while True:
            parts, rows = [], 0
            while rows < size and (capsules := stream.next(size - rows)):
                parts.append(imported(capsules))
                rows += parts[-1].num_rows
            if not parts:
                return
            yield to_arrays(pa.Table.from_batches(parts))
    finally:
        stream.close()


class Predictor:
    """Answers one request with the very row that `predict` would write, less the kept columns.

    It takes the options of `predict`, and any number of threads may call it at once.
    """

    def __init__(
        self, model: Model | Location, *, preprocess: Recipe = None, **options: Unpack[Options]
    ) -> None:
        self._native = data.Predictor(*_native_parts(model, preprocess, options))

    def __call__(self, image: bytes | bytearray | memoryview) -> dict[str, Any]:
        """Takes an image file. If it is damaged, all is None but "error"."""
        row: dict[str, Any] = imported(self._native.answer(bytes(memoryview(image)))).to_pylist()[0]
        return row


def native_job(
    model: Model | Location,
    dataset: Dataset | Source,
    preprocess: Recipe,
    options: Options,
) -> tuple[Any, Dataset, Preprocess | None, data.PredictOptions]:
    opened = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    native, recipe, chosen = _native_parts(model, preprocess, options)
    return native, opened, recipe, chosen


def _native_parts(
    model: Model | Location, preprocess: Recipe, options: Options
) -> tuple[Any, Preprocess | None, data.PredictOptions]:
    native = native_options(options)
    precision, calibration = options.get("precision"), options.get("calibration")
    if not isinstance(model, Model):
        model = load(model, precision=precision, calibration=calibration)
    elif precision not in (None, model.precision) or calibration is not None:
        raise InvalidInputError("the model is loaded already; give its precision to smalti.load")
    if options.get("classes") is not None:
        native.class_vectors = model._class_vectors(tuple(native.labels))
    return model._native, recipe_for(model, preprocess), native


def recipe_for(model: Model, preprocess: Recipe) -> Preprocess | None:
    if isinstance(preprocess, Preprocess | None):
        return preprocess
    if not model.card:
        return Preprocess(preprocess)
    if isinstance(preprocess, Mapping):
        preprocess = json.dumps(dict(preprocess))
    given = os.fsencode(locate(preprocess, weights=False))
    return Preprocess(data.recipe_for(model._native, given))


def native_options(options: Options) -> data.PredictOptions:
    native = data.PredictOptions()
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(
                f"unknown option {name!r}; there are: {', '.join(Options.__annotations__)}"
            )
        if value is None or name in ("precision", "calibration"):
            continue
        if name == "classes" and options.get("labels") is not None:
            raise InvalidInputError("give classes or labels, but not both")
        try:
            member = "labels" if name == "classes" else name
            setattr(native, member, _native_option(member, value))
        except TypeError:
            raise TypeError(f"{name} cannot be {value!r}") from None
    return native


def _native_option(name: str, value: Any) -> Any:
    match name:
        case "labels" if isinstance(value, str | os.PathLike):
            return data.read_labels(value)
        case "labels" if len(value) == 0:
            raise InvalidInputError("expected a label for each class, but the list is empty")
        case "keep" | "outputs" | "labels":
            return [value] if isinstance(value, str) else list(value)
        case "top_k" if value < 1:
            raise InvalidInputError(f"top_k must be 1 or more, but is {value}")
        case "on_error" if value not in data.OnError.__members__:
            raise InvalidInputError(f'on_error must be "record" or "fail", but is {value!r}')
        case "on_error":
            return data.OnError[value]
    return value
