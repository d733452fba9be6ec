"""A budget that lasts: charges and stored results, in an SQLite file."""
