"""Petastorm's errors."""

from typing import NoReturn

from smalti._engine import UnsupportedError


class NoDataAvailableError(Exception):
    """A shard would be empty."""


class _RefusalError(UnsupportedError, NotImplementedError):
    """Petastorm raises the latter for what it lacks too."""


def refuse(what: str, instead: str) -> NoReturn:
    raise _RefusalError(f"smalti.compat.petastorm does not support {what}; {instead}")
