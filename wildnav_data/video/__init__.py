"""Find sources, probe them, plan clips, decode."""
