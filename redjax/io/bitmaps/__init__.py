"""The small formats: BMP, PGM and PPM, and WebP."""
