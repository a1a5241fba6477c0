"""Embedding costs, the payload solver and sampling."""
