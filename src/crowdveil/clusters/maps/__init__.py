"""Releases and anyone's tables of counts, read into maps that can be searched."""
