"""Counting on Spark, classic or Connect.

Spark moves the rows and retries the tasks. Inside each task, DuckDB runs the very readers and
statements that it runs on one machine, so no rule of cleaning, binning or capping exists twice.
"""
