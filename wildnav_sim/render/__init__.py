"""Draws the world from any pose: scene to surfaces, surfaces to pixels."""
