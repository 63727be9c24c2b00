"""Readers as TensorFlow's datasets and graph nodes."""

import decimal
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from smalti.compat.petastorm.unischema import Unischema, UnischemaField
from smalti.tensorflow import _from_generator, _plain

RANDOM_SHUFFLING_QUEUE_SIZE = "random_shuffling_queue_size"

# Petastorm widens these, and scripts have come to rely on it.
_WIDER = {"uint16": "int32", "uint32": "int64"}


def make_petastorm_dataset(reader: Any) -> Any:
    """A `tf.data.Dataset` of the reader's items. A further pass over it resets the reader."""

    def one_pass() -> Iterator[Any]:
        if reader.last_row_consumed:
            reader.reset()
        return (_converted(item) for item in reader)

    return _from_generator(tf.compat.v1.data.Dataset, one_pass, _specs(reader))


def tf_tensors(reader: Any, shuffling_queue_capacity: int = 0, min_after_dequeue: int = 0) -> Any:
    """Tensors that take the reader's next item each time that a `Session` runs them."""
    if reader.batched_output and shuffling_queue_capacity > 0:
        raise ValueError("a shuffling queue would mix whole batches; use it with make_reader")
    structure = _specs(reader)
    specs = tf.nest.flatten(structure)
    types = [spec.dtype for spec in specs]

    def take() -> list[Any]:
        values = tf.nest.flatten(_converted(next(reader)))
        return [np.asarray(v, t.as_numpy_dtype) for v, t in zip(values, types, strict=True)]

    tensors = tf.nest.flatten(tf.numpy_function(take, [], types))
    if shuffling_queue_capacity > 0:
        queue = tf.queue.RandomShuffleQueue(shuffling_queue_capacity, min_after_dequeue, types)
        queue.size(name=RANDOM_SHUFFLING_QUEUE_SIZE)
        train = tf.compat.v1.train
        train.add_queue_runner(train.QueueRunner(queue, [queue.enqueue(tensors)]))
        tensors = tf.nest.flatten(queue.dequeue())
    for tensor, spec in zip(tensors, specs, strict=True):
        tensor.set_shape(spec.shape)
    return tf.nest.pack_sequence_as(structure, tensors)


def _specs(reader: Any) -> Any:
    lead = [None] if reader.batched_output else []

    def of(schema: Unischema) -> Any:
        return schema.make_namedtuple_tf(*(_spec(field, lead) for field in schema.fields.values()))

    if reader.ngram is None:
        return of(reader.schema)
    return {offset: of(schema) for offset, schema in reader.ngram._schemas(reader.schema).items()}


def _spec(field: UnischemaField, lead: list[None]) -> Any:
    dtype = np.dtype(field.numpy_dtype)
    name = "string" if dtype.kind in "OSU" else "int64" if dtype.kind == "M" else dtype.name
    return tf.TensorSpec(
        None if field.shape is None else [*lead, *field.shape], _WIDER.get(name, name)
    )


def _converted(item: Any) -> Any:
    if isinstance(item, dict):
        return {offset: _converted(row) for offset, row in item.items()}
    return item._make(map(_value, item._fields, item))


def _value(name: str, value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        value = value.normalize()
    elif isinstance(value, np.ndarray) and value.dtype == object:
        for index, one in np.ndenumerate(value):
            value[index] = one.normalize() if isinstance(one, decimal.Decimal) else one
    return value if isinstance(value, bool | int | float | list) else _plain(name, value)
