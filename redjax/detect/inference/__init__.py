"""Running a detector on planes of any size."""
