"""Petastorm's reading interface on Smalti's reader: change `petastorm` to this in the imports."""

from smalti.compat.petastorm.errors import NoDataAvailableError
from smalti.compat.petastorm.reader import make_batch_reader, make_reader
from smalti.compat.petastorm.transform import TransformSpec

__all__ = ["NoDataAvailableError", "TransformSpec", "make_batch_reader", "make_reader"]
