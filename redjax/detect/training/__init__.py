"""Training a detector: its pairs, its loss, and the fits that follow."""
