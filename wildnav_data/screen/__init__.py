"""Screening: which intervals of a video to drop, and why."""
