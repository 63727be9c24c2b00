"""Adapters for PyTorch."""

from smalti.torch._dataset import IterableDataset
from smalti.torch._index_copy import index_copy

__all__ = ["IterableDataset", "index_copy"]
