"""Adapters for PyTorch."""

from smalti.torch._index_copy import index_copy

__all__ = ["index_copy"]
