"""Paths and URLs, local and remote stores, and the files that people type."""
