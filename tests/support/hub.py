"""Pretrained models come from Hugging Face, which a machine may not reach."""

import contextlib

import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError


@contextlib.contextmanager
def needs_hub():
    try:
        yield
    except OSError as error:
        causes = (error, error.__cause__, error.__context__)  # Libraries wrap the hub's errors.
        if not any(isinstance(e, HfHubHTTPError | LocalEntryNotFoundError) for e in causes):
            raise
        pytest.skip(f"Hugging Face did not serve the model: {error}")
