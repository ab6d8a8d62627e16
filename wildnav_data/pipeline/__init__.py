"""Runs declared stages: what a stage is, the order and fingerprints that follow, the cache, and the executors."""
