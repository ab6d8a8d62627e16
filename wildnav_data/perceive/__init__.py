"""Detect objects, name and locate them, and blur heads."""
