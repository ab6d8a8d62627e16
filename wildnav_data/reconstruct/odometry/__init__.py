"""From tracks to poses, depths and a lens, at an arbitrary scale."""
