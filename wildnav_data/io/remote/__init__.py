"""Files on S3 and other fsspec stores. Nothing here is imported until a URL is given."""
