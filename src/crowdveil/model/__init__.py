"""Public values: the grid, the period, units, guarantees and measurements."""
