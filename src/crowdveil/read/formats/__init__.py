"""A reader for each kind of input. They find the columns and hand on the values as they are."""
