"""Poses that the user already has."""
