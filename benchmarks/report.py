"""The time to write the report and to open it: python -m benchmarks.report [--episodes N]...

The corpus's own pictures are tiny, so the last row adds what real ones cost: give --dataset a dataset of real size.
"""
