"""A dataset as Petastorm sees it: a Unischema, and numbered row groups."""

import contextlib
import decimal
import json
import re
from collections.abc import Generator, Iterable, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smalti import _arrays, _fields
from smalti import _data as data
from smalti._dataset import open_dataset
from smalti._engine import UnsupportedError
from smalti._fields import Field
from smalti._reading import Outputs
from smalti.compat.petastorm import codecs
from smalti.compat.petastorm._cache import LocalDiskCache
from smalti.compat.petastorm.errors import refuse
from smalti.compat.petastorm.selectors import RowGroupIndex, RowGroupSelectorBase
from smalti.compat.petastorm.unischema import Unischema, UnischemaField

# Numbers of rows in the dataset, all from one row group.
Piece = NDArray[np.int64]

_AS_STORED = Field("object")


class Store:
    def __init__(
        self,
        urls: str | Sequence[str],
        storage_options: Any,
        filesystem: Any,
        cache: LocalDiskCache | None = None,
    ) -> None:
        if storage_options or filesystem is not None:
            refuse(
                "storage_options or filesystem",
                "put the options in the URI, as Arrow takes them, or in the environment",
            )
        listed = [urls] if isinstance(urls, str) else urls
        if not listed or not all(isinstance(url, str) for url in listed):
            raise ValueError(f"expected the URL of a dataset, but got {urls!r}")
        listed = [re.sub("^s3[an]:", "s3:", url) for url in listed]
        self.dataset = open_dataset(listed)
        self._partition_keys = set(re.findall("/([^/=]+)=", unquote(listed[0])))
        if cache is not None:
            copies = [cache.local(url) for url in listed]
            # Files are read in order of their names, which a mix of places would change.
            if all(copy != url for copy, url in zip(copies, listed, strict=True)):
                self.dataset = open_dataset(copies)
        self.threads = 0

    def stored_schema(self) -> Unischema | None:
        stored = json.loads(self.dataset._unischema())
        if not stored:
            return None
        # Within one partition, its key is no column.
        absent = self._partition_keys - set(self.dataset.columns)
        fields = [field for field in stored["fields"] if field["name"] not in absent]
        return Unischema(stored["name"], map(_stored_field, fields))

    def inferred_schema(self) -> Unischema:
        """Of the columns as they are stored, without those that have no NumPy form."""
        return Unischema.from_arrow_schema(_arrays.imported(self.dataset._no_rows()).schema)

    def row_groups(self, selector: RowGroupSelectorBase | None, filters: Any) -> list[Any]:
        """For each that is chosen, its rows that pass the filters: a range if that is all."""
        groups = [range(*rows) for rows in self.dataset._row_groups()]
        if selector is not None:
            stored = json.loads(self.dataset._indexes())
            if missing := set(selector.get_index_names()) - set(stored):
                raise ValueError(f"there is no index {sorted(missing)}; there are {sorted(stored)}")
            indexes = {name: RowGroupIndex(name, **index) for name, index in stored.items()}
            chosen = selector.select_row_groups(indexes)
            groups = [rows for number, rows in enumerate(groups) if number in chosen]
        if not filters:
            return [rows for rows in groups if rows]
        runs = self.dataset.filter(filters)._selected()
        passing = np.concatenate([np.arange(*run) for run in [(0, 0), *runs]])
        parts = (passing[slice(*passing.searchsorted([g.start, g.stop]))] for g in groups)
        return [part for part in parts if len(part)]

    def rows(
        self, fields: Iterable[UnischemaField], pieces: Sequence[Piece]
    ) -> Generator[dict[str, Any], None, None]:
        """Decoded, with the scalar types that the schema names."""
        wanted = {field.name: field for field in fields}
        outputs = Outputs({name: self._decoding(field) for name, field in wanted.items()})
        scalars = {
            name: field.numpy_dtype
            for name, field in wanted.items()
            if field.shape == () and outputs.stored[name].codec is None
        }
        with contextlib.closing(self._read(outputs, pieces)) as parts:
            for blobs, plain in parts:
                for row in outputs.rows(blobs, plain):
                    for name, kind in scalars.items():
                        if (value := row[name]) is not None and type(value) is not kind:
                            row[name] = _as_scalar(value, kind)
                    yield row

    def tables(
        self, names: Iterable[str], pieces: Sequence[Piece]
    ) -> Generator[pa.Table, None, None]:
        """One for each piece, as stored."""
        outputs = Outputs(dict.fromkeys(names, _AS_STORED))
        with contextlib.closing(self._read(outputs, pieces)) as parts:
            batches: list[pa.RecordBatch] = []
            rows = 0
            for piece in pieces:
                while rows < len(piece):
                    batches.append(_arrays.imported(next(parts)[1]))
                    rows += batches[-1].num_rows
                table = pa.Table.from_batches(batches)
                batches, rows = table.slice(len(piece)).to_batches(), rows - len(piece)
                yield table.slice(0, len(piece)).combine_chunks()

    def check_decodable(self, fields: Iterable[UnischemaField]) -> None:
        for field in fields:
            self._decoding(field)

    def _decoding(self, field: UnischemaField) -> Field:
        if isinstance(field.codec, codecs._UnknownCodec):
            refuse(
                f"the codec {field.codec.name} of field {field.name}",
                "leave the field out with schema_fields, or read its bytes with make_batch_reader",
            )
        if getattr(field.codec, "_codec", None) is not None:
            return self.dataset._field_named(field.name)
        return Field("bytes") if field.numpy_dtype is np.bytes_ and not field.shape else _AS_STORED

    def _read(
        self, outputs: Outputs, pieces: Sequence[Piece]
    ) -> Generator[tuple[Any, Any], None, None]:
        if not pieces:
            return
        # Rows in a mixed order are read a row group at a time, as far as memory allows.
        is_mixed = any((np.diff(piece) < 0).any() for piece in pieces)
        window = max(map(len, pieces)) if is_mixed else 1
        fields, rows = _fields.to_json(outputs.stored), np.concatenate(pieces).tolist()
        stream = data.ListedRows(self.dataset, fields, rows, window, self.threads)
        try:
            while part := stream.next():
                yield part[1], part[2]
        finally:
            stream.close()


def _as_scalar(value: Any, kind: Any) -> Any:
    return kind(value.encode() if kind is np.bytes_ and isinstance(value, str) else value)


def _stored_field(stored: dict[str, Any]) -> UnischemaField:
    name, dtype, kind = stored["name"], stored["dtype"], stored["codec_class"]
    codec: Any = None
    if kind == "CompressedImageCodec":
        codec = codecs.CompressedImageCodec(stored["codec"], stored["quality"])
    elif kind in ("NdarrayCodec", "CompressedNdarrayCodec", "ScalarCodec"):
        codec = getattr(codecs, kind)()
    elif kind is not None:
        codec = codecs._UnknownCodec(kind)
    numpy_dtype = decimal.Decimal if dtype == "decimal" else np.sctypeDict.get(dtype.rstrip("_"))
    if numpy_dtype is None:
        raise UnsupportedError(f"field {name} has the unknown type {dtype}")
    shape = None if stored["shape"] is None else tuple(stored["shape"])
    return UnischemaField(name, numpy_dtype, shape, codec, stored["nullable"])
