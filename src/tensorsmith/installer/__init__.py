"""`install`: choose the cheapest way to a working environment, take it, and verify the result."""
