"""What the tasks do inside a worker: read the cache, call a stage, and return its result."""
