"""Programs in `.nvlab` files."""
