"""Exact noise, and the accounting that turns it into a guarantee."""
