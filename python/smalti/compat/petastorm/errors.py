"""Petastorm's errors."""

from typing import NoReturn

from smalti._engine import UnsupportedError


class NoDataAvailableError(Exception):
    """A shard would be empty."""


def refuse(what: str, instead: str) -> NoReturn:
    raise UnsupportedError(f"smalti.compat.petastorm does not support {what}; {instead}")
