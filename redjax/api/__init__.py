"""The public functions. They find presets, tasks, models and plugins by name."""
