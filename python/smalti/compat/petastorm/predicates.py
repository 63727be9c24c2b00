"""Conditions on rows."""

import abc
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

Values = Mapping[str, Any]


class PredicateBase(abc.ABC):
    @abc.abstractmethod
    def get_fields(self) -> set[str]:
        """The fields that `do_include` needs."""

    @abc.abstractmethod
    def do_include(self, values: Values) -> Any:
        """Whether to keep the row."""


class in_lambda(PredicateBase):
    def __init__(
        self, predicate_fields: list[str], predicate_func: Callable[..., Any], state_arg: Any = None
    ) -> None:
        if not isinstance(predicate_fields, list):
            raise ValueError("predicate_fields must be a list")
        self._names, self._function = predicate_fields, predicate_func
        self._state = () if state_arg is None else (state_arg,)

    def get_fields(self) -> set[str]:
        return set(self._names)

    def do_include(self, values: Values) -> Any:
        return self._function(*(values[name] for name in self._names), *self._state)


class in_set(in_lambda):
    def __init__(self, inclusion_values: Iterable[Any], predicate_field: str) -> None:
        super().__init__([predicate_field], frozenset(inclusion_values).__contains__)


class in_intersection(in_lambda):
    """Whether the field, an array, has any of the values."""

    def __init__(self, inclusion_values: Iterable[Any], _predicate_field: str) -> None:
        super().__init__([_predicate_field], _shares_any, list(inclusion_values))


class in_pseudorandom_split(in_lambda):
    """Shares rows out by a hash of one field, exactly as Petastorm does."""

    def __init__(
        self, fraction_list: Sequence[float], subset_index: int, predicate_field: str
    ) -> None:
        if not 0 <= subset_index < len(fraction_list):
            raise ValueError(f"there is no subset {subset_index} among {len(fraction_list)}")
        ends = (subset_index, subset_index + 1)
        bounds = [sum(fraction_list[:end]) * (_BUCKETS - 1) for end in ends]
        super().__init__([predicate_field], _hashes_between, bounds)

    def do_include(self, values: Mapping[str, Any]) -> Any:
        if missing := set(self.get_fields()) - set(values):
            raise ValueError(f"the values lack the field {missing.pop()} that splits them")
        return super().do_include(values)


class in_reduce(PredicateBase):
    def __init__(
        self, predicate_list: Sequence[PredicateBase], reduce_func: Callable[[list[Any]], Any]
    ) -> None:
        if not all(isinstance(one, PredicateBase) for one in predicate_list):
            raise ValueError("expected predicates that derive from PredicateBase")
        self._parts, self._reduce = predicate_list, reduce_func

    def get_fields(self) -> set[str]:
        return {name for part in self._parts for name in part.get_fields()}

    def do_include(self, values: Values) -> Any:
        return self._reduce([part.do_include(values) for part in self._parts])


class in_negate(in_reduce):
    def __init__(self, predicate: PredicateBase) -> None:
        super().__init__([predicate], _is_not_met)


_BUCKETS = 2**63 - 1


def _hashes_between(value: Any, bounds: list[float]) -> bool:
    digest = hashlib.md5(str(value).encode(), usedforsecurity=False).digest()
    return bounds[0] <= int.from_bytes(digest) % _BUCKETS < bounds[1]


def _shares_any(array: Any, wanted: list[Any]) -> bool:
    if array is not None and not isinstance(array, Iterable):
        raise ValueError(f"in_intersection needs a field of arrays, but got {array!r}")
    return array is not None and bool(np.isin(np.asarray(array), wanted).any())


def _is_not_met(results: list[Any]) -> bool:
    return not results[0]
