"""The hiding paper's networks, and its baselines."""
