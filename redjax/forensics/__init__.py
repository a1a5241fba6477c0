"""Checks that need no network: bytes or pixels in, findings out."""
