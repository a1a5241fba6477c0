"""One walker for each format. It claims the bytes that the format accounts for."""
