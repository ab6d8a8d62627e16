"""Windows, goals, meta-actions, scenarios and splits."""
