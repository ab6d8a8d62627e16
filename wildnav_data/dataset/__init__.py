"""The Parquet format: schema, publishing and verification."""
