"""The hot loops. A kernel checks nothing: its caller allocates, pads and validates."""
