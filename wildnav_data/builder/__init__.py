"""A whole run: its options, its plan, taking in its sources, and building its videos side by side."""
