"""What fills the cache from the package registries, and what lists and frees it."""
