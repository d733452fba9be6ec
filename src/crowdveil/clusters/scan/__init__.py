"""The statistics: likelihoods, searches over connected sets, and p-values."""
