"""The reasons to drop an interval."""
