"""The container format. What has been released here never changes."""
