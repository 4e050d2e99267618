"""A state folder in one file, and back. See docs/deploy.md."""
