"""Peers, and the commands that time them beside redjax."""
