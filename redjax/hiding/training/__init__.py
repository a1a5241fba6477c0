"""Training and scoring a hiding model: the task, losses, attacks and metrics."""
