"""From Parquet shards to batches."""
