"""Detectors: their networks, training, scoring and metrics."""
