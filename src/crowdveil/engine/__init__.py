"""Confidential: runs a query over the rows, on DuckDB or on Spark."""
