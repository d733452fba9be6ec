"""Confidential: from files and tables to capped presence."""
