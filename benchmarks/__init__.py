"""Measures the targets in docs/benchmarks.md. Run it with `make bench`."""
