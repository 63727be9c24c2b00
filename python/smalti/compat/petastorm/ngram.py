"""Windows of consecutive rows."""

import collections
import datetime
import itertools
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from smalti.compat.petastorm.unischema import Unischema, UnischemaField

Named = UnischemaField | str


class NGram:
    """Makes a reader give {offset: row}, for rows of one row group whose timestamps are near.

    `fields` lists the fields, or regular expressions, that are wanted at each offset.
    """

    def __init__(
        self,
        fields: Mapping[int, Sequence[Named]],
        delta_threshold: Any,
        timestamp_field: Named,
        timestamp_overlap: bool = True,
    ) -> None:
        if not isinstance(fields, dict) or not fields:
            raise ValueError("fields must be a dict from offsets to lists of fields")
        for listed in [*fields.values(), [timestamp_field]]:
            if not isinstance(listed, list) or not all(isinstance(f, Named) for f in listed):
                raise ValueError(
                    f"expected UnischemaFields or regular expressions, but got {listed!r}"
                )
        if not isinstance(delta_threshold, numbers.Number | np.timedelta64 | datetime.timedelta):
            raise ValueError("delta_threshold must be a number")
        if not isinstance(timestamp_overlap, bool):
            raise ValueError("timestamp_overlap must be True or False")
        self.fields: dict[int, list[Any]] = dict(fields)
        self.delta_threshold = delta_threshold
        self.timestamp_overlap = timestamp_overlap
        self._timestamp_field: Any = timestamp_field

    @property
    def length(self) -> int:
        return max(self.fields) - min(self.fields) + 1

    def resolve_regex_field_names(self, schema: Unischema) -> None:
        def resolved(listed: list[Named]) -> list[UnischemaField]:
            patterns = [one for one in listed if isinstance(one, str)]
            matches = schema.create_schema_view(patterns).fields.values()
            return [*(one for one in listed if not isinstance(one, str)), *matches]

        self.fields = {offset: resolved(listed) for offset, listed in self.fields.items()}
        timestamps = resolved([self._timestamp_field])
        if len(timestamps) != 1:
            raise ValueError(f"timestamp_field must match one field, but matches {len(timestamps)}")
        self._timestamp_field = timestamps[0]

    def get_field_names_at_timestep(self, timestep: int) -> list[str]:
        return [field.name for field in self.fields.get(timestep, [])]

    def get_field_names_at_all_timesteps(self) -> list[UnischemaField]:
        return list(dict.fromkeys(itertools.chain(*self.fields.values(), [self._timestamp_field])))

    def get_schema_at_timestep(self, schema: Unischema, timestep: int) -> Unischema:
        names = self.get_field_names_at_timestep(timestep)
        return schema.create_schema_view([f for f in schema.fields.values() if f.name in names])

    def _schemas(self, schema: Unischema) -> dict[int, Unischema]:
        offsets = range(min(self.fields), max(self.fields) + 1)
        return {offset: self.get_schema_at_timestep(schema, offset) for offset in offsets}

    def _windows(
        self, rows: Iterable[dict[str, Any]], schema: Unischema
    ) -> Iterator[dict[int, Any]]:
        """Of one row group's rows."""
        schemas = self._schemas(schema)
        name = self._timestamp_field.name
        window: collections.deque[dict[str, Any]] = collections.deque(maxlen=self.length)
        used_until = None
        for row in rows:
            if window and row[name] < window[-1][name]:
                raise NotImplementedError(f"NGram needs the rows of a row group in order of {name}")
            if window and row[name] - window[-1][name] > self.delta_threshold:
                window.clear()
            window.append(row)
            if len(window) < self.length or (
                used_until is not None and window[0][name] <= used_until
            ):
                continue
            if not self.timestamp_overlap:
                used_until = row[name]
            yield {
                offset: part.make_namedtuple(**{field: values[field] for field in part.fields})
                for (offset, part), values in zip(schemas.items(), window, strict=True)
            }

    def __eq__(self, other: object) -> bool:
        def wanted(ngram: NGram) -> dict[int, set[Any]]:
            return {offset: set(listed) for offset, listed in ngram.fields.items()}

        return isinstance(other, NGram) and wanted(self) == wanted(other)
