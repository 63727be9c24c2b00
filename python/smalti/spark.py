"""The predict job as a function for Spark's `mapInArrow`."""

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
    model once, and uses `spark.task.cpus` threads.
    """

    def schema(self, frame: Any) -> Any:
        """The results' StructType. It also refuses a job that cannot work, before Spark starts."""
        no_rows = open_dataset(frame.limit(0).toArrow())
        stream = data.PredictStream(*self._trial(no_rows))
        return from_arrow_schema(_for_spark(imported(stream.no_rows()).schema))

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        for batch in batches:
            results = self._apply(batch, context.cpus() if context else 1)
            yield from results.cast(_for_spark(results.schema)).combine_chunks().to_batches()


def _for_spark(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        field.with_type(pa.list_(_WIDER.get(field.type.value_type, field.type.value_field)))
        if pa.types.is_list(field.type) or pa.types.is_fixed_size_list(field.type)
        else field
        for field in schema
    )
