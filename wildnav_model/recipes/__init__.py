"""Named settings for training."""
