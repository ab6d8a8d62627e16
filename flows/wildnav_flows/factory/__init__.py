"""The flows that build datasets."""
