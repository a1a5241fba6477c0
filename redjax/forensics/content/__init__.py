"""Telling what some bytes are: a file, readable text, or random-looking data."""
