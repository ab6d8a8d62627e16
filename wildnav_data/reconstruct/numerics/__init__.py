"""Arithmetic that knows nothing of cameras."""
