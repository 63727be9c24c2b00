"""Choosing whole row groups through the indexes that were stored with a dataset."""

import abc
import decimal
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


class RowGroupIndex:
    """One stored index, with the reading methods of Petastorm's indexers."""

    def __init__(self, name: str, column: str, by_value: bool, groups: list[Any]) -> None:
        self.index_name, self.column_names = name, [column]
        self._not_null = None if by_value else set(groups)
        self._groups = {value: set(numbers) for value, numbers in groups} if by_value else {}

    @property
    def indexed_values(self) -> list[Any]:
        return list(self._groups) if self._not_null is None else ["Field is Not Null"]

    def get_row_group_indexes(self, value_key: Any = None) -> set[int]:
        if self._not_null is not None:
            return self._not_null
        if isinstance(value_key, decimal.Decimal):
            equal = (
                groups
                for text, groups in self._groups.items()
                if decimal.Decimal(text) == value_key
            )
            return next(equal, set())
        key = value_key.decode(errors="replace") if isinstance(value_key, bytes) else value_key
        return self._groups.get(key, set())


class RowGroupSelectorBase(abc.ABC):
    @abc.abstractmethod
    def get_index_names(self) -> list[str]: ...

    @abc.abstractmethod
    def select_row_groups(self, index_dict: Mapping[str, RowGroupIndex]) -> set[int]: ...


class SingleIndexSelector(RowGroupSelectorBase):
    """The row groups that have any of the values."""

    def __init__(self, index_name: str, values_list: Iterable[Any]) -> None:
        self._name, self._values = index_name, list(values_list)

    def get_index_names(self) -> list[str]:
        return [self._name]

    def select_row_groups(self, index_dict: Mapping[str, RowGroupIndex]) -> set[int]:
        index = index_dict[self._name]
        return {group for value in self._values for group in index.get_row_group_indexes(value)}


class _Combination(RowGroupSelectorBase):
    def __init__(self, single_index_selectors: Sequence[RowGroupSelectorBase]) -> None:
        self._parts = single_index_selectors

    def get_index_names(self) -> list[str]:
        return [name for part in self._parts for name in part.get_index_names()]


class IntersectIndexSelector(_Combination):
    def select_row_groups(self, index_dict: Mapping[str, RowGroupIndex]) -> set[int]:
        return set.intersection(*(part.select_row_groups(index_dict) for part in self._parts))


class UnionIndexSelector(_Combination):
    def select_row_groups(self, index_dict: Mapping[str, RowGroupIndex]) -> set[int]:
        return {group for part in self._parts for group in part.select_row_groups(index_dict)}
