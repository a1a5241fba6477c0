"""Hiding an image in an image: networks, attacks, training, hide and reveal."""
