"""Public values: the grid, the period, guarantees, measurements, and the release folder."""
