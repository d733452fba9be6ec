"""Joins a statistic, the kernel and an estimator into a release."""
