"""Thin Prefect flows over the factory and the training command."""
