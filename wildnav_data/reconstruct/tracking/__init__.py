"""From frames to points followed through them."""
