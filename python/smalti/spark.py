"""The predict job as a function for Spark's `mapInArrow`."""

import copy
import os
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.pandas.types import from_arrow_schema

from smalti import _data as data
from smalti._arrays import imported
from smalti._cluster import PortableJob
from smalti._dataset import open_dataset

__all__ = ["Predictor"]

# Spark has no unsigned or 16-bit reals, so these take the next type that holds all their values.
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
}


class Predictor(PortableJob):
    """Gives the columns that `smalti.predict` would: `df.mapInArrow(p, p.schema(df))`.

    It takes a model's path or bytes, and the options of `smalti.predict`. Each worker loads the
    model once, and uses `spark.task.cpus` threads. The device "cuda" is the task's own GPU.
    """

    def schema(self, frame: Any) -> Any:
        """The results' StructType. It also refuses a job that cannot work, before Spark starts."""
        no_rows = open_dataset(frame.limit(0).toArrow())
        stream = data.PredictStream(*self._trial(no_rows))
        return from_arrow_schema(_for_spark(imported(stream.no_rows()).schema))

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        job, context = self, TaskContext.get()
        if context and (granted := context.resources().get("gpu")):
            job = copy.copy(self)  # The next task in this worker may be given another GPU.
            job._device = _on_gpu(self._device, granted.addresses[0])
        for batch in batches:
            results = job._apply(batch, context.cpus() if context else 1)
            yield from results.cast(_for_spark(results.schema)).combine_chunks().to_batches()


def _on_gpu(device: str, address: str) -> str:
    """Spark gives the machine's number for a GPU, but CUDA counts only the visible ones."""
    name, plus, mode = device.partition("+")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    number = visible.index(address) if address in visible else address
    return f"cuda:{number}{plus}{mode}" if name == "cuda" else device


def _for_spark(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        field.with_type(pa.list_(_WIDER.get(field.type.value_type, field.type.value_field)))
        if pa.types.is_list(field.type) or pa.types.is_fixed_size_list(field.type)
        else field
        for field in schema
    )
