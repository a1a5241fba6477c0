"""Walking files, running checks and detectors, and turning findings into a verdict."""
