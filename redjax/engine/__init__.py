"""The training engine. It knows a `Task`, and no model."""
