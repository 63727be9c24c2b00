"""Changing rows as they are read."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from smalti.compat.petastorm.unischema import Unischema, UnischemaField

Edit = tuple[str, Any, Any, bool]


def edit_field(name: str, numpy_dtype: Any, shape: Any, nullable: bool = False) -> Edit:
    return name, numpy_dtype, shape, nullable


class TransformSpec:
    """`func` takes and returns a dict or, for a batch reader, a pandas DataFrame. It runs on the
    reader's threads. The other arguments say what it does to the schema."""

    def __init__(
        self,
        func: Callable[[Any], Any] | None = None,
        edit_fields: Sequence[Edit] | None = None,
        removed_fields: Sequence[str] | None = None,
        selected_fields: Sequence[str] | None = None,
    ) -> None:
        if removed_fields is not None and selected_fields is not None:
            raise ValueError("give removed_fields or selected_fields, but not both")
        self.func = func
        self.edit_fields = edit_fields or []
        self.removed_fields = removed_fields or []
        self.selected_fields = selected_fields


def transform_schema(schema: Unischema, transform_spec: TransformSpec) -> Unischema:
    edits = {
        edit[0]: UnischemaField(edit[0], edit[1], edit[2], None, edit[-1] is True)
        for edit in transform_spec.edit_fields
    }
    gone = {*edits, *transform_spec.removed_fields}
    fields = {name: field for name, field in schema.fields.items() if name not in gone} | edits
    selected = transform_spec.selected_fields
    if unknown := {*transform_spec.removed_fields, *(selected or [])} - {*schema.fields, *edits}:
        warnings.warn(
            f"the schema has no fields {sorted(unknown)}, so they are ignored", stacklevel=2
        )
    names = fields if selected is None else [name for name in selected if name in fields]
    return Unischema(f"{schema._name}_transformed", [fields[name] for name in names])
