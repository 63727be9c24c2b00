"""The schema that a dataset was written with."""

from typing import Any, NoReturn

from smalti.compat.petastorm._store import Store
from smalti.compat.petastorm.errors import refuse
from smalti.compat.petastorm.unischema import Unischema


class PetastormMetadataError(Exception):
    """The dataset has no Unischema."""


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


def materialize_dataset(*arguments: Any, **options: Any) -> NoReturn:
    refuse(
        "writing through Spark",
        "use smalti.write_dataset(path, rows, schema=unischema.as_smalti_schema())",
    )
