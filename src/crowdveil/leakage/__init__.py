"""Models of how counts move, and plans that leak least under them."""
