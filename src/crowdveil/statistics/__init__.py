"""One module for each thing counted: what a unit contributes, and what to measure."""
