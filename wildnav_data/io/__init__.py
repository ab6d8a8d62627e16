"""Paths and URLs, writable stores and their locks, output folders, and the tables that people type."""
