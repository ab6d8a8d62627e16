"""Stage order, the stage cache and workers."""
