"""Drawing paths and objects on pictures."""
