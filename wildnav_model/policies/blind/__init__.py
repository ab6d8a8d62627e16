"""A small network that sees only the history and the goal: the baseline that pictures must beat."""
