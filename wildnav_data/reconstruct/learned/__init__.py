"""Poses and depth from Pi3X or LoGeR, window by window."""
