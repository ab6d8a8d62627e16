"""Recordings with known poses into a dataset: robots' logs, other projects' datasets and rendered walks."""
