"""Draws a served policy's plans on a video."""
