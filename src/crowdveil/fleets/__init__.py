"""Location entropy, and where two fleets move together."""
