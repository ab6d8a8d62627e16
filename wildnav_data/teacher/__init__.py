"""Rationales and their checks."""
