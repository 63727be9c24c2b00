"""Petastorm's converter for Spark, which Smalti lacks."""

from typing import Any, NoReturn

from smalti.compat.petastorm.errors import refuse


def make_spark_converter(*arguments: Any, **options: Any) -> NoReturn:
    refuse("the Spark converter", "write the DataFrame as Parquet, and use make_batch_reader")


class SparkDatasetConverter:
    PARENT_CACHE_DIR_URL_CONF = "petastorm.spark.converter.parentCacheDirUrl"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        make_spark_converter()
