"""Times, however they are written, as instants. Each row is read on its own."""
