"""Checks and timings for GPUs."""
