"""Small groups, exactly: every count vector is a state, and leakage comes from filters."""
