"""What a column holds."""

import dataclasses
import json
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from smalti._engine import InvalidInputError


@dataclass(frozen=True, init=False)
class Field:
    """The type and shape of a column's values, and how they are stored.

    Args:
        dtype: A NumPy type of numbers, "str", "bytes", "datetime64" or "decimal(precision,scale)".
            A dataset reports "object" for any other of Arrow's types.
        shape: Of one value, with None for a size that varies. None if the number of axes does.
        codec: "png", "jpeg", "webp", "image" (any format), "ndarray" or "compressed_ndarray".
            Arrays are written as "ndarray" by default. A dataset reports "list" for Arrow tensors,
            and "images" for a list of images.
        nullable: Whether a value may be None.
        quality: From 1 to 100, for writing JPEG and WebP.
        classes: What the values 0, 1, 2... of a label stand for.
    """

    dtype: str
    shape: tuple[int | None, ...] | None
    _: KW_ONLY
    codec: str | None
    nullable: bool
    quality: int
    classes: tuple[str, ...] = dataclasses.field(repr=False)

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Sequence[int | None] | None = (),
        *,
        codec: str | None = None,
        nullable: bool = False,
        quality: int = 90,
        classes: Sequence[str] = (),
    ) -> None:
        sizes = (
            None if shape is None else tuple(n if n is None else operator.index(n) for n in shape)
        )
        vars(self).update(
            dtype=_dtype_name(dtype),
            shape=sizes,
            codec="jpeg" if codec == "jpg" else codec,
            nullable=bool(nullable),
            quality=quality,
            classes=tuple(classes),
        )

    @property
    def _is_number(self) -> bool:
        return re.fullmatch(r"bool|(u?int|float)\d+", self.dtype) is not None

    @property
    def _is_blob(self) -> bool:
        """Whether Smalti decodes it, and not Arrow."""
        return self.codec is not None or (self.dtype == "bytes" and self.shape == ())


def to_json(fields: Mapping[str, Field]) -> str:
    for name, field in fields.items():
        if not isinstance(name, str) or not isinstance(field, Field):
            raise TypeError(f"a schema maps names to smalti.Field, but has {name!r}: {field!r}")
    return json.dumps([{"name": name, **vars(field)} for name, field in fields.items()])


def from_json(text: str) -> dict[str, Field]:
    entries: list[dict[str, Any]] = json.loads(text)
    return {entry.pop("name"): Field(**entry) for entry in entries}


def _dtype_name(dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and re.fullmatch(r"decimal\(\d+, *-?\d+\)", dtype):
        return dtype.replace(" ", "")
    try:
        known = np.dtype(dtype)
    except TypeError:
        known = np.dtype(np.void)
    if known.kind in "biuf" and known.itemsize <= 8:
        return known.name
    if name := {"U": "str", "S": "bytes", "M": "datetime64", "O": "object"}.get(known.kind):
        return name
    raise InvalidInputError(
        'expected a type of real numbers, "str", "bytes", "datetime64" or '
        f'"decimal(precision,scale)", but got {dtype!r}'
    )
