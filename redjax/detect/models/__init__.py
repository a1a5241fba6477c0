"""The detector networks."""
