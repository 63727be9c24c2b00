"""Dataset metadata."""
