"""Confidential: files and tables as typed rows. How a row is read depends on that row alone."""
