"""A served policy's plans, drawn on a video."""
