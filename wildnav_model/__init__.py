"""Training and evaluation of navigation policies. It knows the factory only through its Parquet."""
