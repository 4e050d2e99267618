"""Where each model searches each frame."""
