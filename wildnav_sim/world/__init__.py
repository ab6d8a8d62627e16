"""An endless seeded town: its streets, the things that stand in them, and its people."""
