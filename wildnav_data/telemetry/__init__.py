"""Read GPS from a video's own tracks or from a GPX file. Coordinates never leave this package."""
