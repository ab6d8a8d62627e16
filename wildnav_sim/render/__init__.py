"""A software renderer in Numba: scene to surfaces, surfaces to pixels."""
