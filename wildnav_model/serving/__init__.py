"""A trained policy in use: from Python, as a stream, over HTTP, or exported."""
