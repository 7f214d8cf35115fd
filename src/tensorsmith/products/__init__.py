"""One folder a product: `product.toml` declares it, and its recipes turn choices into steps."""
