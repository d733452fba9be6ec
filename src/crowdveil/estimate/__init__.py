"""Post-processing: counts and intervals from noisy measurements alone."""
