"""Video of objects or of every moment, copied from the compressed stream. See docs/clips.md."""
