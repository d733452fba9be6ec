"""Measures the figures in docs/benchmarks.md. Run it with `make bench`."""
