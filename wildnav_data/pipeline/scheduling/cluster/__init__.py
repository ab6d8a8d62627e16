"""Workers on a Ray cluster that is already running."""
