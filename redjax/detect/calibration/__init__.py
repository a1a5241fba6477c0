"""From validation scores to thresholds, and to the sources that a detector knows."""
