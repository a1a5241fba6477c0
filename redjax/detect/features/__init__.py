"""Hand-designed features of an image, and the ensemble that classifies them."""
