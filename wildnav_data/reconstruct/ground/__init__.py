"""The ground under a path: where it is, how it slopes, and how far below the camera."""
