"""The schema that a dataset was written with, and writing it beside Spark's files."""

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from smalti import _data as data
from smalti import _fields
from smalti.compat.petastorm._store import Store
from smalti.compat.petastorm.unischema import Unischema

_ROW_GROUP_BYTES = "parquet.block.size"


class PetastormMetadataError(Exception):
    """The dataset has no Unischema."""


class PetastormMetadataGenerationError(PetastormMetadataError):
    """It could not be given one."""


def get_schema_from_dataset_url(
    dataset_url_or_urls: str | list[str],
    hdfs_driver: str = "libhdfs3",
    storage_options: dict[str, Any] | None = None,
    filesystem: Any = None,
) -> Unischema:
    schema = Store(dataset_url_or_urls, storage_options, filesystem).stored_schema()
    if schema is None:
        raise PetastormMetadataError(f"{dataset_url_or_urls} has no Unischema in _common_metadata")
    return schema


@contextlib.contextmanager
def materialize_dataset(
    spark: Any,
    dataset_url: str,
    schema: Unischema,
    row_group_size_mb: int | None = None,
    use_summary_metadata: bool = False,
    filesystem_factory: Callable[[], Any] | None = None,
) -> Iterator[None]:
    """Adds Petastorm's metadata to the Parquet files that Spark writes within the block."""
    fields = _fields.to_json(schema.as_smalti_schema())
    earlier = spark.conf.get(_ROW_GROUP_BYTES, None)
    if row_group_size_mb:
        spark.conf.set(_ROW_GROUP_BYTES, str(row_group_size_mb << 20))
    try:
        yield
    finally:
        if earlier is None:
            spark.conf.unset(_ROW_GROUP_BYTES)
        else:
            spark.conf.set(_ROW_GROUP_BYTES, earlier)

    url = re.sub("^s3[an]:", "s3:", dataset_url)
    storage, folder = fs.FileSystem.from_uri(url if "://" in url else os.path.abspath(url))
    _write_metadata(filesystem_factory() if filesystem_factory else storage, folder, fields)


def _write_metadata(storage: Any, folder: str, fields: str) -> None:
    written = ds.dataset(folder, filesystem=storage, format="parquet")
    row_groups = {
        posixpath.relpath(file.path, folder): file.num_row_groups
        for file in written.get_fragments()
    }
    if not row_groups:
        raise PetastormMetadataGenerationError(f"no Parquet file was written in {folder}")
    pairs = data.petastorm_metadata(fields, json.dumps(row_groups))
    staged = posixpath.join(folder, "_common_metadata.partial")
    pq.write_metadata(written.schema.with_metadata(pairs), staged, filesystem=written.filesystem)
    written.filesystem.move(staged, staged.removesuffix(".partial"))
