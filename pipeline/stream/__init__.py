"""From frames to objects. `scene.Scene` is the way in."""
