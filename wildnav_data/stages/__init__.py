"""The factory's stages, one file each. pipelines.py lists them in order."""
