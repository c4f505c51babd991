"""Benchmarks and studies. Each runs from the root of a checkout, as `python -m benchmarks.NAME`."""
