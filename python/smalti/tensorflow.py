"""Datasets for TensorFlow."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Unpack

import numpy as np
import tensorflow as tf

from smalti._arrays import nanoseconds
from smalti._dataset import Dataset, open_dataset
from smalti._engine import InvalidInputError, UnsupportedError
from smalti._fields import Field
from smalti._paths import Location
from smalti._reading import Item, Reader, ReadOptions

__all__ = ["make_dataset"]


def make_dataset(
    dataset: Dataset | Location | Iterable[Location],
    batch_size: int | None = None,
    *,
    drop_last: bool = False,
    **options: Unpack[ReadOptions],
) -> Any:
    """A `tf.data.Dataset` of rows, or of batches if `batch_size` is given, as dicts of tensors.

    Types and shapes are static. In a batch, a column whose first axis varies is a RaggedTensor.
    Decimals become strings, and times int64 nanoseconds. Each pass over it is the next epoch, so
    `fit` and `repeat` shuffle anew. The options are those of `smalti.Reader`.
    """
    opened = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    opened = opened.filter(options.pop("filters", None) or [])
    reading = opened._reading(batch_size, drop_last, options)
    lead = [] if batch_size is None else [batch_size if drop_last else None]
    fields = reading.outputs.fields
    ragged = {name for name, field in fields.items() if lead and _is_ragged(name, field)}
    specs = {name: _spec(name, field, lead, name in ragged) for name, field in fields.items()}
    count = reading.count()
    has_count = count is not None and not (reading.options.skip_bad_rows or reading.options.state)
    options.update({"state": None, "epoch": reading.options.epoch})

    def one_pass() -> Iterator[Item]:
        nonlocal reading
        options["epoch"] += reading.options.epochs or 0
        this, reading = reading, opened._reading(batch_size, drop_last, options)
        with Reader(this) as reader:
            for item in reader:
                yield {
                    name: _parts(name, value) if name in ragged else _plain(name, value)
                    for name, value in item.items()
                }

    def join_parts(item: Item) -> Item:
        return item | {name: tf.RaggedTensor.from_row_lengths(*item[name]) for name in ragged}

    result = _from_generator(tf.data.Dataset, one_pass, specs)
    if ragged:
        result = result.map(join_parts)
    return result.apply(tf.data.experimental.assert_cardinality(count)) if has_count else result


def _from_generator(kind: Any, generator: Callable[[], Iterator[Any]], specs: Any) -> Any:
    # With `output_signature`, TensorFlow would copy each array. This way it shares aligned ones.
    types = tf.nest.map_structure(lambda spec: spec.dtype, specs)
    shapes = tf.nest.map_structure(lambda spec: spec.shape, specs)

    def is_news(record: logging.LogRecord) -> bool:
        return "output_signature" not in record.getMessage()

    # On busy cores the autotuner can miss the end of a pass, which then waits for it to wake.
    options = tf.data.Options()
    options.autotune.enabled = False

    tf.get_logger().addFilter(is_news)
    try:
        return kind.from_generator(generator, types, shapes).with_options(options)
    finally:
        tf.get_logger().removeFilter(is_news)


def _is_ragged(name: str, field: Field) -> bool:
    if field.shape is None or None in field.shape[1:]:
        raise UnsupportedError(
            f'column "{name}" has the shape {field.shape}, which no batch of tensors can hold; '
            "give it a recipe or a schema, or read rows and use padded_batch"
        )
    return None in field.shape


def _spec(name: str, field: Field, lead: list[int | None], is_ragged: bool) -> Any:
    if field.dtype == "object":
        raise UnsupportedError(
            f'column "{name}" has no type in TensorFlow; leave it out with columns=, or name its '
            "parts there with dots"
        )
    dtype = (
        field.dtype if field._is_number else "int64" if field.dtype == "datetime64" else "string"
    )
    if is_ragged:
        return tf.TensorSpec(field.shape, dtype), tf.TensorSpec(lead, tf.int64)
    return tf.TensorSpec(None if field.shape is None else [*lead, *field.shape], dtype)


def _parts(name: str, rows: Any) -> tuple[Any, Any]:
    arrays = [_plain(name, row) for row in rows]
    return np.concatenate(arrays), np.array([len(array) for array in arrays], np.int64)


def _plain(name: str, value: Any) -> Any:
    """As numbers or bytes."""
    if value is None or isinstance(value, np.ma.MaskedArray):
        raise InvalidInputError(f'column "{name}" has a null, which a tensor cannot hold')
    if isinstance(value, bytes):
        return np.array(value, object)  # NumPy's own strings drop trailing zeros.
    if not isinstance(value, np.ndarray | np.generic) or isinstance(value, str):
        if hasattr(value, "toordinal"):
            return _plain(name, np.datetime64(value))
        return _plain(name, str(value).encode())
    if value.dtype.kind in "mM":
        return nanoseconds(name, value)
    if value.dtype.kind in "biuf":
        return value
    items = [_plain(name, item) for item in value.flat]
    return np.stack(items).reshape(*value.shape, *items[0].shape) if items else value.astype(object)
